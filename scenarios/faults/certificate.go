package faults

import (
	"crypto/x509"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
)

// CertExpired serves a certificate that ran out yesterday.
var CertExpired = certificateFault("cert-expired", "The certificate expires", diagnose.CertExpired,
	func(_ *Target, leaf, _ *x509.Certificate) { validDays(leaf, -366, -1) })

// CertNotYetValid serves a certificate that starts tomorrow.
var CertNotYetValid = certificateFault("cert-not-yet-valid", "The certificate is issued by a machine whose clock is ahead", diagnose.CertNotYetValid,
	func(_ *Target, leaf, _ *x509.Certificate) { validDays(leaf, 1, 366) })

// CertExpiring serves a one-year certificate with three days left.
var CertExpiring = certificateFault("cert-expiring", "The certificate nears its end and nothing renews it", diagnose.CertExpiring,
	func(_ *Target, leaf, _ *x509.Certificate) { validDays(leaf, -362, 3) })

// CertForWrongName serves a certificate for the Service's full DNS name alone,
// which is not the one that the API server verifies.
var CertForWrongName = certificateFault("cert-for-wrong-name", "The certificate is issued for the .cluster.local name alone", diagnose.CertNameMismatch,
	func(t *Target, leaf, _ *x509.Certificate) {
		*leaf = *pki.Server(t.Service + "." + t.Namespace + ".svc.cluster.local")
	})

// CertForClients serves a certificate that is not for servers.
var CertForClients = certificateFault("cert-for-clients", "The certificate is issued for client authentication alone", diagnose.CertUnusable,
	func(_ *Target, leaf, _ *x509.Certificate) {
		leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	})

// CAExpired serves a valid certificate under a CA that ran out yesterday.
var CAExpired = certificateFault("ca-expired", "The CA expires before the certificate that it signed", diagnose.CAExpired,
	func(_ *Target, leaf, ca *x509.Certificate) {
		validDays(leaf, -30, 335)
		validDays(ca, -366, -1)
	})

// CARegenerated changes the Secret and the caBundles, and leaves the pods running.
var CARegenerated = Fault{
	Name: "ca-regenerated", Summary: "An upgrade generates a new CA and certificate under running pods",
	Cause: diagnose.CertNotReloaded, Part: Certificate, Unfit: withoutSecret,
	Act: reissueAndTrust(nil),
}

func certificateFault(name, summary string, cause diagnose.ID, edit templateEdit) Fault {
	return Fault{
		Name: name, Summary: summary, Cause: cause, Part: Certificate, Unfit: withoutSecret,
		Act: thenKillPods(reissueAndTrust(func(t *Target, leaf, ca *x509.Certificate) {
			validDays(ca, -400, 3650)
			edit(t, leaf, ca)
		})),
	}
}

// validDays sets a certificate's validity in days from now.
func validDays(template *x509.Certificate, from, to int) {
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, from), time.Now().AddDate(0, 0, to)
}
