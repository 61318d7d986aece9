package cause

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certSecretInvalid = &Cause{
	ID: "cert-secret-invalid", Family: Certificate, Traits: LacksCertificate,
	Title:       "The certificate's Secret holds no usable certificate",
	Explanation: "A chart rendered empty values, the PEM was encoded twice, the keys have other names than the program reads, or the private key belongs to another certificate.",
	Tell:        "The pod's log has a PEM error, and openssl x509 cannot read the Secret's value, or its key does not match.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.UnreadablePEM: 9, symptom.CertFileMissing: 4, symptom.NoEndpoints: 2, symptom.HandshakeRefused: 2},
	check:       checkSecretInvalid,
	inFiles:     manifestCheck.secretInvalid,
}

func (q manifestCheck) secretInvalid() *Finding {
	s := q.Secret
	if s == nil {
		return nil
	}
	if f := q.unwrittenKey(); f != nil {
		return f
	}
	// A Secret with none of the expected keys and no PEM is a keystore, or no store.
	foreign := s.Entry(s.CertKey) == nil && len(s.Certificates()) == 0 && s.Find(func(e snapshot.Entry) bool { return !e.Empty }) != nil
	if s.Absent || s.Chain != nil || foreign && (s.Mount == nil || s.Mount.CertKey == "") {
		return nil
	}
	prospect := q.storeProspect()
	if prospect == surely || s.Mount == nil && prospect == perhaps {
		return nil
	}
	f := checkSecretInvalid(q.input)
	if f == nil {
		return nil
	}
	return q.describeProspect(f, prospect).warningIf(prospect == perhaps || !s.Certain || s.Mount == nil).
		repairedBy(remedy.ByHand("put a certificate for %s and its key into Secret %s, or replace the Secret with a cert-manager Certificate", q.Host, s.Name))
}

// unwrittenKey finds a mount that asks for a key which its provider does not write.
func (q manifestCheck) unwrittenKey() *Finding {
	s := q.Secret
	written, provider := []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}, "OpenShift"
	switch {
	case s.Mount == nil || !s.Absent:
		return nil
	case q.Certificate() != nil:
		provider = "cert-manager"
		written = backend.ProviderKeys
	case !q.Snapshot.Platform.OpenShift || q.requester() == nil:
		return nil
	}
	unwritten := lists.Filter(s.Mount.Keys, func(key string) bool { return !slices.Contains(written, key) })
	if len(unwritten) == 0 {
		return nil
	}
	return found("%s mounts key %s of Secret %s, which %s does not write.", q.Subject(), prose.List(unwritten), s.Name, provider).at(q.Workloads[0].Source).
		because("volume %s asks for %s", s.Mount.Volume, prose.List(s.Mount.Keys)).warningIf(s.Mount.Optional).
		repairedBy(remedy.ByHand("take the keys tls.crt and tls.key in volume %s, with the paths that the program reads", s.Mount.Volume))
}

// inOtherForm reports whether a Secret may keep its key, or the whole pair, in a
// form that we do not read, such as a PKCS #12 keystore.
func (q *input) inOtherForm(s *backend.ServingSecret) bool {
	opaque := len(s.Entries) > 0 && len(s.Certificates()) == 0 && s.Entry(s.CertKey) == nil
	return s.Entry(s.KeyKey) == nil && (opaque || s.Holds(q.Served))
}

func checkSecretInvalid(q *input) *Finding {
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
	return q.latent(q.describeProvider(f)).repairedBy(q.remedy.Reissue())
}
