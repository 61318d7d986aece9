package diagnose

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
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
		s := q.store
		if s == nil || !s.Absent || q.awaited() {
			return nil
		}
		pod, notice := q.notice(symptom.SecretNotFound, symptom.CertFileMissing)
		// A program may well do without an optional Secret.
		if s.mount != nil && s.mount.Optional && (q.working || notice == nil && q.ended(snapshot.Refused) == nil || q.plaintext()) {
			return nil
		}
		f := found("%s needs its certificate from Secret %s, which does not exist.", q.subject(), s.Name)
		if notice != nil {
			f.because("pod %s: %s", pod.Name, notice.Text)
		} else if s.mount != nil {
			f.because("volume %s mounts it at %s", s.mount.Volume, s.mount.Dir)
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
		s := q.store
		if s == nil || s.Absent || s.chain != nil || q.awaited() || q.working && (!s.certain || s.mount == nil || q.inOtherForm(s)) {
			return nil
		}
		f := found("%s cannot load its certificate from Secret %s: %s.", q.subject(), s.Name, s.flaw)
		f.Source = s.Source
		if pod, notice := q.notice(symptom.UnreadablePEM, symptom.CertFileMissing); notice != nil {
			f.because("pod %s logs: %s", pod.Name, notice.Text)
		}
		if s.mount != nil {
			f.because("volume %s mounts it at %s", s.mount.Volume, s.mount.Dir)
		}
		return q.latent(q.describeProvider(f)).repairedBy(q.reissue())
	},
}

// inOtherForm reports whether a Secret may keep its key, or the whole pair, in a
// form that we do not read, such as a PKCS #12 keystore.
func (q *inquiry) inOtherForm(s *store) bool {
	opaque := len(s.Entries) > 0 && len(s.Certificates()) == 0 && s.Entry(s.certKey) == nil
	return s.Entry(s.keyKey) == nil && (opaque || s.holds(q.served))
}

// awaited reports whether the store's provider is at work on it right now, or is
// the backend itself and has yet to run.
func (q *inquiry) awaited() bool {
	job := q.job()
	return job != nil && job.Replicas > 0 && q.deserted() ||
		!q.store.Absent && len(q.store.Entries) == 0 && q.keeper() != nil && (q.startingPod() != nil || !slices.ContainsFunc(q.Pods, (*snapshot.Pod).Running))
}

// latent makes a warning of a fault that the running pods have not met yet.
func (q *inquiry) latent(f *Finding) *Finding {
	if q.working {
		f.because("the running pods still serve an earlier certificate, so this shows when they are replaced")
	}
	return f.warningIf(q.working)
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
		s := q.store
		if s == nil || s.chain == nil || !q.verifies(s.chain) || slices.ContainsFunc(q.answered, q.sound) {
			return nil
		}
		f := found("%s has not loaded the good certificate that is now in Secret %s.", q.subject(), s.Name)
		pod, notice := q.notice(symptom.UnreadablePEM)
		switch {
		case q.served != nil && !q.verifies(q.served):
			f.because("%s presents another, %s, issued on %s", q.answered[0].who(), validFor(q.served[0]), date(q.served[0].NotBefore))
		case notice != nil && q.deserted() && q.startingPod() == nil:
			f.because("pod %s is backing off after: %s", pod.Name, notice.Text)
		case q.heard(symptom.UnknownAuthority, symptom.OutsideValidity) && s.mount != nil:
		default:
			return nil
		}
		return f.because("the certificate in the Secret verifies against the caBundle").repairedBy(q.restart())
	},
}

// sound reports whether the API server would accept an answer.
func (q *inquiry) sound(a answer) bool { return len(a.Chain) > 0 && q.verifies(a.Chain) }

var replicasDisagree = &Cause{
	ID: ReplicasDisagree, Family: Certificate,
	Title:       "Some replicas serve a certificate that does not verify",
	Explanation: "The replicas loaded their certificate at different times, or each made its own. Calls fail in proportion, and a kept-alive connection to a good one can hide it.",
	Tell:        "The error comes and goes, and kubectl port-forward shows different certificates on different pods.",
	Repair:      "Restarts the pods if the Secret's certificate verifies, and else mends that first.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3, symptom.OutsideValidity: 2, symptom.PeerRejectedCert: 2},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Intermittent},
	check: func(q *inquiry) *Finding {
		bad := snapshot.Filter(q.answered, func(a answer) bool { return !q.sound(a) })
		if len(bad) == 0 || len(bad) == len(q.answered) {
			return nil
		}
		f := found("%d of the %d replicas of %s would fail the API server's handshake.", len(bad), len(q.answered), q.subject())
		for _, a := range bad[:min(len(bad), 3)] {
			if len(a.Chain) > 0 {
				f.because("%s presents a certificate that does not verify, issued by %s on %s", a.who(), a.Chain[0].Issuer, date(a.Chain[0].NotBefore))
			} else {
				f.because("%s", describe(a))
			}
		}
		f.because("%s presents one that does", snapshot.Filter(q.answered, q.sound)[0].who())
		switch s := q.store; {
		case s == nil || s.chain == nil:
			return f.repairedBy(byHand("make the replicas share one certificate, then restart %s", bad[0].who()))
		case q.verifies(s.chain):
			return f.repairedBy(q.restart())
		}
		// A restart would spread the Secret's certificate to the good replicas.
		return f.because("the certificate in Secret %s does not verify either", q.store.Name).repairedBy(q.restoreTrust())
	},
}
