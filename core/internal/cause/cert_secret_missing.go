package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certSecretMissing = &Cause{
	ID: "cert-secret-missing", Family: Certificate, Traits: LacksCertificate | Absence,
	Title:       "The certificate's Secret does not exist",
	Explanation: "The manifests count on a provider that the cluster lacks, such as OpenShift's service CA or cert-manager, or the Secret was deleted. Running pods hide a deletion until they are replaced.",
	Tell:        "kubectl describe pod shows FailedMount for the Secret, and kubectl get secret does not find it.",
	Repair:      "Has the certificate's owner, or cert-manager, provide it. With neither, issues one, fills the caBundle and restarts the pods.",
	Symptoms:    Weights{symptom.SecretNotFound: 9, symptom.CertFileMissing: 9, symptom.NoEndpoints: 4, symptom.HTTPResponse: 3, symptom.HandshakeRefused: 3},
	Clues:       []symptom.Clue{symptom.CertSecretNamed},
	check:       checkSecretMissing,
}

func checkSecretMissing(in *input) *Finding {
	s := in.Secret
	switch {
	case s == nil:
		return nil
	case s.Expected, in.Snapshot.InFiles && s.Chain != nil && in.ForHost(s.Chain[0]):
		return in.checkProvidedSecret()
	// An empty Secret is as good as none while its Certificate fills another.
	case !s.Absent && (!in.Snapshot.InFiles || in.StrayCertificate() == nil), in.secretPending(), in.doesWithoutSecret():
		return nil
	}
	f := found("%s needs its certificate from Secret %s, which does not exist.", in.Subject(), s.Name)
	if pod, event := in.Event(symptom.SecretNotFound, symptom.CertFileMissing); event != nil {
		f.because("pod %s: %s", pod.Name, event.Text)
	} else if s.Mount != nil {
		f.because("volume %s mounts it at %s", s.Mount.Volume, s.Mount.Dir)
	}
	if in.warnIfLatent(in.describeProvider(f)); !in.Snapshot.InFiles {
		return in.reissue(f)
	}
	f.Summary = fmt.Sprintf("%s needs its certificate from Secret %s, which nothing in the release provides.", in.Subject(), s.Name)
	return in.adviseProvider(f.at(in.Workloads[0].Source))
}

// doesWithoutSecret reports whether the program may well run, and be trusted, without an
// optional Secret.
func (in *input) doesWithoutSecret() bool {
	if s := in.Secret; s.Mount == nil || !s.Mount.Optional {
		return false
	}
	if in.Snapshot.InFiles {
		return in.Secret.Certainty < backend.Proven ||
			!slices.ContainsFunc(in.Hooks, func(h *snapshot.Hook) bool { return backend.VerifiesTLS(h) && in.SelfRegistered(h) < backend.Proven })
	}
	_, event := in.Event(symptom.SecretNotFound, symptom.CertFileMissing)
	return in.Working || event == nil && in.HandshakeWith(snapshot.Refused) == nil || in.plaintext()
}

// adviseProvider says how the manifests would come by the Secret.
func (in *input) adviseProvider(f *Finding) *Finding {
	s := in.Secret
	if stray := in.StrayCertificate(); stray != nil {
		return f.at(stray.Source).orEdit("set the secretName of Certificate %s to %s", stray.Name, s.Name)
	}
	if in.OpenShiftSecret() == s.Name {
		return f.at(in.Service.Source).orEdit("add a provider that every cluster can have, such as a cert-manager Certificate with secretName %s; "+
			"for a release that is for OpenShift alone, pass --platform openshift", s.Name)
	}
	for _, secret := range in.Namespace.Secrets {
		if s.Mount != nil && slices.ContainsFunc(backend.CertificatesIn(secret), in.ForHost) {
			return f.because("the certificate for %s is in Secret %s", in.Host, secret.Name).orEdit("set the Secret of volume %s to %s", s.Mount.Volume, secret.Name)
		}
	}
	jobs := lists.Filter(in.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return w.Kind == "Job" && len(w.Template.Mentions) > 0 && !podspec.UsesSecret(&w.Template, s.Name) && w.Rights != nil && w.Rights.Secrets
	})
	for _, job := range lists.First(jobs, 3) {
		f.because("%s names Secret %s instead", job, prose.List(job.Template.Mentions))
	}
	if ref := in.certificateKeptApart(); ref != "" {
		return f.because("%s names Certificate %s, which may be kept apart from the release", snapshot.InjectFromCertificate, ref).given(backend.Likely).
			orEdit("see that Certificate %s exists, for %s and with secretName %s, or add it to the release", ref, in.Host, s.Name)
	}
	// Whoever wrote the CA into the manifests has the certificate too.
	if !slices.ContainsFunc(in.Hooks, func(h *snapshot.Hook) bool {
		return backend.VerifiesTLS(h) && len(h.CABundle.Certs) == 0 && h.Meta.Annotations[snapshot.InjectFromSecret] == ""
	}) {
		f.because("the hooks wait for no CA from the release, so the Secret may be made apart from it").given(backend.Likely)
	}
	return in.orGrant(f.given(s.Certainty).
		orEdit("add a cert-manager Certificate for %s with secretName %s, or a Job that creates the Secret, or leave out the hooks", in.Host, s.Name))
}

// certificateKeptApart is the Certificate that a hook names in the backend's namespace, if
// the manifests have none that could be meant; or "".
func (in *input) certificateKeptApart() string {
	for _, hook := range in.Hooks {
		ref := hook.Meta.Annotations[snapshot.InjectFromCertificate]
		if name, here := strings.CutPrefix(ref, in.Namespace.Name+"/"); here {
			for _, n := range in.Snapshot.Namespaces {
				if slices.ContainsFunc(n.Certificates, func(c *snapshot.Certificate) bool { return c.Name == name || in.IssuesForHost(c) }) {
					return ""
				}
			}
			return ref
		}
	}
	return ""
}

// checkProvidedSecret finds a certificate that the manifests hold or ask for, and that may never
// be issued or never reach the program.
func (in *input) checkProvidedSecret() *Finding {
	s, w := in.Secret, in.Workloads[0]
	if c := in.Certificate(); s.Mount != nil && c != nil && c.NotReady != "" {
		return found("Certificate %s may never fill Secret %s.", c.Name, s.Name).at(c.Source).because("%s", c.NotReady).given(backend.Likely).
			orEdit("correct the issuerRef of Certificate %s, or add its issuer to the release", c.Name)
	}
	if podspec.UsesSecret(&w.Template, s.Name) {
		return nil
	}
	f := found("%s does not mount Secret %s, which is for its certificate.", w, s.Name).at(w.Source).
		orEdit("mount Secret %s where the program looks for its certificate", s.Name)
	switch permission := in.May(w, backend.Reading, backend.Secrets, s.Name); {
	case permission == backend.ByName:
		return nil
	case permission == backend.Forbidden && w.Rights != nil:
		return f.because("its service account may not read the Secret either")
	// A program that reads its Secret through the API may have written it too.
	case !s.Expected && !slices.Contains(w.Volumes, s.Name):
		return nil
	}
	return f.because("no argument or variable names the Secret, though the program may read it through the API").given(backend.Likely)
}
