package remedy

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Reissue plans a new certificate: from its provider if it has one, else from
// cert-manager if the cluster has that, and else from us. Where others depend on the
// Secret, the backend gets one of its own.
func (r Planner) Reissue() plan.Plan {
	s, provider := r.Secret, r.Provider()
	switch {
	case s == nil:
		return ByHand("give the server a new certificate for %s, and put its CA in the caBundle of %s", r.Host, prose.Registrations(r.Hooks))
	case len(r.Answers) == 0 && len(r.Endpoints) > 0 && len(r.WorkloadNames()) > 1:
		return ByHand("check the selector of Service %s, which takes in several workloads, before replacing the certificate in Secret %s", r.Name, s.Name)
	case provider.Kind == backend.CertManager:
		return r.orSeparate(r.reissueByCertManager(r.Certificate()))
	case provider.Kind == backend.OpenShift, provider.Kind == backend.OLM:
		return r.reissueByDeleting()
	case s.Immutable && provider.Kind != backend.OtherOwner:
		if len(r.OtherKeys())+len(r.SecretUsers(s.CertKey, s.KeyKey, s.CAKey())) > 0 {
			return r.Separate()
		}
		return ByHand("Secret %s is immutable: delete it, then run tenterhook fix again", s.Name)
	case provider.Kind == backend.SelfManaged && r.given.Unusable[secretObject(s.Secret).String()] != "":
		// Its rights have misled us, and it issues nothing.
		return r.Separate()
	case provider.Kind == backend.SelfManaged && r.MakesOwnSecret():
		return r.reissueByDeleting()
	case provider.Kind == backend.SelfManaged:
		return r.reissueByEmptying()
	case r.Snapshot.Platform.CertManager && !r.Namespace.CertificatesKnown:
		return ByHand("have the owner of Secret %s issue a new certificate for %s; who that is could not be checked", s.Name, r.Host)
	case s.Split:
		return ByHand("put a new certificate for %s into %s of Secret %s, and its key where the program reads that", r.Host, s.CertKey, s.Name)
	case len(s.MissingKeys()) > 0:
		return ByHand("put a new certificate for %s into Secret %s, beside %s, which its volume asks for too", r.Host, s.Name, prose.List(s.MissingKeys()))
	case s.CertKey == s.KeyKey:
		return ByHand("put a new certificate for %s and its key into %s of Secret %s", r.Host, s.CertKey, s.Name)
	}
	// Those who take only the CA from the Secret keep the one that they have.
	ours := r.issue(s, r.Proven(s.CAKey()) && (s.Absent || len(r.SecretUsers(s.CAKey())) == 0))
	switch {
	case !r.suitsCertManager():
	case r.StrayCertificate() != nil:
		ours = either(r.redirect(r.StrayCertificate()), ours)
	default:
		ours = either(r.handToCertManager(), ours)
	}
	return r.orSeparate(ours)
}

// orSeparate adds the way that leaves the Secret as it is. A provider that issues for
// the backend keeps its place.
func (r Planner) orSeparate(p plan.Plan) plan.Plan {
	s := r.Secret
	if own := r.Separate(); len(own.Changes) > 0 && (r.Provider().Kind == backend.NoProvider || s.Chain != nil && r.forSite(s.Chain[0])) {
		return either(p, own)
	}
	return p
}

// hostsFor lists the names that a new certificate needs: those of the hooks that
// the backend serves, and those of the old one unless it was somebody else's.
func (r Planner) hostsFor(s *backend.ServingSecret) []string {
	var hosts []string
	for _, hook := range r.HooksVerifying(r.Mounters()) {
		hosts = append(append(hosts, pki.ServiceNames(hook.Service.Namespace, hook.Service.Name)...), backend.HostOf(hook))
	}
	if s.Chain != nil && r.ForHost(s.Chain[0]) {
		hosts = append(hosts, snapshot.Names(s.Chain[0])...)
	}
	if len(hosts) == 0 {
		return pki.ServiceNames(r.Ref.Namespace, r.Ref.Name)
	}
	return lists.Set(hosts)
}

const jobCAKey = "ca"

// issue plans a certificate of our own. The caBundles come first, so that no
// step, if it is the last, leaves a hook worse off.
func (r Planner) issue(s *backend.ServingSecret, withCA bool, edits ...plan.Edit) plan.Plan {
	var c changes
	for _, hook := range r.HooksVerifying(r.Mounters()) {
		edit := r.extendBundle(hook)
		edit.Issued = plan.CA
		c.patch(hookObject(hook), edit)
	}
	data := []plan.Edit{
		{Path: plan.Field("data", s.CertKey), Unread: true, Issued: plan.Certificate},
		{Path: plan.Field("data", s.KeyKey), Unread: true, Issued: plan.Key},
	}
	if withCA {
		data = append(data, plan.Edit{Path: plan.Field("data", r.Secret.CAKey()), Unread: true, To: encoded(r.Unexpired(r.StoredCA())), Issued: plan.CA})
	}
	if s.Absent {
		// A chart's certificate Job is gone once it has run. At the next upgrade it keeps a
		// Secret that exists, and fails unless the CA is where such Jobs put it.
		if withCA && r.Secret.Absent && backend.HelmRelease(r.Service.Meta) != "" && s.CAKey() != jobCAKey {
			data = append(data, plan.Edit{Path: plan.Field("data", jobCAKey), Unread: true, Issued: plan.CA})
		}
		if s.CertKey == corev1.TLSCertKey && s.KeyKey == corev1.TLSPrivateKeyKey {
			data = append(data, plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeTLS)})
		}
		c.write(plan.Create, secretObject(s.Secret), append(data, r.adoptable()...)...)
	} else {
		c.patch(secretObject(s.Secret), data...)
	}
	p := r.thenRestart(c, "issue a certificate for "+r.Host+" into Secret "+s.Name+", fill the caBundle", edits...)
	p.Issue = &plan.Issue{Hosts: r.hostsFor(s)}
	p.Lasting = cmp.Or(Lasting(s.Meta), Lasting(r.Hooks[0].Meta), "a provider that renews the certificate, such as cert-manager")
	if release := s.Annotations[snapshot.HelmRelease]; release != "" && !withCA {
		p.Lasting = fmt.Sprintf("delete Secret %s, and any that holds its CA, just before the next upgrade of Helm release %s: "+
			"a chart that looks them up would keep this certificate, and put its old CA back", s.Name, release)
	}
	if job := r.Job(); job != nil {
		p.Lasting = fmt.Sprintf("delete Secret %s, and then run %s again: it keeps a Secret that exists", r.Secret.Name, job)
	}
	return p
}

