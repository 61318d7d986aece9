package cause

import (
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var certSecretInvalid = &Cause{
	ID: "cert-secret-invalid", Family: Certificate, Traits: LacksCertificate | Absence,
	Title:       "The certificate's Secret holds no usable certificate",
	Explanation: "A chart rendered empty values, the PEM was encoded twice, the keys have other names than the program reads, or the private key belongs to another certificate.",
	Tell:        "The pod's log has a PEM error, and openssl x509 cannot read the Secret's value, or its key does not match.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.UnreadablePEM: 9, symptom.CertFileMissing: 4, symptom.NoEndpoints: 2, symptom.HandshakeRefused: 2},
	check:       checkSecretInvalid,
}

func checkSecretInvalid(in *input) *Finding {
	s := in.Secret
	if s == nil || s.Absent || s.Chain != nil || in.secretPending() || in.mayLoadOtherwise() {
		return nil
	}
	f := found("%s cannot load its certificate from Secret %s: %s.", in.Subject(), s.Name, s.Flaw).at(s.Source)
	if pod, event := in.Event(symptom.UnreadablePEM, symptom.CertFileMissing); event != nil {
		f.because("pod %s logs: %s", pod.Name, event.Text)
	}
	if s.Mount != nil {
		f.because("volume %s mounts it at %s", s.Mount.Volume, s.Mount.Dir)
	}
	switch in.warnIfLatent(in.describeProvider(f)); {
	case !in.Snapshot.InFiles:
		return in.reissue(f)
	case s.Expected:
		// Only a volume's list of keys proves which files the program is given.
		return f.at(in.Workloads[0].Source).warningIf(s.Mount == nil || s.Mount.Optional || len(s.Mount.Keys) == 0).
			orEdit("have %s take the keys tls.crt and tls.key, which %s writes, under the paths that the program reads", in.Subject(), in.Provider().Name)
	}
	return in.orGrant(f.given(in.ChainCertainty).
		orEdit("put a certificate for %s and its key into Secret %s, or replace the Secret with a cert-manager Certificate", in.Host, s.Name))
}

// mayLoadOtherwise reports whether the program may do well with a Secret that we cannot
// load: it takes its certificate from elsewhere, or in a form such as a PKCS #12 keystore.
func (in *input) mayLoadOtherwise() bool {
	s := in.Secret
	opaque := len(s.Entries) > 0 && len(backend.CertificatesIn(s.Secret)) == 0 && s.Entry(s.CertKey) == nil
	if in.Snapshot.InFiles {
		filled := lists.Find(s.Entries, func(e snapshot.Entry) bool { return !e.Empty }) != nil
		return opaque && filled && (s.Mount == nil || s.Mount.CertKey == "") || s.Mount == nil && in.Provider().Certainty == backend.Likely
	}
	return in.Working && (s.Certainty < backend.Proven || s.Mount == nil || s.Entry(s.KeyKey) == nil && (opaque || s.Holds(in.Served)))
}
