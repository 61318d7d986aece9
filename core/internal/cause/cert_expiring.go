package cause

import (
	"crypto/x509"
	"time"

	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var certExpiring = &Cause{
	ID: "cert-expiring", Family: Certificate,
	Title:       "The certificate is about to expire",
	Explanation: "Less than a tenth of its life, and less than 30 days, is left, so whatever should renew it has not. One that an operator keeps is given until its last 12 hours. This is a warning.",
	Tell:        "openssl x509 -enddate gives a date that is near.",
	Repair:      "With --warnings, issues a new one. A provider's Secret is left to the provider.",
	check: func(in *input) *Finding {
		if in.leaf() == nil || backend.Unissued(in.Chain) {
			return nil
		}
		notice := expiryNotice
		if certificate := in.Certificate(); certificate != nil && in.Snapshot.Taken.Before(certificate.Renewal) ||
			certificate == nil && in.Provider().Kind != backend.NoProvider {
			notice = overdueNotice
		}
		expiring := func(c *x509.Certificate) bool {
			return c.NotAfter.Sub(in.Snapshot.Taken) < min(notice, c.NotAfter.Sub(c.NotBefore)/10)
		}
		f := found("The certificate of %s is about to expire.", in.Subject()).warningIf(true)
		// A renewed CA with the same key may stand beside the old one.
		roots := lists.Filter(in.Hooks[0].CABundle.Certs, func(c *x509.Certificate) bool { return !expiring(c) })
		path := backend.SignaturePath(in.leaf(), in.Chain[1:], in.Hooks[0].CABundle.Certs)
		switch {
		case expiring(in.leaf()):
			return in.reissue(f.because("%s expires on %s", in.Origin, prose.Date(in.leaf().NotAfter)))
		case len(path) > 1 && backend.SignaturePath(in.leaf(), in.Chain[1:], roots) == nil:
			return in.reissue(f.because("its CA %s expires on %s", prose.Subject(path[len(path)-1]), prose.Date(path[len(path)-1].NotAfter)))
		case in.Served != nil && expiring(in.Served[0]):
			return f.because("the pods serve one that expires on %s, and have not loaded its successor", prose.Date(in.Served[0].NotAfter)).repairedBy(in.remedy.Restart())
		}
		return nil
	},
}

// expiryNotice is the most notice that is given. Short-lived certificates get a
// tenth of their life, which is less than their renewers leave.
const expiryNotice = 30 * 24 * time.Hour

// overdueNotice is for a certificate that an operator renews. Some leave that until
// the last day.
const overdueNotice = 12 * time.Hour
