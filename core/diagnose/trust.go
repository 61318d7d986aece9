package diagnose

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

const trustRepair = "Adds the CA that is kept beside the certificate in the cluster, keeping the bundle's other valid CAs. " +
	"If the cluster has no such CA, has the certificate reissued. What an endpoint presents is never trusted."

// anchor finds, in the namespace's Secrets, a CA that verifies the certificate.
func (q *inquiry) anchor() *x509.Certificate {
	if q.chain == nil || !q.forUs(q.chain[0]) {
		return nil
	}
	var certs snapshot.Certificates
	if q.store != nil {
		certs = q.store.Certificates()
	}
	certs = append(certs, q.secretCertificates()...)
	// A root outlives the certificates under it, and a leaf is pinned only if it is its own.
	for _, root := range []bool{true, false} {
		for _, cert := range certs {
			if signed(cert, cert) == root && (root || cert.IsCA) && verify(q.chain, snapshot.Certificates{cert}, q.snap.Taken) == nil {
				return cert
			}
		}
	}
	return nil
}

func (q *inquiry) secretCertificates() snapshot.Certificates {
	var certs snapshot.Certificates
	for _, secret := range q.Namespace.Secrets {
		certs = append(certs, secret.Certificates()...)
	}
	return certs
}

// restoreTrust plans a caBundle that verifies the certificate.
func (q *inquiry) restoreTrust() plan.Plan {
	ca := q.anchor()
	if ca == nil || q.ownerSpreadsWrongCA() {
		if q.store == nil {
			return byHand("put the CA that signed the certificate of %s into the caBundle of %s", q.Name, registrations(q.Hooks))
		}
		return q.reissue()
	}
	var c changes
	for _, hook := range q.distrusting {
		c.patch(hookObject(hook), q.extendBundle(hook, ca))
	}
	p := plan.Plan{Summary: fmt.Sprintf("add CA %s to the caBundle of %s", ca.Subject, registrations(q.distrusting)), Changes: c}
	if hooks := q.uninjected(); len(hooks) > 0 {
		injectFrom(&c, hooks, q.issuance().Meta)
		p = plan.Plan{Summary: p.Summary + ", and from now on inject the CA of Certificate " + q.issuance().Name, Changes: c}
	}
	if q.served != nil && !q.working && !q.served[0].Equal(q.chain[0]) {
		p = q.thenRestart(c, q.workloads, p.Summary)
	}
	p.Lasting = lasting(q.Hooks[0].Meta)
	return p
}

// untrusting lists the hooks that are known not to trust the backend, and whose
// caBundle is of a kind. Without a certificate to check, only some are known.
func (q *inquiry) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.chain != nil {
		return snapshot.Filter(q.distrusting, kind)
	}
	return snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !h.Verified() || !kind(h):
			return false
		case slices.Contains(q.failingWith(symptom.UnknownAuthority), h):
			return q.external() || len(h.CABundle.Certs) == 0
		case h.CABundle.Empty():
			// No public CA signs a Service's name.
			return h.URL == "" && !q.passed()
		}
		return len(h.CABundle.Certs) == 0
	})
}

// distrust completes a finding about the caBundle.
func (q *inquiry) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	if q.chain != nil {
		hooks = q.distrusting
		f.because("%s was issued by %s", q.origin, q.chain[0].Issuer)
		q.latent(f)
	}
	return f.breaking(hooks).repairedBy(q.restoreTrust())
}

var caExpired = &Cause{
	ID: CAExpired, Family: Trust,
	Title:       "The CA has expired",
	Explanation: "The serving certificate is renewed and valid, but the CA that signs it was made once and has run out.",
	Tell:        "The date in the error is that of the certificate in the caBundle, not of the one in the Secret.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.OutsideValidity: 5},
	Clues:       []symptom.Clue{symptom.TooLate},
	check: func(q *inquiry) *Finding {
		if q.leaf() == nil {
			return nil
		}
		for _, ca := range q.lineage()[1:] {
			if q.snap.Taken.After(ca.NotAfter) {
				return q.distrust(found("The CA of %s has expired, though its certificate has not.", q.subject()).
					because("CA %s expired on %s", ca.Subject, date(ca.NotAfter)), nil)
			}
		}
		return nil
	},
}

