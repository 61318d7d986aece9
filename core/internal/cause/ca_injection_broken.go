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
	ID: "ca-injection-broken", Family: Trust,
	Title:       "Nothing injects the CA that the hook asks for",
	Explanation: "The injection annotation names a Certificate or Secret that does not exist, often after a change of namespace, or the injector is not installed.",
	Tell:        "The object that the cert-manager.io/inject-ca-from annotation names cannot be found.",
	Repair:      "Points the annotation at the Certificate that fills the backend's Secret. Without one, fills the caBundle itself.",
	Symptoms:    Weights{symptom.UnknownAuthority: 6, symptom.UnparsableBundle: 4},
	Clues:       []symptom.Clue{symptom.CAInjection},
	check: func(q *input) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return q.BrokenInjection(h) != "" })
		if len(hooks) == 0 {
			return nil
		}
		f := found("The caBundle of %s waits for an injection that cannot happen.", prose.Registrations(hooks))
		for _, hook := range hooks {
			f.because("%s", q.BrokenInjection(hook))
		}
		f = q.distrust(f, hooks)
		if certificate := q.Certificate(); certificate != nil {
			f.Plan = q.remedy.Inject(hooks, certificate)
		}
		f.Plan.Lasting = cmp.Or(remedy.Lasting(hooks[0].Meta), "the injection annotation in the manifest of "+prose.Registrations(hooks))
		return f
	},
	inFiles: manifestCheck.injection,
}

func (q manifestCheck) injection() *Finding {
	hooks := q.untrusting(func(h *snapshot.Hook) bool { return q.injectionFault(h) != "" })
	if len(hooks) == 0 {
		return nil
	}
	f := found("The caBundle of %s waits for an injection that the release does not bring about.", briefly(hooks))
	for _, hook := range hooks {
		f.because("%s", q.injectionFault(hook))
	}
	// A CA that is kept apart from the release signs a certificate that the release
	// does not sign itself.
	apart := !slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool {
		in, name, _ := strings.Cut(h.Meta.Annotations[snapshot.InjectFromCertificate]+h.Meta.Annotations[snapshot.InjectFromSecret], "/")
		ours := q.Certificate()
		return in == "" || name == "" || q.selfSigned(ours) || ours != nil && (ours.Name == name || ours.Namespace == in)
	})
	return q.distrust(f, hooks).warningIf(apart)
}
