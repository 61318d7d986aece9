package diagnose

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const trustRepair = "Adds the CA that is kept beside the certificate in the cluster, keeping the bundle's other valid CAs. " +
	"If the cluster has no such CA, has the certificate reissued. What an endpoint presents is never trusted."

// anchor finds, in the namespace's Secrets, a CA that verifies the certificate.
func (q *inquiry) anchor() *x509.Certificate {
	if q.Chain == nil || !q.ForHost(q.Chain[0]) {
		return nil
	}
	var certs snapshot.Certificates
	if q.Secret != nil {
		certs = q.Secret.Certificates()
	}
	certs = append(certs, q.secretCertificates()...)
	// A root outlives the certificates under it, and a leaf is pinned only if it is its own.
	for _, root := range []bool{true, false} {
		for _, cert := range certs {
			if backend.Signed(cert, cert) == root && (root || cert.IsCA) && backend.Verify(q.Chain, snapshot.Certificates{cert}, q.Snapshot.Taken) == nil {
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
		if q.Secret == nil {
			return byHand("put the CA that signed the certificate of %s into the caBundle of %s", q.Name, prose.Registrations(q.Hooks))
		}
		return q.reissue()
	}
	var c changes
	for _, hook := range q.Distrusting {
		c.patch(hookObject(hook), q.extendBundle(hook, ca))
	}
	p := plan.Plan{Summary: fmt.Sprintf("add CA %s to the caBundle of %s", ca.Subject, prose.Registrations(q.Distrusting)), Changes: c}
	if hooks := q.uninjected(); len(hooks) > 0 {
		injectFrom(&c, hooks, q.Certificate().Meta)
		p.Summary += ", and from now on inject the CA of Certificate " + q.Certificate().Name
	}
	if q.Served != nil && !q.Working && !q.Served[0].Equal(q.Chain[0]) {
		q.restartBad(&c, q.Mounters())
		p.Summary += " and restart " + q.Subject()
	}
	p.Changes, p.Lasting = c, lasting(q.Hooks[0].Meta)
	return p
}

// untrusting lists the hooks that are known not to trust the backend, and whose
// caBundle is of a kind. Without a certificate to check, only some are known.
func (q *inquiry) untrusting(kind func(*snapshot.Hook) bool) []*snapshot.Hook {
	if q.Chain != nil {
		return snapshot.Filter(q.Distrusting, kind)
	}
	return snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool {
		switch {
		case !h.Verified() || !kind(h):
			return false
		case slices.Contains(q.FailingWith(symptom.UnknownAuthority), h):
			return q.External() || len(h.CABundle.Certs) == 0
		case h.CABundle.Empty():
			// No public CA signs a Service's name.
			return h.URL == "" && !q.CallPassed()
		}
		return len(h.CABundle.Certs) == 0
	})
}

// distrust completes a finding about the caBundle.
func (q *inquiry) distrust(f *Finding, hooks []*snapshot.Hook) *Finding {
	if q.Chain != nil {
		hooks = q.Distrusting
		f.because("%s was issued by %s", q.Origin, q.Chain[0].Issuer)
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
			if q.Snapshot.Taken.After(ca.NotAfter) {
				return q.distrust(found("The CA of %s has expired, though its certificate has not.", q.Subject()).
					because("CA %s expired on %s", ca.Subject, prose.Date(ca.NotAfter)), nil)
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
	Repair:      "Appends the intermediate to the certificate in the Secret, and restarts the pods. Where the Secret is shared or owned, adds it to the caBundle instead.",
	Symptoms:    Weights{symptom.UnknownAuthority: 3},
	check: func(q *inquiry) *Finding {
		if q.leaf() == nil || len(q.Distrusting) == 0 {
			return nil
		}
		roots := q.Distrusting[0].CABundle.Certs
		path := backend.SignaturePath(q.leaf(), slices.Concat(q.Chain[1:], q.secretCertificates()), roots)
		if len(path) < 3 || backend.Verify(path[:len(path)-1], roots, q.Snapshot.Taken) != nil {
			return nil
		}
		links := path[1 : len(path)-1]
		f := q.latent(found("%s serves its certificate without the intermediate CA that links it to the caBundle.", q.Subject()).
			because("%s was issued by %s", q.Origin, links[0].Subject).
			because("that CA is in a Secret of the namespace, and the caBundle verifies it").
			breaking(q.Distrusting))
		var trust, serve changes
		for _, hook := range q.Distrusting {
			trust.patch(hookObject(hook), q.extendBundle(hook, links...))
		}
		p := plan.Plan{Summary: "add the intermediate to the caBundle of " + prose.Registrations(q.Distrusting), Changes: trust}
		if s := q.Secret; s != nil && !s.Immutable && s.CertKey != s.KeyKey && s.Holds(q.Chain) {
			serve.patch(secretObject(s.Secret), plan.Edit{Path: plan.Field("data", s.CertKey), Unread: true, To: encoded(path[:len(path)-1])})
			p = either(q.thenRestart(serve, "append the intermediate to "+s.CertKey+" in Secret "+s.Name), p)
		}
		return f.repairedBy(p)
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
		f := found("The caBundle of %s waits for an injection that cannot happen.", prose.Registrations(hooks))
		for _, hook := range hooks {
			f.because("%s", q.brokenInjection(hook))
		}
		f = q.distrust(f, hooks)
		if issuance := q.Certificate(); issuance != nil {
			var c changes
			injectFrom(&c, hooks, issuance.Meta)
			f.Plan = plan.Plan{Summary: "inject the CA of Certificate " + issuance.Name, Changes: c}
		}
		f.Plan.Lasting = cmp.Or(lasting(hooks[0].Meta), "the injection annotation in the manifest of "+prose.Registrations(hooks))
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
	namespace := q.Snapshot.Namespace(in)
	issuance, secret := namespace.Issuance(name), namespace.Secret(name)
	complaint := ""
	switch {
	case ref == "" && backend.AsksOpenShift(hook) && !q.Snapshot.Platform.OpenShift:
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
	case !q.Snapshot.Platform.CertManager:
		complaint = "and cert-manager is not installed"
	case issuance == nil && namespace.IssuancesKnown:
		complaint = "and there is no such Certificate"
	case issuance != nil && q.Certificate() != nil && issuance != q.Certificate():
		complaint = "but Certificate " + q.Certificate().Name + " fills the backend's Secret"
	default:
		return ""
	}
	return fmt.Sprintf("%s names %s, %s", annotation, ref, complaint)
}

// unparsable reports whether the API server cannot make a client from a caBundle.
func (q *inquiry) unparsable(hook *snapshot.Hook) bool {
	if hook.CABundle.Blank && hook.CRD != nil {
		// Later releases take white space for nothing, for conversion alone.
		if server, err := version.ParseGeneric(q.Snapshot.Version); err == nil && server.Minor() >= 34 {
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
		f := found("The caBundle of %s is not a certificate in PEM.", prose.Registrations(hooks))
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
		return q.distrust(found("The caBundle of %s is empty, so the API server trusts only public CAs.", prose.Registrations(hooks)), hooks)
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
		if len(hooks) == 0 || q.Chain != nil && backend.SignaturePath(q.Chain[0], q.Chain[1:], hooks[0].CABundle.Certs) != nil {
			return nil
		}
		ca := hooks[0].CABundle.Certs[0]
		f := found("The caBundle of %s did not sign the certificate of %s.", prose.Registrations(hooks), q.Subject()).
			because("it holds CA %s, issued on %s", ca.Subject, prose.Date(ca.NotBefore))
		return q.distrust(f, hooks)
	},
}