var chainIncomplete = &Cause{
	ID: ChainIncomplete, Family: Certificate,
	Title:       "The backend does not serve its intermediate",
	Explanation: "The caBundle has the root, and an intermediate CA signed the certificate, but the Secret's certificate file holds the leaf alone.",
	Tell:        "The leaf's issuer is not the caBundle's subject, and another certificate in the namespace links the two.",
	Repair:      "Appends the intermediate to the certificate in the Secret, and restarts the pods.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3},
	check: func(q *inquiry) *Finding {
		if q.leaf() == nil || len(q.distrusting) == 0 {
			return nil
		}
		roots := q.distrusting[0].CABundle.Certs
		path := lineage(q.leaf(), slices.Concat(q.chain[1:], q.secretCertificates()), roots)
		if len(path) < 3 || verify(path[:len(path)-1], roots, q.snap.Taken) != nil {
			return nil
		}
		links := path[1 : len(path)-1]
		f := q.latent(found("%s serves its certificate without the intermediate CA that links it to the caBundle.", q.subject()).
			because("%s was issued by %s", q.origin, links[0].Subject).
			because("that CA is in a Secret of the namespace, and the caBundle verifies it").
			breaking(q.distrusting))
		var c changes
		if s := q.store; s != nil && !s.Immutable && s.certKey != s.keyKey && s.holds(q.chain) && q.issuance() == nil {
			c.patch(secretObject(s.Secret), plan.Edit{Path: plan.Field("data", s.certKey), Unread: true, To: encoded(path[:len(path)-1])})
			return f.repairedBy(q.thenRestart(c, q.sharers(), "append the intermediate to "+s.certKey+" in Secret "+s.Name))
		}
		for _, hook := range q.distrusting {
			c.patch(hookObject(hook), q.extendBundle(hook, links...))
		}
		return f.repairedBy(plan.Plan{Summary: "add the intermediate to the caBundle of " + registrations(q.distrusting), Changes: c})
	},
}

var caInjectionBroken = &Cause{
	ID: CAInjectionBroken, Family: Trust,
	Title:       "Nothing injects the CA that the hook asks for",
	Explanation: "The injection annotation names a Certificate or Secret that does not exist, often after a change of namespace, or the injector is not installed.",
	Tell:        "The object that the cert-manager.io/inject-ca-from annotation names cannot be found.",
	Repair:      "Points the annotation at the Certificate that fills the backend's Secret. Without one, fills the caBundle itself.",
	Symptoms:    Weights{symptom.UnknownAuthority: 6, symptom.UnparsableBundle: 4},
	Clues:       []symptom.Clue{symptom.CAInjection},
	check: func(q *inquiry) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return q.brokenInjection(h) != "" })
		if len(hooks) == 0 {
			return nil
		}
		f := found("The caBundle of %s waits for an injection that cannot happen.", registrations(hooks))
		for _, hook := range hooks {
			f.because("%s", q.brokenInjection(hook))
		}
		f = q.distrust(f, hooks)
		if issuance := q.issuance(); issuance != nil {
			var c changes
			injectFrom(&c, hooks, issuance.Meta)
			f.Plan = plan.Plan{Summary: "inject the CA of Certificate " + issuance.Name, Changes: c}
		}
		f.Plan.Lasting = cmp.Or(lasting(hooks[0].Meta), "the injection annotation in the manifest of "+registrations(hooks))
		return f
	},
}

