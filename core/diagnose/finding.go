//go:generate go test -run TestGeneratedFilesAreCurrent -update

// Package diagnose turns a Snapshot into findings. It is pure: it reads no
// cluster, no clock and no file.
package diagnose

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// ID names a cause. Scripts depend on these values.
type ID = cause.ID

// Cause describes a reason for which hooks fail.
type Cause = cause.Cause

// The families of causes that lie in the certificate, and in the caBundle.
const (
	Certificate = cause.Certificate
	Trust       = cause.Trust
)

// FilesOnly is the trait of a cause that only manifests can show.
const FilesOnly = cause.FilesOnly

// Causes lists every cause, family by family.
func Causes() []Cause { return cause.All() }

// Severity says whether a hook fails now.
type Severity = cause.Severity

// The severities.
const (
	Error   = cause.Error
	Warning = cause.Warning
)

// Result is a whole diagnosis.
type Result struct {
	// Findings has one entry for each broken backend, root causes first.
	Findings []Finding `json:"findings"`
	// Unchecked is what could not be looked at, and so is neither healthy nor
	// broken.
	Unchecked []snapshot.Unchecked `json:"unchecked"`
	// Hooks and Backends count what was examined.
	Hooks    int `json:"hooksExamined"`
	Backends int `json:"backendsExamined"`
	// HooksUnchecked counts those of the hooks whose backend could not be seen at all.
	HooksUnchecked int `json:"hooksUnchecked"`
}

// Broken reports whether any finding is an error.
func (r *Result) Broken() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Error })
}

// Incomplete reports whether a check was attempted and could not be made.
func (r *Result) Incomplete() bool {
	return slices.ContainsFunc(r.Unchecked, func(u snapshot.Unchecked) bool { return !u.Skipped })
}

// Finding is the root cause of one backend's failure. Its text quotes the
// cluster, so escape it for wherever it is shown.
type Finding struct {
	Cause    ID       `json:"cause"`
	Severity Severity `json:"severity"`
	// Backend is the Service as NAMESPACE/NAME, or the host of a URL.
	Backend  string   `json:"backend"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	// Hooks are the registrations that the cause breaks.
	Hooks []snapshot.HookRef `json:"hooks"`
	// Impact says what they block, as in "blocks creating and updating 10 kinds".
	Impact string    `json:"impact,omitempty"`
	Plan   plan.Plan `json:"plan"`
	// Source is where the object at fault is written, for a diagnosis of files.
	Source *snapshot.Source `json:"source,omitempty"`
}
