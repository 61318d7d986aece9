package diagnose

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var certSecretMissing = &Cause{
	ID: CertSecretMissing, Family: Certificate,
	Title:       "The certificate's Secret does not exist",
	Explanation: "The manifests count on a provider that the cluster lacks, such as OpenShift's service CA or cert-manager, or the Secret was deleted. Running pods hide a deletion until they are replaced.",
	Tell:        "kubectl describe pod shows FailedMount for the Secret, and kubectl get secret does not find it.",
	Repair:      "Has the certificate's owner, or cert-manager, provide it. With neither, issues one, fills the caBundle and restarts the pods.",
	Symptoms:    Weights{symptom.SecretNotFound: 9, symptom.CertFileMissing: 9, symptom.NoEndpoints: 4, symptom.HTTPResponse: 3, symptom.HandshakeRefused: 3},
	Clues:       []symptom.Clue{symptom.CertSecretNamed},
	check: func(q *inquiry) *Finding {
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
		return q.latent(q.describeProvider(f)).repairedBy(q.reissue())
	},
}

var certSecretInvalid = &Cause{
	ID: CertSecretInvalid, Family: Certificate,
	Title:       "The certificate's Secret holds no usable certificate",
	Explanation: "A chart rendered empty values, the PEM was encoded twice, the keys have other names than the program reads, or the private key belongs to another certificate.",
	Tell:        "The pod's log has a PEM error, and openssl x509 cannot read the Secret's value, or its key does not match.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.UnreadablePEM: 9, symptom.CertFileMissing: 4, symptom.NoEndpoints: 2, symptom.HandshakeRefused: 2},
	check: func(q *inquiry) *Finding {
		s := q.Secret
		if s == nil || s.Absent || s.Chain != nil || q.awaited() || q.Working && (!s.Certain || s.Mount == nil || q.inOtherForm(s)) {
			return nil
		}
		f := found("%s cannot load its certificate from Secret %s: %s.", q.Subject(), s.Name, s.Flaw)
		f.Source = s.Source
		if pod, notice := q.Notice(symptom.UnreadablePEM, symptom.CertFileMissing); notice != nil {
			f.because("pod %s logs: %s", pod.Name, notice.Text)
		}
		if s.Mount != nil {
			f.because("volume %s mounts it at %s", s.Mount.Volume, s.Mount.Dir)
		}
		return q.latent(q.describeProvider(f)).repairedBy(q.reissue())
	},
}

// inOtherForm reports whether a Secret may keep its key, or the whole pair, in a
// form that we do not read, such as a PKCS #12 keystore.
func (q *inquiry) inOtherForm(s *backend.ServingSecret) bool {
	opaque := len(s.Entries) > 0 && len(s.Certificates()) == 0 && s.Entry(s.CertKey) == nil
	return s.Entry(s.KeyKey) == nil && (opaque || s.Holds(q.Served))
}

// awaited reports whether the store's provider is at work on it right now, or is
// the backend itself and has yet to run.
func (q *inquiry) awaited() bool {
	job := q.Job()
	return job != nil && job.Replicas > 0 && q.NoEndpoints() ||
		!q.Secret.Absent && len(q.Secret.Entries) == 0 && q.SelfManager() != nil && (q.startingPod() != nil || !slices.ContainsFunc(q.Pods, (*snapshot.Pod).Running))
}

// latent makes a warning of a fault that the running pods have not met yet.
func (q *inquiry) latent(f *Finding) *Finding {
	if q.Working {
		f.because("the running pods still serve an earlier certificate, so this shows when they are replaced")
	}
	return f.warningIf(q.Working)
}

var certNotReloaded = &Cause{
	ID: CertNotReloaded, Family: Certificate,
	Title:       "The pods still serve an earlier certificate",
	Explanation: "The Secret and the caBundle were renewed, often by a Helm upgrade that generates a new CA, but the program loads its certificate once and nothing restarted it.",
	Tell:        "The certificate that kubectl port-forward shows differs from the one in the Secret, and the pods are older than the upgrade.",
	Repair:      "Restarts the pods.",
	Symptoms:    Weights{symptom.UnknownAuthority: 8, symptom.OutsideValidity: 6, symptom.PeerRejectedCert: 5},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Upgraded, symptom.TooLate},
	check: func(q *inquiry) *Finding {
		s := q.Secret
		if s == nil || s.Chain == nil || !q.Verifies(s.Chain) || slices.ContainsFunc(q.Answers, q.Accepts) {
			return nil
		}
		f := found("%s has not loaded the good certificate that is now in Secret %s.", q.Subject(), s.Name)
		pod, notice := q.Notice(symptom.UnreadablePEM)
		switch {
		case q.Served != nil && !q.Verifies(q.Served):
			f.because("%s presents another, %s, issued on %s", q.Answers[0].Who(), prose.ValidFor(q.Served[0]), prose.Date(q.Served[0].NotBefore))
		case notice != nil && q.NoEndpoints() && q.startingPod() == nil:
			f.because("pod %s is backing off after: %s", pod.Name, notice.Text)
		case q.OnlyErrorSays(symptom.UnknownAuthority, symptom.OutsideValidity) && s.Mount != nil:
		default:
			return nil
		}
		return f.because("the certificate in the Secret verifies against the caBundle").repairedBy(q.restart())
	},
}

var replicasDisagree = &Cause{
	ID: ReplicasDisagree, Family: Certificate,
	Title:       "Some replicas serve a certificate that does not verify",
	Explanation: "The replicas loaded their certificate at different times, or each made its own. Calls fail in proportion, and a kept-alive connection to a good one can hide it.",
	Tell:        "The error comes and goes, and kubectl port-forward shows different certificates on different pods.",
	Repair:      "Restarts the pods if the Secret's certificate verifies, and else mends that first.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3, symptom.OutsideValidity: 2, symptom.PeerRejectedCert: 2},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Intermittent},
	check: func(q *inquiry) *Finding {
		bad := snapshot.Filter(q.Answers, func(a backend.Answer) bool { return !q.Accepts(a) })
		if len(bad) == 0 || len(bad) == len(q.Answers) {
			return nil
		}
		f := found("%d of the %d replicas of %s would fail the API server's handshake.", len(bad), len(q.Answers), q.Subject())
		for _, a := range bad[:min(len(bad), 3)] {
			if len(a.Chain) > 0 {
				f.because("%s presents a certificate that does not verify, issued by %s on %s", a.Who(), a.Chain[0].Issuer, prose.Date(a.Chain[0].NotBefore))
			} else {
				f.because("%s", describe(a))
			}
		}
		f.because("%s presents one that does", snapshot.Filter(q.Answers, q.Accepts)[0].Who())
		switch s := q.Secret; {
		case s == nil || s.Chain == nil:
			return f.repairedBy(byHand("make the replicas share one certificate, then restart %s", bad[0].Who()))
		case q.Verifies(s.Chain):
			return f.repairedBy(q.restart())
		}
		// A restart would spread the Secret's certificate to the good replicas.
		return f.because("the certificate in Secret %s does not verify either", q.Secret.Name).repairedBy(q.restoreTrust())
	},
}
