// Package cause declares the reasons for which hooks fail, one to a file: its id, its
// texts, its symptoms and its rule. It is pure: it reads no cluster, no clock and no file.
package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
)

// ID names a cause. Scripts depend on these values.
type ID string

// Family groups the causes that lie in the same part of a call.
type Family string

// The families.
const (
	Impostor       Family = "Someone else answers"
	Routing        Family = "Routing"
	Backend        Family = "Backend"
	Protocol       Family = "Protocol"
	Certificate    Family = "Certificate"
	Trust          Family = "Trust"
	StoredVersions Family = "Stored versions"
	Other          Family = "None of these"
)

// Cause is the one declaration of a reason for which hooks fail. The explain
// command, the SARIF rules and the reference page all derive from it.
type Cause struct {
	ID     ID
	Family Family
	Traits Traits
	Title  string
	// Explanation says how it comes about.
	Explanation string
	// Tell says how a person tells it from its look-alikes.
	Tell string
	// Repair says what fix does, or what a person has to.
	Repair string
	// Symptoms weighs how often it is behind each symptom, from 1 to 9.
	Symptoms Weights
	// Clues are the details of an error that speak for it.
	Clues []symptom.Clue

	// check returns nil unless the evidence shows this cause. It may count on the
	// causes before it having found no error.
	check func(*input) *Finding
}

// Traits say where a cause can show, and what it means while a repair is being verified.
type Traits uint8

// The traits.
const (
	// Passing causes are also how new pods look until they are ready.
	Passing Traits = 1 << iota
	// Lagging causes are also how a backend looks until the network has caught up.
	Lagging
	// LacksCertificate and LacksCABundle causes end when a provider has done its work.
	LacksCertificate
	LacksCABundle
	// RefusesPods causes keep a rollout from getting its pods.
	RefusesPods
	// FilesOnly causes cannot be in a cluster, and so have no scenario.
	FilesOnly
	// Absence causes hold in manifests only if nothing else brings an object or a right.
	Absence
)

// Has reports whether the cause of an id has any of some traits.
func Has(id ID, traits Traits) bool {
	return slices.ContainsFunc(causes, func(c *Cause) bool { return c.ID == id && c.Traits&traits != 0 })
}

// Weights maps symptoms to how likely a cause is behind them.
type Weights map[symptom.ID]int

// causes is in the order in which they are ruled out. It follows a call from
// the API server to the backend and back, so that a certificate is blamed only
// once the right program is known to have answered.
var causes = []*Cause{
	registrationInvalid,
	// Is there a Service, and does it lead to the right pods?
	wrongServiceRef, orphanedRegistration, servicePortMismatch, selectorMatchesNothing, selectorMatchesForeignPods,
	// Is it their own program that answers?
	kubeletPortClash, swappedImage, targetPortMismatch,
	// Can it run?
	selfDeadlock, certSecretMissing, certSecretInvalid, certNotReloaded, backendStarting, backendDown,
	// Does it speak TLS?
	replicasDisagree, notListening, plainHTTP, tlsHandshakeRefused,
	// Is the certificate good, and trusted?
	certSecretShared, certNoSAN, certNameMismatch, certExpired, certNotYetValid, certUnusable,
	caExpired, chainIncomplete, caInjectionBroken, caBundleInvalid, caBundleMissing, caBundleStale,
	// Does it answer, and can the API server get there?
	serviceTypeUnsupported, wrongPath, badResponse, meshSidecar, networkPolicy, unreachableFromAPIServer, slowWebhook,
	matchConditionError, storedVersionStranded, conversionRejected,
	certExpiring, rulesMatchNothing, unexplained,
}

// All lists every cause, family by family.
func All() []Cause {
	families := []Family{Impostor, Routing, Backend, Protocol, Certificate, Trust, StoredVersions, Other}
	listed := make([]Cause, len(causes))
	for i, cause := range causes {
		listed[i] = *cause
	}
	slices.SortStableFunc(listed, func(a, b Cause) int { return slices.Index(families, a.Family) - slices.Index(families, b.Family) })
	return listed
}
