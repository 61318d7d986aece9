package cause

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caInjectionBroken = &Cause{
	ID: "ca-injection-broken", Family: Trust, Traits: Absence,
	Title:       "Nothing injects the CA that the hook asks for",
	Explanation: "The injection annotation names a Certificate or Secret that does not exist, often after a change of namespace, or the injector is not installed.",
	Tell:        "The object that the cert-manager.io/inject-ca-from annotation names cannot be found.",
	Repair:      "Points the annotation at the Certificate that fills the backend's Secret. Without one, fills the caBundle itself.",
	Symptoms:    Weights{symptom.UnknownAuthority: 6, symptom.UnparsableBundle: 4},
	Clues:       []symptom.Clue{symptom.CAInjection},
	check: func(in *input) *Finding {
		hooks := in.hooksNotTrusting(func(h *snapshot.Hook) bool { return in.BrokenInjection(h) != "" })
		if len(hooks) == 0 {
			return nil
		}
		f := found("The caBundle of %s waits for an injection that cannot happen.", prose.Registrations(hooks))
		for _, hook := range hooks {
			f.because("%s", in.BrokenInjection(hook))
		}
		f = in.completeTrustFinding(f, hooks)
		if certificate := in.Certificate(); certificate != nil {
			f.Plan = in.remedy.Inject(hooks, certificate)
		}
		f.Plan.Lasting = cmp.Or(remedy.Lasting(hooks[0].Meta), "the injection annotation in the manifest of "+prose.Registrations(hooks))
		return f.warningIf(in.Snapshot.InFiles && !slices.ContainsFunc(hooks, in.injectsFromRelease))
	},
}

// injectsFromRelease reports whether the CA that a hook asks for would have to be in the
// manifests. One that is kept apart signs a certificate that they do not sign themselves.
func (in *input) injectsFromRelease(hook *snapshot.Hook) bool {
	namespace, name, _ := strings.Cut(hook.Meta.Annotations[snapshot.InjectFromCertificate]+hook.Meta.Annotations[snapshot.InjectFromSecret], "/")
	ours := in.Certificate()
	return namespace == "" || name == "" || ours != nil && (ours.SelfSigned || ours.Name == name || ours.Namespace == namespace)
}
