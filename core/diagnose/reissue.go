package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// reissue plans a new certificate: from its owner if it has one, else from
// cert-manager if the cluster has that, and else from us.
func (q *inquiry) reissue() plan.Plan {
	s := q.Secret
	switch {
	case s == nil:
		return byHand("give the server a new certificate for %s, and put its CA in the caBundle of %s", q.Host, registrations(q.Hooks))
	case len(q.Answers) == 0 && len(q.Endpoints) > 0 && len(q.WorkloadNames()) > 1:
		return byHand("check the selector of Service %s, which takes in several workloads, before replacing the certificate in Secret %s", q.Name, s.Name)
	case q.Certificate() != nil:
		return q.reissueByCertManager(q.Certificate())
	case q.Snapshot.Platform.OpenShift && q.OpenShiftSecret() == s.Name:
		return q.reissueByDeleting("OpenShift")
	case s.Immutable:
		return byHand("Secret %s is immutable: delete it, then run tenterhook fix again", s.Name)
	case q.SelfManager() != nil:
		return q.reissueByKeeper(q.SelfManager())
	case !q.Namespace.Explored || q.Snapshot.Platform.CertManager && !q.Namespace.IssuancesKnown:
		return byHand("have the owner of Secret %s issue a new certificate for %s; who that is could not be checked", s.Name, q.Host)
	case s.Chain != nil && backend.Current(s.Chain[0], q.Snapshot.Taken) && q.ForHost(s.Chain[0]) && len(q.OutsideNames(s.Chain[0])) > 0:
		return byHand("have its issuer renew the certificate in Secret %s, and put that CA in the caBundle: clients of %s would not trust one of ours",
			s.Name, list(q.OutsideNames(s.Chain[0])))
	case s.Split:
		return byHand("put a new certificate for %s into %s of Secret %s, and its key where the program reads that", q.Host, s.CertKey, s.Name)
	case len(s.MissingKeys()) > 0:
		return byHand("put a new certificate for %s into Secret %s, beside %s, which its volume asks for too", q.Host, s.Name, list(s.MissingKeys()))
	case s.CertKey == s.KeyKey:
		return byHand("put a new certificate for %s and its key into %s of Secret %s", q.Host, s.CertKey, s.Name)
	case !q.suitsCertManager():
		return q.issue(s, q.Mounters())
	case q.strayIssuance() != nil:
		return q.redirect(q.strayIssuance())
	}
	return q.handToCertManager()
}

// hostsFor lists the names that a new certificate needs: those of the hooks that
// the workloads serve, and those of the old one unless it was somebody else's.
func (q *inquiry) hostsFor(s *backend.ServingSecret, workloads []*snapshot.Workload) []string {
	var hosts []string
	for _, hook := range q.HooksVerifying(workloads) {
		hosts = append(append(hosts, pki.ServiceNames(hook.Service.Namespace, hook.Service.Name)...), hook.Host())
	}
	if s.Chain != nil && (q.ForHost(s.Chain[0]) || len(workloads) > len(q.Workloads)) {
		hosts = append(hosts, snapshot.Names(s.Chain[0])...)
	}
	if len(hosts) == 0 {
		return pki.ServiceNames(q.Ref.Namespace, q.Ref.Name)
	}
	return sortedSet(hosts)
}

// issue plans a certificate of our own. The caBundles come first, so that no
// step, if it is the last, leaves a hook worse off.
func (q *inquiry) issue(s *backend.ServingSecret, workloads []*snapshot.Workload, edits ...plan.Edit) plan.Plan {
	var c changes
	for _, hook := range q.HooksVerifying(workloads) {
		edit := q.extendBundle(hook)
		edit.Issued = plan.CA
		c.patch(hookObject(hook), edit)
	}
	ca := plan.Edit{Path: plan.Field("data", s.CAKey()), Unread: true, Issued: plan.CA}
	if entry := s.Entry(s.CAKey()); entry != nil {
		ca.To = encoded(q.unexpired(entry.Certs))
	}
	data := []plan.Edit{
		{Path: plan.Field("data", s.CertKey), Unread: true, Issued: plan.Certificate},
		{Path: plan.Field("data", s.KeyKey), Unread: true, Issued: plan.Key},
		ca,
	}
	if s.Absent {
		if s.CertKey == corev1.TLSCertKey && s.KeyKey == corev1.TLSPrivateKeyKey {
			data = append(data, plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeTLS)})
		}
		c.write(plan.Create, secretObject(s.Secret), data...)
	} else {
		c.patch(secretObject(s.Secret), data...)
	}
	p := q.thenRestart(c, workloads, "issue a certificate for "+q.Host+" into Secret "+s.Name+", fill the caBundle", edits...)
	p.Issue = &plan.Issue{Hosts: q.hostsFor(s, workloads)}
	p.Lasting = cmp.Or(lasting(s.Meta), lasting(q.Hooks[0].Meta), "a provider that renews the certificate, such as cert-manager")
	if job := q.Job(); job != nil {
		p.Lasting = "run " + job.String() + " again"
	}
	return p
}

