package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var registrationInvalid = &Cause{
	ID: "registration-invalid", Family: Protocol, Traits: FilesOnly,
	Title:       "The registration would be refused",
	Explanation: "A field that the API server requires is missing, such as sideEffects or admissionReviewVersions, or has a value that it does not take. Or an OLM bundle defines a hook for a deployment that it lacks. Only manifests can show this.",
	Tell:        "kubectl apply --dry-run=server fails on the object, and names the field.",
	Repair:      "Correct the field in the manifests.",
	check: func(in *input) *Finding {
		hooks := lists.Filter(in.Hooks, func(h *snapshot.Hook) bool { return len(h.Invalid) > 0 })
		if len(hooks) == 0 {
			return nil
		}
		f := found("The install would fail on %s, which is not valid.", prose.Registrations(hooks)).breaking(hooks)
		for _, hook := range hooks {
			for _, reason := range hook.Invalid {
				f.because("%s: %s", hook.Name, reason)
			}
		}
		return f.orEdit("correct these fields of %s", prose.Registrations(hooks))
	},
}
