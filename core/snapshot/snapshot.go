// Package snapshot holds what is known about a cluster's hooks at one moment.
package snapshot

// HookKind is the kind of object that registers a hook.
type HookKind string

// The kinds of registration.
const (
	Validating HookKind = "ValidatingWebhookConfiguration"
	Mutating   HookKind = "MutatingWebhookConfiguration"
	Conversion HookKind = "CustomResourceDefinition"
	Aggregated HookKind = "APIService"
)

// HookRef names one hook.
type HookRef struct {
	Kind HookKind `json:"kind"`
	// Object is the name of the configuration, CRD or APIService.
	Object string `json:"object"`
	// Name is the webhook's own name, and the same as Object for the other kinds.
	Name string `json:"name"`
}

// Unchecked is something that could not be looked at.
type Unchecked struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
	// Permission is the right that was missing, as in "get secrets in kube-system".
	Permission string `json:"permission,omitempty"`
	// Skipped marks a check that was left out on purpose.
	Skipped bool `json:"skipped,omitempty"`
}

// Source is a place in a manifest.
type Source struct {
	File string `json:"file"`
	Line int    `json:"line"`
}
