package diagnose

import (
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const replaceCertificate = "ship a new serving certificate for %s, or have one issued at install time"

// shipped applies a cluster's check to the certificates that are written out in
// the manifests. The advice is given the backend's name.
func shipped(cause *Cause, advice string) func(forecast) *Finding {
	return func(q forecast) *Finding {
		if q.Chain == nil {
			return nil
		}
		f := cause.check(q.inquiry)
		if f == nil {
			return nil
		}
		replaced := q.storeProspect()
		if replaced == surely && len(q.Hooks[0].CABundle.Certs) == 0 {
			return nil
		}
		if replaced > never {
			f.because("a workload of the release may have the right to replace it")
		}
		if cause.Family == Certificate {
			f.Source = q.Secret.Source
		}
		return f.warningIf(replaced > never || q.Secret.Mount == nil).repairedBy(byHand(advice, q.Host))
	}
}

func (q forecast) secretMissing() *Finding {
	s := q.Secret
	switch {
	case s == nil:
		return nil
	case s.Mount == nil:
		return q.unmounted()
	case q.Certificate() != nil && q.Certificate().NotReady != "":
		issuance := q.Certificate()
		return found("Certificate %s may never fill Secret %s.", issuance.Name, s.Name).at(issuance.Source).
			because("%s", issuance.NotReady).warningIf(true).
			repairedBy(byHand("add the Issuer to the release, or correct the issuerRef of Certificate %s", issuance.Name))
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
		repairedBy(byHand("add a cert-manager Certificate for %s with secretName %s, or a Job that creates the Secret, or leave out the hooks", q.Host, s.Name))
}

// explainAbsence looks for a provider that was meant to make the store and will
// not, and reports whether it found one.
func (q forecast) explainAbsence(f *Finding) bool {
	s := q.Secret
	if requester := q.requester(); requester != nil {
		q.describeProvider(f).at(requester.Source).
			repairedBy(byHand("add a provider that every cluster can have, such as a cert-manager Certificate with secretName %s; for a release that is for OpenShift alone, pass --platform openshift", s.Name))
		return true
	}
	if len(q.promised) > 0 {
		f.because("the certificate for %s is issued into Secret %s", q.Host, q.promised[0]).
			repairedBy(byHand("set the Secret of volume %s to %s", s.Mount.Volume, q.promised[0]))
		return true
	}
	for _, secret := range q.Namespace.Secrets {
		if slices.ContainsFunc(secret.Certificates(), q.ForHost) {
			f.because("the certificate for %s is in Secret %s", q.Host, secret.Name).
				repairedBy(byHand("set the Secret of volume %s to %s", s.Mount.Volume, secret.Name))
			return true
		}
	}
	minters := q.census.minters[s.Namespace]
	for _, w := range minters[:min(len(minters), 3)] {
		if !slices.Contains(w.Template.Mentions, s.Name) {
			f.because("%s names Secret %s instead", w, prose.List(w.Template.Mentions))
		}
	}
	return false
}

func (q forecast) describeProspect(f *Finding, p prospect) *Finding {
	if p == perhaps {
		return f.because("a workload of the release may have the right to write it, but nothing says that it will")
	}
	return f.because("no Certificate, Job or program of the release is set to write it")
}

// unmounted finds a certificate that is issued and never reaches the program.
func (q forecast) unmounted() *Finding {
	s, w := q.Secret, q.Workloads[0]
	if !slices.Contains(q.promised, s.Name) || slices.Contains(w.Template.Mentions, s.Name) {
		return nil
	}
	leave := q.may(w, reading, secrets, s.Name)
	if leave == snapshot.ByName {
		return nil
	}
	f := found("%s does not mount Secret %s, which will hold its certificate.", w, s.Name).at(w.Source)
	if leave == snapshot.Forbidden && w.Rights != nil {
		f.because("its service account may not read the Secret either")
	} else {
		f.because("no argument or variable names the Secret, though the program may read it through the API").warningIf(true)
	}
	return f.repairedBy(byHand("mount Secret %s where the program looks for its certificate", s.Name))
}

func (q forecast) secretInvalid() *Finding {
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
	f := certSecretInvalid.check(q.inquiry)
	if f == nil {
		return nil
	}
	return q.describeProspect(f, prospect).warningIf(prospect == perhaps || !s.Certain || s.Mount == nil).
		repairedBy(byHand("put a certificate for %s and its key into Secret %s, or replace the Secret with a cert-manager Certificate", q.Host, s.Name))
}

// unwrittenKey finds a mount that asks for a key which its provider does not write.
func (q forecast) unwrittenKey() *Finding {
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
	unwritten := snapshot.Filter(s.Mount.Keys, func(key string) bool { return !slices.Contains(written, key) })
	if len(unwritten) == 0 {
		return nil
	}
	return found("%s mounts key %s of Secret %s, which %s does not write.", q.Subject(), prose.List(unwritten), s.Name, provider).at(q.Workloads[0].Source).
		because("volume %s asks for %s", s.Mount.Volume, prose.List(s.Mount.Keys)).warningIf(s.Mount.Optional).
		repairedBy(byHand("take the keys tls.crt and tls.key in volume %s, with the paths that the program reads", s.Mount.Volume))
}

func (q forecast) certificateNames() *Finding {
	if q.Secret == nil || !q.Verified() {
		return nil
	}
	f := found("The certificate of %s will not be valid for %s.", q.Subject(), q.Host).warningIf(!q.Secret.Certain)
	if issuance := q.Certificate(); issuance != nil {
		if q.IssuesForHost(issuance) {
			return nil
		}
		if len(issuance.DNSNames) == 0 {
			f.because("Certificate %s has no dnsNames, and the API server ignores a commonName", issuance.Name)
		} else {
			f.because("Certificate %s is for %s", issuance.Name, prose.List(issuance.DNSNames))
		}
		return f.at(issuance.Source).repairedBy(byHand("add %s to the dnsNames of Certificate %s", q.Host, issuance.Name))
	}
	if q.Snapshot.Platform.OpenShift {
		if requester := q.requester(); requester != nil && requester != q.Service {
			return f.at(requester.Source).because("OpenShift issues Secret %s for Service %s, which asks for it", q.Secret.Name, requester.Name).
				repairedBy(byHand("ask for the Secret on Service %s, with the annotation %s", q.Service.Name, snapshot.OpenShiftSecret))
		}
	}
	if job := q.Job(); job != nil && q.Chain == nil {
		if hosts := q.Snapshot.Release.Hosts[job.Namespace+"/"+job.Name]; hosts != nil && !q.ForHost(&x509.Certificate{DNSNames: hosts}) {
			return f.at(job.Source).because("%s makes Secret %s for %s", job, q.Secret.Name, prose.List(hosts)).
				repairedBy(byHand("add %s to the hosts in the arguments of %s", q.Host, job))
		}
	}
	return shipped(certNameMismatch, replaceCertificate)(q)
}
