package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// reissue plans a new certificate: from its provider if it has one, else from
// cert-manager if the cluster has that, and else from us. Where others depend on the
// Secret, the backend gets one of its own.
func (q *inquiry) reissue() plan.Plan {
	s, provider := q.Secret, q.Provider()
	switch {
	case s == nil:
		return byHand("give the server a new certificate for %s, and put its CA in the caBundle of %s", q.Host, prose.Registrations(q.Hooks))
	case len(q.Answers) == 0 && len(q.Endpoints) > 0 && len(q.WorkloadNames()) > 1:
		return byHand("check the selector of Service %s, which takes in several workloads, before replacing the certificate in Secret %s", q.Name, s.Name)
	case provider.Kind == backend.CertManager:
		return q.orSeparate(q.reissueByCertManager(q.Certificate()))
	case provider.Kind == backend.OpenShift, provider.Kind == backend.OLM:
		return q.reissueByDeleting()
	case s.Immutable && provider.Kind != backend.OtherOwner:
		return byHand("Secret %s is immutable: delete it, then run tenterhook fix again", s.Name)
	case provider.Kind == backend.SelfManaged && q.MakesOwnSecret():
		return q.reissueByDeleting()
	case provider.Kind == backend.SelfManaged:
		return q.reissueByEmptying()
	case q.Snapshot.Platform.CertManager && !q.Namespace.IssuancesKnown:
		return byHand("have the owner of Secret %s issue a new certificate for %s; who that is could not be checked", s.Name, q.Host)
	case s.Split:
		return byHand("put a new certificate for %s into %s of Secret %s, and its key where the program reads that", q.Host, s.CertKey, s.Name)
	case len(s.MissingKeys()) > 0:
		return byHand("put a new certificate for %s into Secret %s, beside %s, which its volume asks for too", q.Host, s.Name, prose.List(s.MissingKeys()))
	case s.CertKey == s.KeyKey:
		return byHand("put a new certificate for %s and its key into %s of Secret %s", q.Host, s.CertKey, s.Name)
	}
	// Those who take only the CA from the Secret keep the one that they have.
	ours := q.issue(s, q.Proven(s.CAKey()) && (s.Absent || len(q.SecretUsers(s.CAKey())) == 0))
	switch {
	case !q.suitsCertManager():
	case q.strayIssuance() != nil:
		ours = either(q.redirect(q.strayIssuance()), ours)
	default:
		ours = either(q.handToCertManager(), ours)
	}
	return q.orSeparate(ours)
}

// orSeparate adds the way that leaves the Secret as it is. A provider that issues for
// the backend keeps its place.
func (q *inquiry) orSeparate(p plan.Plan) plan.Plan {
	s := q.Secret
	if own := q.separate(); len(own.Changes) > 0 && (q.Provider().Kind == backend.NoProvider || s.Chain != nil && q.forSite(s.Chain[0])) {
		return either(p, own)
	}
	return p
}

// hostsFor lists the names that a new certificate needs: those of the hooks that
// the backend serves, and those of the old one unless it was somebody else's.
func (q *inquiry) hostsFor(s *backend.ServingSecret) []string {
	var hosts []string
	for _, hook := range q.HooksVerifying(q.Mounters()) {
		hosts = append(append(hosts, pki.ServiceNames(hook.Service.Namespace, hook.Service.Name)...), hook.Host())
	}
	if s.Chain != nil && q.ForHost(s.Chain[0]) {
		hosts = append(hosts, snapshot.Names(s.Chain[0])...)
	}
	if len(hosts) == 0 {
		return pki.ServiceNames(q.Ref.Namespace, q.Ref.Name)
	}
	return prose.Set(hosts)
}

