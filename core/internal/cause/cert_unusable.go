package cause

import (
	"crypto/x509"
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var certUnusable = &Cause{
	ID: "cert-unusable", Family: Certificate,
	Title:       "The certificate may not be used for serving",
	Explanation: "It was made for client authentication, is signed with SHA-1, or its issuer is not marked as a CA.",
	Tell:        "openssl x509 -text shows an Extended Key Usage without server authentication, or a SHA-1 signature.",
	Repair:      reissueRepair,
	Symptoms:    Weights{symptom.UnusableCert: 9, symptom.PeerRejectedCert: 1},
	check: func(q *input) *Finding {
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
	inFilesAdvice: replaceCertificate,
}
