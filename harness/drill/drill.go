// Package drill puts a project's own release through what breaks webhooks in the
// field. In a throw-away cluster it installs the release, upgrades to it, reads
// stored objects in every served version, and injects faults. Of each fault it
// reports whether the release healed itself, was cured by [core.Fix], or stayed
// broken.
//
// It returns results and never asserts, so it suits any test framework.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// The defaults of a [Drill].
const (
	DefaultTimeout = 5 * time.Minute
	// DefaultPatience outlasts the usual lease of a lost leader.
	DefaultPatience = 30 * time.Second
	// ChartNamespace is one that no chart takes for granted.
	ChartNamespace = "tenterhook-drill"
)

// DefaultFaults are those that any release meets sooner or later.
func DefaultFaults() []faults.Fault {
	return []faults.Fault{faults.PodsLost, faults.CABundleReset, faults.CARotated, faults.SecretBlanked, faults.SecretDeleted}
}

// Drill describes one drill. Backend and Release are required.
type Drill struct {
	// Backend must make throw-away clusters. Only kind runs a project's own images.
	Backend harness.Backend
	// Kubernetes is a version, as in "1.33", "1.33.4" or "latest".
	Kubernetes string
	// Images are loaded first. Each is the path of an archive, or a name in Docker.
	Images []string
	// With names the manifests of what the release counts on, such as cert-manager.
	// They are installed first, and their hooks are spared the faults.
	With []string

	Release Release
	// From, if set, is installed first and then upgraded to Release.
	From Release
	// Objects names manifests that are stored once the first release is healthy.
	// From then on each must be readable in every served version, and intact.
	Objects []string
	// Namespace is the chart's, and that of the objects that name none. The default
	// is [ChartNamespace] for a chart, and "default" for manifests.
	Namespace string
	// Stdin is read for the path "-".
	Stdin io.Reader

	// Faults are injected into each backend in turn. The default is
	// [DefaultFaults]; NoFaults stops after the install.
	Faults   []faults.Fault
	NoFaults bool
	// FailOn says which outcomes of a fault fail the drill.
	FailOn Threshold

	// Patience is how long the hooks may stay broken while no pod is starting or
	// stopping. Timeout bounds each wait as a whole.
	Patience, Timeout time.Duration
	// Artifacts is where failures are saved. The default is a temporary directory.
	Artifacts string
	// Progress, if set, is told what is being done, a short line at a time.
	Progress func(message string)
	// Report, if set, is given each check as it ends.
	Report func(Check)
}

// Threshold is the mildest outcome of a fault that fails a drill. A release that
// cannot be installed or upgraded to always does.
type Threshold string

// The thresholds.
const (
	// FailOnBroken, the default, accepts what fix can cure.
	FailOnBroken Threshold = "broken"
	// FailOnFixed accepts only a release that heals itself.
	FailOnFixed Threshold = "fixed"
	// FailNever only reports.
	FailNever Threshold = "never"
)

func (t Threshold) fails(outcome Outcome) bool {
	return outcome == Broken && t != FailNever || outcome == Fixed && t == FailOnFixed
}

// Run carries out the drill, and removes its cluster. What is wrong with the
// release is in the result. An error means that the drill could not go on; the
// result then holds the checks made so far, and is never nil.
func (d Drill) Run(ctx context.Context) (result *Result, err error) {
	r := &run{Drill: d, result: &Result{Checks: []Check{}}}
	if err = r.prepare(ctx); err == nil {
		err = r.drill(ctx)
	}
	if err != nil {
		// After an interrupt, any other error is only an echo of it.
		err = cmp.Or(ctx.Err(), err)
		r.result.Error = err.Error()
	}
	return r.result, errors.Join(err, r.close(ctx))
}

// run is one run of a drill, with its defaults filled in and its files read.
type run struct {
	Drill
	with, from, release installer
	objects             []*unstructured.Unstructured

	// env is the cluster in use, or nil.
	env    *environment
	result *Result
}

