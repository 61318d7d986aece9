package remedy

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// encoded is certificates as the JSON form of a bytes field.
func encoded(certs snapshot.Certificates) any {
	if len(certs) == 0 {
		return nil
	}
	return base64.StdEncoding.EncodeToString(pki.Encode(certs...))
}

// extendBundle adds CAs to a hook's caBundle. Those that are there and still
// valid stay, because other replicas may depend on them.
func (r Planner) extendBundle(hook *snapshot.Hook, cas ...*x509.Certificate) plan.Edit {
	edit := plan.Edit{
		Path:   clientConfig(hook).Field("caBundle"),
		To:     encoded(append(r.Unexpired(hook.CABundle.Certs), cas...)),
		Unread: hook.CABundle.Stray,
	}
	if !edit.Unread {
		edit.From = encoded(hook.CABundle.Certs)
	}
	return edit
}

// RestoreTrust plans a caBundle that verifies the certificate.
func (r Planner) RestoreTrust() plan.Plan {
	ca := r.StoredIssuer()
	if ca == nil || r.ownerSpreadsWrongCA() {
		if r.Secret == nil {
			return ByHand("put the CA that signed the certificate of %s into the caBundle of %s", r.Name, prose.Registrations(r.Hooks))
		}
		return r.Reissue()
	}
	var c changes
	for _, hook := range r.Distrusting {
		c.patch(hookObject(hook), r.extendBundle(hook, ca))
	}
	p := plan.Plan{Summary: fmt.Sprintf("add CA %s to the caBundle of %s", prose.Subject(ca), prose.Registrations(r.Distrusting)), Changes: c}
	if hooks := r.uninjected(); len(hooks) > 0 {
		injectFrom(&c, hooks, r.Certificate().Meta)
		p.Summary += ", and from now on inject the CA of Certificate " + r.Certificate().Name
	}
	if r.Served != nil && !r.Working && !r.Served[0].Equal(r.Chain[0]) {
		r.restartBad(&c, r.Mounters())
		p.Summary += " and restart " + r.Subject()
	}
	p.Changes, p.Lasting = c, Lasting(r.Hooks[0].Meta)
	return p
}

// ownerSpreadsWrongCA reports whether the caBundles are copied from a CA in the
// Secret that did not sign the certificate. A right one would not last there.
func (r Planner) ownerSpreadsWrongCA() bool {
	cas := r.StoredCA()
	return len(cas) > 0 && backend.Verify(r.Chain, cas, r.Snapshot.Taken) != nil && slices.ContainsFunc(r.Distrusting, func(h *snapshot.Hook) bool {
		return slices.ContainsFunc(h.CABundle.Certs, cas[0].Equal) && (backend.Injects(r.Certificate(), h) || r.SelfManager() != nil)
	})
}

// uninjected lists the distrusting hooks whose caBundle nothing keeps, though
// cert-manager could. They would break again when it changes the CA.
func (r Planner) uninjected() []*snapshot.Hook {
	if r.Certificate() == nil || backend.Verify(r.Chain, r.StoredCA(), r.Snapshot.Taken) != nil {
		return nil
	}
	return lists.Filter(r.Distrusting, func(h *snapshot.Hook) bool {
		return backend.WholeRegistration(r.Hooks, h) && !backend.Injected(h) && h.Applier == "" && !backend.AsksForInjection(h)
	})
}

// CompleteChain has the backend serve the intermediates of a path from its leaf to a
// root, or else has the hooks trust them.
func (r Planner) CompleteChain(path snapshot.Certificates) plan.Plan {
	var trust, serve changes
	for _, hook := range r.Distrusting {
		trust.patch(hookObject(hook), r.extendBundle(hook, path[1:len(path)-1]...))
	}
	p := plan.Plan{Summary: "add the intermediate to the caBundle of " + prose.Registrations(r.Distrusting), Changes: trust}
	if s := r.Secret; s != nil && !s.Immutable && s.CertKey != s.KeyKey && s.Holds(r.Chain) {
		serve.patch(secretObject(s.Secret), plan.Edit{Path: plan.Field("data", s.CertKey), Unread: true, To: encoded(path[:len(path)-1])})
		p = either(r.thenRestart(serve, "append the intermediate to "+s.CertKey+" in Secret "+s.Name), p)
	}
	return p
}

// Inject points the hooks' injection annotation at a Certificate.
func (r Planner) Inject(hooks []*snapshot.Hook, certificate *snapshot.Certificate) plan.Plan {
	var c changes
	injectFrom(&c, hooks, certificate.Meta)
	return plan.Plan{Summary: "inject the CA of Certificate " + certificate.Name, Changes: c}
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
