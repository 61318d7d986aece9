package cause

import (
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var caBundleInvalid = &Cause{
	ID: "cabundle-invalid", Family: Trust,
	Title:       "The caBundle holds no certificate",
	Explanation: "A placeholder such as Cg== was never replaced, or the PEM was encoded twice.",
	Tell:        "The caBundle, decoded from base64 once, does not begin with -----BEGIN CERTIFICATE-----.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnparsableBundle: 9},
	Clues:       []symptom.Clue{symptom.EmptyBundle},
	check: func(in *input) *Finding {
		hooks := in.hooksNotTrusting(func(h *snapshot.Hook) bool { return in.unparsable(h) && in.BrokenInjection(h) == "" })
		if len(hooks) == 0 {
			return nil
		}
		f := found("The caBundle of %s is not a certificate in PEM.", prose.Registrations(hooks))
		if hooks[0].CABundle.Blank {
			f.because("it is white space, a placeholder that nothing replaced")
		}
		return in.completeTrustFinding(f, hooks)
	},
}

// unparsable reports whether the API server cannot make a client from a caBundle.
func (in *input) unparsable(hook *snapshot.Hook) bool {
	if hook.CABundle.Blank && hook.CRD != nil {
		// Later releases take white space for nothing, for conversion alone.
		if server, err := version.ParseGeneric(in.Snapshot.Version); err == nil && server.Minor() >= 34 {
			return false
		}
	}
	return hook.CABundle.Stray && len(hook.CABundle.Certs) == 0
}