// issue plans a certificate of our own. The caBundles come first, so that no
// step, if it is the last, leaves a hook worse off.
func (q *inquiry) issue(s *backend.ServingSecret, withCA bool, edits ...plan.Edit) plan.Plan {
	var c changes
	for _, hook := range q.HooksVerifying(q.Mounters()) {
		edit := q.extendBundle(hook)
		edit.Issued = plan.CA
		c.patch(hookObject(hook), edit)
	}
	data := []plan.Edit{
		{Path: plan.Field("data", s.CertKey), Unread: true, Issued: plan.Certificate},
		{Path: plan.Field("data", s.KeyKey), Unread: true, Issued: plan.Key},
	}
	if withCA {
		data = append(data, plan.Edit{Path: plan.Field("data", q.Secret.CAKey()), Unread: true, To: encoded(q.Unexpired(q.storedCA())), Issued: plan.CA})
	}
	if s.Absent {
		if s.CertKey == corev1.TLSCertKey && s.KeyKey == corev1.TLSPrivateKeyKey {
			data = append(data, plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeTLS)})
		}
		c.write(plan.Create, secretObject(s.Secret), append(data, q.adoptable()...)...)
	} else {
		c.patch(secretObject(s.Secret), data...)
	}
	p := q.thenRestart(c, "issue a certificate for "+q.Host+" into Secret "+s.Name+", fill the caBundle", edits...)
	p.Issue = &plan.Issue{Hosts: q.hostsFor(s)}
	p.Lasting = cmp.Or(lasting(s.Meta), lasting(q.Hooks[0].Meta), "a provider that renews the certificate, such as cert-manager")
	if job := q.Job(); job != nil {
		p.Lasting = fmt.Sprintf("delete Secret %s, and then run %s again: it keeps a Secret that exists", q.Secret.Name, job)
	}
	return p
}

// adoptable marks a new Secret as the backend's Helm release's. Helm refuses to upgrade
// to a chart that has an object of the same name without these.
func (q *inquiry) adoptable() []plan.Edit {
	namespace, release, ok := strings.Cut(q.Service.HelmRelease(), "/")
	if !ok {
		return nil
	}
	return []plan.Edit{
		{Path: plan.Field("metadata", "labels", "app.kubernetes.io/managed-by"), To: "Helm"},
		{Path: plan.Field("metadata", "annotations", snapshot.HelmRelease), To: release},
		{Path: plan.Field("metadata", "annotations", snapshot.HelmNamespace), To: namespace},
	}
}

// thenRestart ends a plan that changes a Secret. Many programs load it once, and
// a mount takes up to two minutes to follow it.
func (q *inquiry) thenRestart(c changes, summary string, edits ...plan.Edit) plan.Plan {
	workloads := q.Mounters()
	for _, workload := range workloads {
		q.roll(&c, workload, edits...)
	}
	if len(workloads) == 0 {
		return plan.Plan{Summary: summary, Changes: c, Next: "then restart the pods behind Service " + q.Name}
	}
	return plan.Plan{Summary: summary + " and restart " + prose.List(workloads), Changes: c}
}

// reissueByEmptying suits the providers that fill a Secret which is there.
func (q *inquiry) reissueByEmptying() plan.Plan {
	s, provider := q.Secret, q.Provider()
	var c changes
	summary := fmt.Sprintf("empty the certificate in Secret %s for %s to fill", s.Name, provider.Name)
	if s.Absent {
		summary = fmt.Sprintf("create Secret %s, empty, for %s to fill", s.Name, provider.Name)
		c.write(plan.Create, secretObject(s.Secret), append(q.adoptable(), plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeOpaque)})...)
	}
	for _, entry := range snapshot.Filter(s.Entries, func(e snapshot.Entry) bool { return !e.Empty && q.Proven(e.Key) }) {
		edit := plan.Edit{Path: plan.Field("data", entry.Key), Unread: true}
		if s.Type == corev1.SecretTypeTLS && (entry.Key == corev1.TLSCertKey || entry.Key == corev1.TLSPrivateKeyKey) {
			edit.To = "" // The API server insists on these two keys.
		}
		c.patch(secretObject(s.Secret), edit)
	}
	if len(c) == 0 {
		return byHand("%s", q.Renewal())
	}
	return q.thenReload(c, summary)
}

// thenReload ends a plan that has a provider fill the Secret. A program that reads it
// through the API follows it by itself, and OLM rolls its own Deployments.
func (q *inquiry) thenReload(c changes, summary string) plan.Plan {
	if kind := q.Provider().Kind; kind == backend.OLM || kind == backend.SelfManaged && q.Secret.Mount == nil {
		return plan.Plan{Summary: summary, Changes: c}
	}
	return q.thenRestart(c, summary+",")
}