// thenRestart ends a plan that changes a Secret. Many programs load it once, and
// a mount takes up to two minutes to follow it.
func (q *inquiry) thenRestart(c changes, workloads []*snapshot.Workload, summary string, edits ...plan.Edit) plan.Plan {
	for _, workload := range workloads {
		q.roll(&c, workload, edits...)
	}
	if len(workloads) == 0 {
		return plan.Plan{Summary: summary, Changes: c, Next: "then restart the pods behind Service " + q.Name}
	}
	return plan.Plan{Summary: summary + " and restart " + list(workloads), Changes: c}
}

// reissueByKeeper gives a program that keeps its own certificate an empty Secret,
// which it fills. It would put back anything that we wrote there.
func (q *inquiry) reissueByKeeper(keeper *snapshot.Workload) plan.Plan {
	s := q.Secret
	var c changes
	summary := fmt.Sprintf("empty Secret %s for %s to fill", s.Name, keeper)
	if s.Absent {
		summary = fmt.Sprintf("create Secret %s, empty, for %s to fill", s.Name, keeper)
		c.write(plan.Create, secretObject(s.Secret), plan.Edit{Path: plan.Field("type"), To: string(corev1.SecretTypeOpaque)})
	}
	for _, entry := range s.Entries {
		edit := plan.Edit{Path: plan.Field("data", entry.Key), Unread: true}
		if s.Type == corev1.SecretTypeTLS && (entry.Key == corev1.TLSCertKey || entry.Key == corev1.TLSPrivateKeyKey) {
			edit.To = "" // The API server insists on these two keys.
		}
		if len(entry.Certs) > 0 || entry.PublicKey != "" || entry.Key == s.CertKey || entry.Key == s.KeyKey || entry.Key == s.CAKey() {
			c.patch(secretObject(s.Secret), edit)
		}
	}
	if len(c) == 0 {
		return byHand("%s has not filled Secret %s: read its log", keeper, s.Name)
	}
	if s.Mount == nil {
		return plan.Plan{Summary: summary, Changes: c}
	}
	return q.thenRestart(c, q.Mounters(), summary+",")
}

// reissueByDeleting suits the providers that make a Secret again when it is gone.
func (q *inquiry) reissueByDeleting(provider string) plan.Plan {
	if q.Secret.Absent {
		return byHand("find out why %s has not made Secret %s", provider, q.Secret.Name)
	}
	var c changes
	c.write(plan.Delete, secretObject(q.Secret.Secret))
	return q.thenRestart(c, q.Mounters(), fmt.Sprintf("delete Secret %s for %s to issue it again,", q.Secret.Name, provider))
}

func issuanceObject(kind string, meta snapshot.Meta) plan.Object {
	return objectOf("cert-manager.io/v1", kind, meta)
}

func (q *inquiry) reissueByCertManager(issuance *snapshot.Issuance) plan.Plan {
	if q.IssuesForHost(issuance) {
		if issuance.NotReady != "" || q.Secret.Absent {
			return byHand("see why Certificate %s is not ready: kubectl describe certificate %s -n %s", issuance.Name, issuance.Name, issuance.Namespace)
		}
		return q.reissueByDeleting("cert-manager")
	}
	var c changes
	edit := plan.Edit{Path: plan.Field("spec", "dnsNames"), To: append(slices.Clone(issuance.DNSNames), q.Host)}
	if len(issuance.DNSNames) > 0 {
		edit.From = issuance.DNSNames
	}
	c.patch(issuanceObject("Certificate", issuance.Meta), edit)
	p := q.thenRestart(c, q.Mounters(), fmt.Sprintf("add %s to the dnsNames of Certificate %s", q.Host, issuance.Name))
	p.Lasting = lasting(issuance.Meta)
	return p
}

// redirect has a Certificate fill the Secret that the pods wait for.
func (q *inquiry) redirect(issuance *snapshot.Issuance) plan.Plan {
	var c changes
	c.patch(issuanceObject("Certificate", issuance.Meta), replace(plan.Field("spec", "secretName"), issuance.Secret, q.Secret.Name))
	p := q.thenRestart(c, q.Mounters(), fmt.Sprintf("set the secretName of Certificate %s to %s", issuance.Name, q.Secret.Name))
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
		"dnsNames":   q.hostsFor(s, workloads),
		"issuerRef":  map[string]any{"kind": "Issuer", "name": issuer.Name},
	}})
	injectFrom(&c, q.HooksVerifying(workloads), meta)
	p := q.thenRestart(c, workloads, fmt.Sprintf("have cert-manager fill Secret %s and the caBundle,", s.Name))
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
