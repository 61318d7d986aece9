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
	check: func(q *input) *Finding {
		if q.leaf() == nil {
			return nil
		}
		notice := expiryNotice
		if certificate := q.Certificate(); certificate != nil && q.Snapshot.Taken.Before(certificate.Renewal) ||
			certificate == nil && q.Provider().Kind != backend.NoProvider {
			notice = overdueNotice
		}
		expiring := func(c *x509.Certificate) bool {
			return c.NotAfter.Sub(q.Snapshot.Taken) < min(notice, c.NotAfter.Sub(c.NotBefore)/10)
		}
		f := found("The certificate of %s is about to expire.", q.Subject()).warningIf(true)
		// A renewed CA with the same key may stand beside the old one.
		roots := lists.Filter(q.Hooks[0].CABundle.Certs, func(c *x509.Certificate) bool { return !expiring(c) })
		path := backend.SignaturePath(q.leaf(), q.Chain[1:], q.Hooks[0].CABundle.Certs)
		switch {
		case expiring(q.leaf()):
			return f.because("%s expires on %s", q.Origin, prose.Date(q.leaf().NotAfter)).repairedBy(q.remedy.Reissue())
		case len(path) > 1 && backend.SignaturePath(q.leaf(), q.Chain[1:], roots) == nil:
			return f.because("its CA %s expires on %s", prose.Subject(path[len(path)-1]), prose.Date(path[len(path)-1].NotAfter)).repairedBy(q.remedy.Reissue())
		case q.Served != nil && expiring(q.Served[0]):
			return f.because("the pods serve one that expires on %s, and have not loaded its successor", prose.Date(q.Served[0].NotAfter)).repairedBy(q.remedy.Restart())
		}
		return nil
	},
	inFilesAdvice: replaceCertificate,
}

// expiryNotice is the most notice that is given. Short-lived certificates get a
// tenth of their life, which is less than their renewers leave.
const expiryNotice = 30 * 24 * time.Hour

// overdueNotice is for a certificate that an operator renews. Some leave that until
// the last day.
const overdueNotice = 12 * time.Hour
