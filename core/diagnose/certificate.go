package diagnose

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const reissueRepair = "Has the certificate reissued, fills the caBundle and restarts the pods. Where others use its Secret, the workload gets one of its own."

// leaf is the certificate to judge, or nil.
func (q *inquiry) leaf() *x509.Certificate {
	if q.Chain == nil || !q.Verified() {
		return nil
	}
	return q.Chain[0]
}

// unfit completes a finding about a certificate that has to be replaced.
func (q *inquiry) unfit(f *Finding) *Finding {
	if pod, notice := q.Notice(symptom.PeerRejectedCert); notice != nil {
		f.because("pod %s logs: %s", pod.Name, notice.Text)
	}
	if q.Secret != nil {
		f.Source = q.Secret.Source
	}
	return q.latent(f).repairedBy(q.reissue())
}

// hearsay is the finding for a server outside the cluster, of which the API
// server's error is all that we have.
func (q *inquiry) hearsay(holds bool, complaint string) *Finding {
	if !holds || !q.External() {
		return nil
	}
	return found("The certificate of %s %s.", q.Name, complaint).repairedBy(q.reissue())
}

var certNoSAN = &Cause{
	ID: CertNoSAN, Family: Certificate,
	Title:       "The certificate has a Common Name and no SAN",
	Explanation: "Old openssl recipes put the Service's name in the subject alone. The API server has ignored it there since Kubernetes 1.19.",
	Tell:        "openssl x509 -text shows no Subject Alternative Name.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.CommonNameOnly: 9, symptom.WrongName: 3, symptom.PeerRejectedCert: 7},
	Clues:       []symptom.Clue{symptom.NoNames},
	check: func(q *inquiry) *Finding {
		leaf := q.leaf()
		if leaf == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.CommonNameOnly), "has no Subject Alternative Name")
		}
		if len(snapshot.Names(leaf)) > 0 {
			return nil
		}
		return q.unfit(found("The certificate of %s has no Subject Alternative Name, and the API server ignores its Common Name.", q.Subject()).
			because("%s has only the subject %s", q.Origin, leaf.Subject))
	},
}

var certNameMismatch = &Cause{
	ID: CertNameMismatch, Family: Certificate,
	Title:       "The certificate is for another name",
	Explanation: "The API server verifies SERVICE.NAMESPACE.svc. The certificate was made for another namespace or release, or for the .cluster.local form alone.",
	Tell:        "The right pods answer with the certificate from their own Secret, and its names lack SERVICE.NAMESPACE.svc.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.WrongName: 9, symptom.PeerRejectedCert: 8},
	Clues:       []symptom.Clue{symptom.OtherNamespace, symptom.OwnName},
	check: func(q *inquiry) *Finding {
		leaf := q.leaf()
		if leaf == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.WrongName), "is for another name")
		}
		if q.ForHost(leaf) {
			return nil
		}
		f := q.unfit(found("The certificate of %s is not valid for %s.", q.Subject(), q.Host).because("%s is %s", q.Origin, prose.ValidFor(leaf)))
		// Replacing a certificate that is in use elsewhere would only move the fault.
		switch s := q.Secret; {
		case s == nil:
		case s.Mount == nil && q.sibling(leaf) != nil:
			f.because("it is that of %s", q.sibling(leaf)).
				repairedBy(byHand("find out why %s reads Secret %s: check its image and its settings", q.Subject(), q.Secret.Name))
		}
		return f
	},
}

// forSite reports whether a certificate is for names outside the cluster alone.
func (q *inquiry) forSite(cert *x509.Certificate) bool {
	outside := len(q.OutsideNames(cert))
	return outside > 0 && outside == len(snapshot.Filter(cert.DNSNames, func(name string) bool { return strings.Contains(name, ".") }))
}

var certExpired = &Cause{
	ID: CertExpired, Family: Certificate,
	Title:       "The certificate has expired",
	Explanation: "It was made once, at install time, and nothing renews it.",
	Tell:        "openssl x509 -enddate on the Secret's certificate gives a date in the past.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.OutsideValidity: 9, symptom.PeerRejectedCert: 5},
	Clues:       []symptom.Clue{symptom.TooLate},
	check: func(q *inquiry) *Finding {
		leaf := q.leaf()
		if leaf == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.OutsideValidity) && !q.CallError.Has(symptom.TooEarly), "has expired")
		}
		if !q.Snapshot.Taken.After(leaf.NotAfter) {
			return nil
		}
		return q.unfit(found("The certificate of %s has expired.", q.Subject()).because("%s expired on %s", q.Origin, prose.Date(leaf.NotAfter)))
	},
}

