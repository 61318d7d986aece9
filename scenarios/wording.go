package scenarios

import "github.com/tenterhook/tenterhook/core/symptom"

// The symptoms that several scenarios share. Each has more than one cause.
var (
	connectionRefused    = Symptom{ID: symptom.ConnectionRefused, Text: "{host}...connect: connection refused"}
	badCertificateLogged = Symptom{ID: symptom.PeerRejectedCert, In: Log, Text: "http: TLS handshake error from ...: remote error: tls: bad certificate"}
	noPEMData            = Symptom{ID: symptom.UnreadablePEM, In: CrashLog, Text: "tls: failed to find any PEM data in certificate input"}
	secretNotMounted     = Symptom{ID: symptom.SecretNotFound, In: Event, Text: `FailedMount: MountVolume.SetUp failed for volume "certs" : secret "{secret}" not found`}
)
