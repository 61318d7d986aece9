package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

const trustRepair = "Adds the CA that is kept beside the certificate in the cluster, keeping the bundle's other valid CAs. " +
	"If the cluster has no such CA, has the certificate reissued. What an endpoint presents is never trusted."

// hooksNotTrusting lists the hooks that are known not to trust the backend, and whose
// caBundle is of a kind. Without a certificate to check, only some are known.
func (in *input) hooksNotTrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if in.Chain != nil && !backend.Unissued(in.Chain) {
		return lists.Filter(in.Distrusting, kind)
	}
	return lists.Filter(in.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !backend.VerifiesTLS(h) || !kind(h) || in.Injection(h) == backend.Proven:
			return false
		case slices.Contains(in.FailingWith(symptom.UnknownAuthority), h):
			return in.External() || len(h.CABundle.Certs) == 0
		case backend.EmptyBundle(h.CABundle):
			// No public CA signs a Service's name.
			return h.URL == "" && !in.CallPassed()
		}
		// No CA that exists today will sign a Certificate that signs itself.
		return len(h.CABundle.Certs) == 0 || in.Snapshot.InFiles && len(in.Unexpired(h.CABundle.Certs)) == 0 || in.selfSigned()
	})
}

func (in *input) selfSigned() bool { return in.Certificate() != nil && in.Certificate().SelfSigned }

// completeTrustFinding completes a finding about the caBundle.
func (in *input) completeTrustFinding(f *Finding, hooks []*snapshot.Hook) *Finding {
	if len(in.Distrusting) > 0 {
		hooks = in.Distrusting
		in.warnIfLatent(f.because("%s was issued by %s", in.Origin, prose.Issuer(in.Chain[0])))
	}
	if f.breaking(hooks); !in.Snapshot.InFiles {
		return f.repairedBy(in.remedy.RestoreTrust())
	}
	if slices.ContainsFunc(hooks, func(h *snapshot.Hook) bool { return in.Injection(h) == backend.Unknown }) {
		if job := in.Job(); job != nil && len(in.PatchedInstead(job, hooks[0])) > 0 {
			return f.because("the release's Job patches %s instead", prose.List(in.PatchedInstead(job, hooks[0]))).
				orEdit("make the Job's --webhook-name and the name of %s agree", prose.Registrations(hooks))
		}
		f.because("no annotation brings a CA, and no workload of the release has the right to write one")
	} else {
		f.because("a workload of the release may have the right to write it, but nothing says that it will").given(backend.Likely)
	}
	switch certificate, objects := in.Certificate(), prose.Registrations(hooks); {
	case certificate != nil:
		return f.orEdit("annotate %s with %s: %s/%s", objects, snapshot.InjectFromCertificate, certificate.Namespace, certificate.Name)
	case in.Snapshot.Platform.OpenShift && in.OpenShiftSecret() != "":
		return f.orEdit(`annotate %s with %s: "true"`, objects, snapshot.OpenShiftInject)
	case in.Secret == nil && len(in.Workloads) > 0 && f.Severity != Warning:
		return f.because("%s mounts no certificate either", in.Subject()).
			orEdit("switch the webhook on, with a certificate for %s and its CA in the caBundle, or leave the hooks out", in.Host)
	default:
		return f.orEdit("put the CA of the certificate for %s into the caBundle of %s, or have it injected", in.Host, objects)
	}
}