// adoptable marks a new Secret as the backend's Helm release's. Helm refuses to upgrade
// to a chart that has an object of the same name without these.
func (r Planner) adoptable() []plan.Edit {
	namespace, release, ok := strings.Cut(backend.HelmRelease(r.Service.Meta), "/")
	if !ok {
		return nil
	}
	return []plan.Edit{
		{Path: plan.Field("metadata", "labels", "app.kubernetes.io/managed-by"), To: "Helm"},
		{Path: plan.Field("metadata", "annotations", snapshot.HelmRelease), To: release},
		{Path: plan.Field("metadata", "annotations", snapshot.HelmNamespace), To: namespace},
	}
}

// reissueByEmptying suits the providers that fill a Secret which is there.
func (r Planner) reissueByEmptying() plan.Plan {
	s, provider := r.Secret, r.Provider()
	var c changes
	summary := fmt.Sprintf("empty the certificate in Secret %s for %s to fill", s.Name, provider.Name)
	if s.Absent {
		summary = fmt.Sprintf("create Secret %s, empty, for %s to fill", s.Name, provider.Name)
		c.write(plan.Create, secretObject(s.Secret), append(r.adoptable(), plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeOpaque)})...)
	}
	for _, entry := range lists.Filter(s.Entries, func(e snapshot.Entry) bool { return !e.Empty && r.Proven(e.Key) }) {
		edit := plan.Edit{Path: plan.Field("data", entry.Key), Unread: true}
		if s.Type == corev1.SecretTypeTLS && (entry.Key == corev1.TLSCertKey || entry.Key == corev1.TLSPrivateKeyKey) {
			edit.To = "" // The API server insists on these two keys.
		}
		c.patch(secretObject(s.Secret), edit)
	}
	if len(c) == 0 {
		return ByHand("%s", r.Renewal())
	}
	return r.thenReload(c, summary)
}

// thenReload ends a plan that has a provider fill the Secret. A program that reads it
// through the API follows it by itself, and OLM rolls its own Deployments.
func (r Planner) thenReload(c changes, summary string) plan.Plan {
	if kind := r.Provider().Kind; kind == backend.OLM || kind == backend.SelfManaged && r.Secret.Mount == nil {
		return plan.Plan{Summary: summary, Changes: c}
	}
	return r.thenRestart(c, summary+",")
}

// reissueByDeleting suits the providers that make a Secret again when it is gone.
func (r Planner) reissueByDeleting() plan.Plan {
	provider := r.Provider()
	if r.Secret.Absent {
		return ByHand("find out why %s has not made Secret %s", provider.Name, r.Secret.Name)
	}
	var c changes
	c.write(plan.Delete, secretObject(r.Secret.Secret))
	return r.thenReload(c, fmt.Sprintf("delete Secret %s for %s to issue it again", r.Secret.Name, provider.Name))
}

// Separate moves the backend to a Secret of its own.
func (r Planner) Separate() plan.Plan {
	shared := r.Secret
	if shared.Mount == nil || shared.Split || shared.CertKey == shared.KeyKey || len(r.Mounters()) != 1 {
		return ByHand("give %s a certificate Secret of its own", r.Subject())
	}
	field := podSpec.Field("volumes").Named(shared.Mount.Volume).Field("secret", "secretName")
	if source := shared.Mount.Source; source != nil {
		field = podSpec.Field("volumes").Named(shared.Mount.Volume).Field("projected", "sources").At(*source).Field("secret", "name")
	}
	w := r.Mounters()[0]
	for _, secret := range r.Namespace.Secrets {
		if own := r.OpenSecret(secret, shared.Mount); secret != shared.Secret && own.Chain != nil && own.CertKey == shared.CertKey && own.KeyKey == shared.KeyKey &&
			r.Verifies(own.Chain) {
			var c changes
			r.roll(&c, w, replace(field, shared.Name, own.Name))
			return plan.Plan{Summary: "mount Secret " + own.Name + " instead", Changes: c, Lasting: lastingFor(w)}
		}
	}
	name := r.Service.Name + "-own-tls"
	for r.Namespace.Secret(name) != nil {
		name += "-2"
	}
	own := &backend.ServingSecret{
		Secret: &snapshot.Secret{Meta: snapshot.Meta{Namespace: shared.Namespace, Name: name}, Absent: true},
		Mount:  shared.Mount, CertKey: shared.CertKey, KeyKey: shared.KeyKey,
	}
	return r.issue(own, true, replace(field, shared.Name, name))
}

// forSite reports whether a certificate is for names outside the cluster alone.
func (r Planner) forSite(cert *x509.Certificate) bool {
	outside := len(r.OutsideNames(cert))
	return outside > 0 && outside == len(lists.Filter(cert.DNSNames, func(name string) bool { return strings.Contains(name, ".") }))
}