// reissueByDeleting suits the providers that make a Secret again when it is gone.
func (q *inquiry) reissueByDeleting() plan.Plan {
	provider := q.Provider()
	if q.Secret.Absent {
		return byHand("find out why %s has not made Secret %s", provider.Name, q.Secret.Name)
	}
	var c changes
	c.write(plan.Delete, secretObject(q.Secret.Secret))
	return q.thenReload(c, fmt.Sprintf("delete Secret %s for %s to issue it again", q.Secret.Name, provider.Name))
}

func issuanceObject(kind string, meta snapshot.Meta) plan.Object {
	return objectOf("cert-manager.io/v1", kind, meta)
}

func (q *inquiry) reissueByCertManager(issuance *snapshot.Issuance) plan.Plan {
	if q.IssuesForHost(issuance) {
		if issuance.NotReady != "" || q.Secret.Absent {
			return byHand("see why Certificate %s is not ready: kubectl describe certificate %s -n %s", issuance.Name, issuance.Name, issuance.Namespace)
		}
		return either(q.reissueByDeleting(), q.reissueByEmptying())
	}
	var c changes
	edit := plan.Edit{Path: plan.Field("spec", "dnsNames"), To: append(slices.Clone(issuance.DNSNames), q.Host)}
	if len(issuance.DNSNames) > 0 {
		edit.From = issuance.DNSNames
	}
	c.patch(issuanceObject("Certificate", issuance.Meta), edit)
	p := q.thenRestart(c, fmt.Sprintf("add %s to the dnsNames of Certificate %s", q.Host, issuance.Name))
	p.Lasting = lasting(issuance.Meta)
	return p
}

// redirect has a Certificate fill the Secret that the pods wait for.
func (q *inquiry) redirect(issuance *snapshot.Issuance) plan.Plan {
	var c changes
	c.patch(issuanceObject("Certificate", issuance.Meta), replace(plan.Field("spec", "secretName"), issuance.Secret, q.Secret.Name))
	p := q.thenRestart(c, fmt.Sprintf("set the secretName of Certificate %s to %s", issuance.Name, q.Secret.Name))
	p.Lasting = lasting(issuance.Meta)
	return p
}

// handToCertManager gives an ownerless certificate an owner that renews it.
func (q *inquiry) handToCertManager() plan.Plan {
	s, workloads := q.Secret, q.Mounters()
	meta := snapshot.Meta{Namespace: s.Namespace, Name: s.Name}
	for q.Namespace.Issuance(meta.Name) != nil {
		meta.Name += "-2"
	}
	issuer := snapshot.Meta{Namespace: meta.Namespace, Name: meta.Name + "-self-signed"}
	var c changes
	c.write(plan.Create, issuanceObject("Issuer", issuer), plan.Edit{Path: plan.Field("spec", "selfSigned"), To: map[string]any{}})
	c.write(plan.Create, issuanceObject("Certificate", meta), plan.Edit{Path: plan.Field("spec"), To: map[string]any{
		"secretName": s.Name,
		"commonName": q.Ref.Name,
		"dnsNames":   q.hostsFor(s),
		"issuerRef":  map[string]any{"kind": "Issuer", "name": issuer.Name},
		// A key that is kept stops the issue if it is of another algorithm.
		"privateKey": map[string]any{"rotationPolicy": "Always"},
	}})
	injectFrom(&c, q.HooksVerifying(workloads), meta)
	p := q.thenRestart(c, fmt.Sprintf("have cert-manager fill Secret %s and the caBundle,", s.Name))
	p.Lasting = cmp.Or(lasting(q.Hooks[0].Meta), "add the Issuer, the Certificate and the annotation to the manifests")
	return p
}

// injectFrom points cert-manager's injector at a Certificate.
func injectFrom(c *changes, hooks []*snapshot.Hook, certificate snapshot.Meta) {
	want := certificate.Namespace + "/" + certificate.Name
	for _, hook := range hooks {
		if have := hook.Meta.Annotations[snapshot.InjectFromCertificate]; have != want {
			c.patch(hookObject(hook), replace(plan.Field("metadata", "annotations", snapshot.InjectFromCertificate), have, want))
		}
	}
}
