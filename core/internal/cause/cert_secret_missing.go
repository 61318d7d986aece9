package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certSecretMissing = &Cause{
	ID: "cert-secret-missing", Family: Certificate, Traits: LacksCertificate,
	Title:       "The certificate's Secret does not exist",
	Explanation: "The manifests count on a provider that the cluster lacks, such as OpenShift's service CA or cert-manager, or the Secret was deleted. Running pods hide a deletion until they are replaced.",
	Tell:        "kubectl describe pod shows FailedMount for the Secret, and kubectl get secret does not find it.",
	Repair:      "Has the certificate's owner, or cert-manager, provide it. With neither, issues one, fills the caBundle and restarts the pods.",
	Symptoms:    Weights{symptom.SecretNotFound: 9, symptom.CertFileMissing: 9, symptom.NoEndpoints: 4, symptom.HTTPResponse: 3, symptom.HandshakeRefused: 3},
	Clues:       []symptom.Clue{symptom.CertSecretNamed},
	check: func(q *input) *Finding {
		s := q.Secret
		if s == nil || !s.Absent || q.awaited() {
			return nil
		}
		pod, notice := q.Notice(symptom.SecretNotFound, symptom.CertFileMissing)
		// A program may well do without an optional Secret.
		if s.Mount != nil && s.Mount.Optional && (q.Working || notice == nil && q.HandshakeWith(snapshot.Refused) == nil || q.plaintext()) {
			return nil
		}
		f := found("%s needs its certificate from Secret %s, which does not exist.", q.Subject(), s.Name)
		if notice != nil {
			f.because("pod %s: %s", pod.Name, notice.Text)
		} else if s.Mount != nil {
			f.because("volume %s mounts it at %s", s.Mount.Volume, s.Mount.Dir)
		}
		return q.latent(q.describeProvider(f)).repairedBy(q.remedy.Reissue())
	},
	inFiles: manifestCheck.secretMissing,
}

func (q manifestCheck) secretMissing() *Finding {
	s := q.Secret
	switch {
	case s == nil:
		return nil
	case s.Mount == nil:
		return q.unmounted()
	case q.Certificate() != nil && q.Certificate().NotReady != "":
		certificate := q.Certificate()
		return found("Certificate %s may never fill Secret %s.", certificate.Name, s.Name).at(certificate.Source).
			because("%s", certificate.NotReady).warningIf(true).
			repairedBy(remedy.ByHand("add the Issuer to the release, or correct the issuerRef of Certificate %s", certificate.Name))
	case !s.Absent:
		return nil
	}
	// A program may well do without an optional Secret, if it can win trust without.
	needed := !s.Mount.Optional || s.Certain && slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool {
		return h.Verified() && q.registrarProspect(h) < surely
	})
	prospect := q.storeProspect()
	if !needed || prospect == surely {
		return nil
	}
	f := found("%s needs its certificate from Secret %s, which nothing in the release provides.", q.Subject(), s.Name).at(q.Workloads[0].Source)
	if s.Mount.Optional {
		f.because("volume %s mounts it at %s as optional, so the pods start without a certificate", s.Mount.Volume, s.Mount.Dir)
	} else {
		f.because("volume %s mounts it at %s, so no pod starts without it", s.Mount.Volume, s.Mount.Dir)
	}
	if q.explainAbsence(f) {
		return f.warningIf(prospect == perhaps)
	}
	// Whoever wrote the CA into the manifests has the certificate too.
	apart := !slices.ContainsFunc(q.Hooks, func(h *snapshot.Hook) bool {
		return h.Verified() && len(h.CABundle.Certs) == 0 && h.Meta.Annotations[snapshot.InjectFromSecret] == ""
	})
	if apart {
		f.because("the hooks wait for no CA from the release, so the Secret may be made apart from it")
	}
	return q.describeProspect(f, prospect).warningIf(prospect == perhaps || apart || !s.Certain).
		repairedBy(remedy.ByHand("add a cert-manager Certificate for %s with secretName %s, or a Job that creates the Secret, or leave out the hooks", q.Host, s.Name))
}

// explainAbsence looks for a provider that was meant to make the store and will
// not, and reports whether it found one.
func (q manifestCheck) explainAbsence(f *Finding) bool {
	s := q.Secret
	if requester := q.requester(); requester != nil {
		q.describeProvider(f).at(requester.Source).
			repairedBy(remedy.ByHand("add a provider that every cluster can have, such as a cert-manager Certificate with secretName %s; for a release that is for OpenShift alone, pass --platform openshift", s.Name))
		return true
	}
	if len(q.promised) > 0 {
		f.because("the certificate for %s is issued into Secret %s", q.Host, q.promised[0]).
			repairedBy(remedy.ByHand("set the Secret of volume %s to %s", s.Mount.Volume, q.promised[0]))
		return true
	}
	for _, secret := range q.Namespace.Secrets {
		if slices.ContainsFunc(secret.Certificates(), q.ForHost) {
			f.because("the certificate for %s is in Secret %s", q.Host, secret.Name).
				repairedBy(remedy.ByHand("set the Secret of volume %s to %s", s.Mount.Volume, secret.Name))
			return true
		}
	}
	minters := q.releaseIndex.minters[s.Namespace]
	for _, w := range minters[:min(len(minters), 3)] {
		if !slices.Contains(w.Template.Mentions, s.Name) {
			f.because("%s names Secret %s instead", w, prose.List(w.Template.Mentions))
		}
	}
	return false
}

// unmounted finds a certificate that is issued and never reaches the program.
func (q manifestCheck) unmounted() *Finding {
	s, w := q.Secret, q.Workloads[0]
	if !slices.Contains(q.promised, s.Name) || slices.Contains(w.Template.Mentions, s.Name) {
		return nil
	}
	permission := q.may(w, reading, secrets, s.Name)
	if permission == backend.ByName {
		return nil
	}
	f := found("%s does not mount Secret %s, which will hold its certificate.", w, s.Name).at(w.Source)
	if permission == backend.Forbidden && w.Rights != nil {
		f.because("its service account may not read the Secret either")
	} else {
		f.because("no argument or variable names the Secret, though the program may read it through the API").warningIf(true)
	}
	return f.repairedBy(remedy.ByHand("mount Secret %s where the program looks for its certificate", s.Name))
}