var certNotYetValid = &Cause{
	ID: CertNotYetValid, Family: Certificate,
	Title:       "The certificate is not valid yet",
	Explanation: "The clock of whoever issued it ran ahead of the API server's.",
	Tell:        "The error's current time is before the certificate's start.",
	Repair:      reissueRepair + " Correct the clock too.",
	Symptoms:    Weights{symptom.OutsideValidity: 3},
	Clues:       []symptom.Clue{symptom.TooEarly},
	check: func(q *inquiry) *Finding {
		if q.leaf() == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.OutsideValidity), "is not valid yet")
		}
		for _, cert := range q.lineage() {
			// Our own clock may be the one that is off.
			if q.Snapshot.Taken.Before(cert.NotBefore) && !q.CallPassed() || cert == q.leaf() && q.CallError.Has(symptom.TooEarly) {
				return q.unfit(found("The certificate of %s is not valid yet.", q.Subject()).
					because("%s is valid from %s", q.Origin, prose.Date(cert.NotBefore)))
			}
		}
		return nil
	},
}

// lineage is the path from the leaf to the caBundle that rejects it, or else the
// leaf alone.
func (q *inquiry) lineage() snapshot.Certificates {
	for _, hook := range q.Distrusting {
		if path := backend.SignaturePath(q.Chain[0], q.Chain[1:], hook.CABundle.Certs); path != nil {
			return path
		}
	}
	return q.Chain[:1]
}

var certUnusable = &Cause{
	ID: CertUnusable, Family: Certificate,
	Title:       "The certificate may not be used for serving",
	Explanation: "It was made for client authentication, is signed with SHA-1, or its issuer is not marked as a CA.",
	Tell:        "openssl x509 -text shows an Extended Key Usage without server authentication, or a SHA-1 signature.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.UnusableCert: 9, symptom.PeerRejectedCert: 1},
	check: func(q *inquiry) *Finding {
		if q.leaf() == nil {
			return q.hearsay(q.OnlyErrorSays(symptom.UnusableCert), "may not be used for serving")
		}
		path := q.lineage()
		if len(q.Distrusting) == 0 || slices.ContainsFunc(path, func(c *x509.Certificate) bool { return !backend.Current(c, q.Snapshot.Taken) }) {
			return nil
		}
		// Every signature on the path is right, so what Go rejects is a property.
		err := backend.Verify(path, path[len(path)-1:], q.Snapshot.Taken)
		if err == nil {
			return nil
		}
		return q.unfit(found("The API server does not accept the certificate of %s for serving.", q.Subject()).because("%s: %s", q.Origin, err))
	},
}

// expiryNotice is the most notice that is given. Short-lived certificates get a
// tenth of their life, which is less than their renewers leave.
const expiryNotice = 30 * 24 * time.Hour

// overdueNotice is for a certificate that an operator renews. Some leave that until
// the last day.
const overdueNotice = 12 * time.Hour

var certExpiring = &Cause{
	ID: CertExpiring, Family: Certificate,
	Title:       "The certificate is about to expire",
	Explanation: "Less than a tenth of its life, and less than 30 days, is left, so whatever should renew it has not. One that an operator keeps is given until its last 12 hours. This is a warning.",
	Tell:        "openssl x509 -enddate gives a date that is near.",
	Repair:      "With --warnings, issues a new one. A provider's Secret is left to the provider.",
	check: func(q *inquiry) *Finding {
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
		roots := snapshot.Filter(q.Hooks[0].CABundle.Certs, func(c *x509.Certificate) bool { return !expiring(c) })
		path := backend.SignaturePath(q.leaf(), q.Chain[1:], q.Hooks[0].CABundle.Certs)
		switch {
		case expiring(q.leaf()):
			return f.because("%s expires on %s", q.Origin, prose.Date(q.leaf().NotAfter)).repairedBy(q.reissue())
		case len(path) > 1 && backend.SignaturePath(q.leaf(), q.Chain[1:], roots) == nil:
			return f.because("its CA %s expires on %s", path[len(path)-1].Subject, prose.Date(path[len(path)-1].NotAfter)).repairedBy(q.reissue())
		case q.Served != nil && expiring(q.Served[0]):
			return f.because("the pods serve one that expires on %s, and have not loaded its successor", prose.Date(q.Served[0].NotAfter)).repairedBy(q.restart())
		}
		return nil
	},
}