// prepare finds every mistake that needs no cluster to be found.
func (r *run) prepare(ctx context.Context) (err error) {
	switch {
	case r.Backend == nil:
		return errors.New("a drill needs a back end")
	case !r.Backend.Supports(scenarios.Disposable):
		return fmt.Errorf("a drill breaks what it installs, so it needs a throw-away cluster, which the %s back end does not make", r.Backend.Name())
	case r.Release.empty():
		return errors.New("a drill needs a release: manifests or a chart")
	case !r.From.empty() && (r.From.Chart == "") != (r.Release.Chart == ""):
		return errors.New("the old and the new release must both be charts, or both be manifests")
	case !slices.Contains([]Threshold{"", FailOnBroken, FailOnFixed, FailNever}, r.FailOn):
		return fmt.Errorf("cannot fail on %q; use %s, %s or %s", r.FailOn, FailOnBroken, FailOnFixed, FailNever)
	case r.Namespace != "" && len(validation.IsDNS1123Label(r.Namespace)) > 0:
		return fmt.Errorf("%q is not the name of a namespace", r.Namespace)
	case r.Patience < 0 || r.Timeout < 0:
		return errors.New("the patience and the timeout must not be negative")
	}
	r.result.Backend = r.Backend.Name()
	r.Patience, r.Timeout = cmp.Or(r.Patience, DefaultPatience), cmp.Or(r.Timeout, DefaultTimeout)
	if r.Release.Chart != "" {
		r.Namespace = cmp.Or(r.Namespace, ChartNamespace)
	}
	r.Namespace = cmp.Or(r.Namespace, "default")
	if len(r.Faults) == 0 {
		r.Faults = DefaultFaults()
	}

	if r.with, err = (Release{Manifests: r.With}).open(ctx, r.Stdin); err != nil {
		return err
	}
	if r.from, err = r.From.open(ctx, r.Stdin); err != nil {
		return err
	}
	if r.release, err = r.Release.open(ctx, r.Stdin); err != nil {
		return err
	}
	if len(r.Objects) > 0 {
		r.objects, err = readManifests(ctx, r.Objects, r.Stdin)
	}
	return err
}

func (r *run) drill(ctx context.Context) error {
	if ok, err := r.setUp(ctx, r.record); !ok || r.NoFaults {
		return err
	}
	for _, backend := range r.env.backends() {
		for _, fault := range r.Faults {
			if err := r.restartIfAltered(ctx); err != nil {
				return err
			}
			if err := r.inject(ctx, backend, fault); err != nil {
				return err
			}
		}
	}
	return nil
}

// restartIfAltered starts over in a new cluster if the last fault has altered the
// release, which would colour the next result.
func (r *run) restartIfAltered(ctx context.Context) error {
	if !r.env.altered {
		return nil
	}
	r.say("Starting over, so that the next fault meets the release as it is shipped")
	if err := r.close(ctx); err != nil {
		return err
	}
	ok, err := r.setUp(ctx, func(ctx context.Context, check Check) error {
		if !check.Fails {
			return nil
		}
		check.Name = "reinstall"
		return r.record(ctx, check)
	})
	if !ok {
		return cmp.Or(err, errors.New("the release could not be installed again, so the remaining faults were not tried"))
	}
	return nil
}

// record adds a check to the result, having saved the evidence of one that fails.
func (r *run) record(ctx context.Context, check Check) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if i := slices.IndexFunc(check.Pods, func(pod string) bool { return strings.Contains(pod, harness.UnsupportedImage) }); i >= 0 {
		return fmt.Errorf("the %s back end cannot judge this release: %s; use --backend kind", r.Backend.Name(), check.Pods[i])
	}
	var err error
	if check.Fails && check.Artifacts == "" {
		check.Artifacts, err = r.save(ctx, check)
	}
	r.result.Checks = append(r.result.Checks, check)
	if r.Report != nil {
		r.Report(check)
	}
	return err
}

func (r *run) close(ctx context.Context) error {
	e := r.env
	if e == nil {
		return nil
	}
	r.env = nil
	return errors.Join(harness.Close(ctx, e.cluster), os.RemoveAll(e.scratch))
}

func (r *run) say(format string, args ...any) {
	if r.Progress != nil {
		r.Progress(fmt.Sprintf(format, args...))
	}
}