// brokenInjection says why a hook's injection annotation does nothing, or is "".
func (q *inquiry) brokenInjection(hook *snapshot.Hook) string {
	annotation := snapshot.InjectFromCertificate
	if hook.Meta.Annotations[annotation] == "" {
		annotation = snapshot.InjectFromSecret
	}
	ref := hook.Meta.Annotations[annotation]
	in, name, _ := strings.Cut(ref, "/")
	namespace := q.snap.Namespace(in)
	issuance, secret := namespace.Issuance(name), namespace.Secret(name)
	complaint := ""
	switch {
	case ref == "" && wantsOpenShiftCA(hook) && !q.snap.Platform.OpenShift:
		return "the OpenShift annotation " + snapshot.OpenShiftInject + " asks for it, and nothing here acts on that"
	case ref == "":
		return ""
	case name == "" || in == "":
		complaint = "which is not of the form NAMESPACE/NAME"
	case annotation == snapshot.InjectFromSecret:
		if secret == nil || !secret.Absent {
			return ""
		}
		complaint = "and there is no such Secret"
	case !q.snap.Platform.CertManager:
		complaint = "and cert-manager is not installed"
	case issuance == nil && namespace.IssuancesKnown:
		complaint = "and there is no such Certificate"
	case issuance != nil && q.issuance() != nil && issuance != q.issuance():
		complaint = "but Certificate " + q.issuance().Name + " fills the backend's Secret"
	default:
		return ""
	}
	return fmt.Sprintf("%s names %s, %s", annotation, ref, complaint)
}

// unparsable reports whether the API server cannot make a client from a caBundle.
func (q *inquiry) unparsable(hook *snapshot.Hook) bool {
	if hook.CABundle.Blank && hook.CRD != nil {
		// Later releases take white space for nothing, for conversion alone.
		if server, err := version.ParseGeneric(q.snap.Version); err == nil && server.Minor() >= 34 {
			return false
		}
	}
	return hook.CABundle.Stray && len(hook.CABundle.Certs) == 0
}

var caBundleInvalid = &Cause{
	ID: CABundleInvalid, Family: Trust,
	Title:       "The caBundle holds no certificate",
	Explanation: "A placeholder such as Cg== was never replaced, or the PEM was encoded twice.",
	Tell:        "The caBundle, decoded from base64 once, does not begin with -----BEGIN CERTIFICATE-----.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnparsableBundle: 9},
	Clues:       []symptom.Clue{symptom.EmptyBundle},
	check: func(q *inquiry) *Finding {
		hooks := q.untrusting(q.unparsable)
		if len(hooks) == 0 {
			return nil
		}
		f := found("The caBundle of %s is not a certificate in PEM.", registrations(hooks))
		if hooks[0].CABundle.Blank {
			f.because("it is white space, a placeholder that nothing replaced")
		}
		return q.distrust(f, hooks)
	},
}

var caBundleMissing = &Cause{
	ID: CABundleMissing, Family: Trust,
	Title:       "The hook has no caBundle",
	Explanation: "Whatever fills it has not run, or a re-apply of the manifests emptied it. The API server then uses its system roots, which sign no Service's name.",
	Tell:        "The registration's clientConfig has no caBundle.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnknownAuthority: 8, symptom.PeerRejectedCert: 6},
	Clues:       []symptom.Clue{symptom.EmptyBundle, symptom.FreshInstall},
	check: func(q *inquiry) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) == 0 })
		if len(hooks) == 0 {
			return nil
		}
		return q.distrust(found("The caBundle of %s is empty, so the API server trusts only public CAs.", registrations(hooks)), hooks)
	},
}

var caBundleStale = &Cause{
	ID: CABundleStale, Family: Trust,
	Title:       "The caBundle holds another CA",
	Explanation: "The certificate was reissued under a new CA and the caBundle was not updated, or a re-apply put an old one back.",
	Tell:        "openssl verify fails for the Secret's certificate against the caBundle, and the pods serve that same certificate.",
	Repair:      trustRepair,
	Symptoms:    Weights{symptom.UnknownAuthority: 9, symptom.PeerRejectedCert: 9, symptom.DiscoveryFailed: 3},
	Clues:       []symptom.Clue{symptom.SameIssuerName, symptom.Upgraded},
	check: func(q *inquiry) *Finding {
		hooks := q.untrusting(func(h *snapshot.Hook) bool { return len(h.CABundle.Certs) > 0 })
		// A certificate that is early by our clock alone verifies for the API server.
		if len(hooks) == 0 || q.chain != nil && lineage(q.chain[0], q.chain[1:], hooks[0].CABundle.Certs) != nil {
			return nil
		}
		ca := hooks[0].CABundle.Certs[0]
		f := found("The caBundle of %s did not sign the certificate of %s.", registrations(hooks), q.subject()).
			because("it holds CA %s, issued on %s", ca.Subject, date(ca.NotBefore))
		return q.distrust(f, hooks)
	},
}
