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
	check: func(in *input) *Finding {
		if in.leaf() == nil {
			return in.byErrorAlone(in.OnlyErrorSays(symptom.UnusableCert), "may not be used for serving")
		}
		if c := in.Certificate(); c != nil && c.ClientOnly {
			// An issuer outside cert-manager may set usages of its own.
			return found("Certificate %s is not for serving.", c.Name).at(c.Source).because("its usages have client auth, and not server auth").
				given(in.ChainCertainty).warningIf(!c.SelfSigned && c.CASecret == "").orEdit("add server auth to the usages of Certificate %s", c.Name)
		}
		path := in.pathToCA()
		if len(in.Distrusting) == 0 || slices.ContainsFunc(path, func(c *x509.Certificate) bool { return !backend.Current(c, in.Snapshot.Taken) }) {
			return nil
		}
		// Every signature on the path is right, so what Go rejects is a property.
		err := backend.Verify(path, path[len(path)-1:], in.Snapshot.Taken)
		if err == nil {
			return nil
		}
		return in.replaceCertificate(found("The API server does not accept the certificate of %s for serving.", in.Subject()).because("%s: %s", in.Origin, err))
	},
}
