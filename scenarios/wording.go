package scenarios

import "github.com/tenterhook/tenterhook/core/symptom"

// The symptoms that several scenarios share. Each has more than one cause.
var (
	serviceNotFound   = Symptom{ID: symptom.ServiceNotFound, Text: `service "{service}" not found`}
	connectionRefused = Symptom{ID: symptom.ConnectionRefused, Text: "{host}...connect: connection refused"}
	deadlineExceeded  = Symptom{ID: symptom.Timeout, Text: `{host}...?timeout=1s": context deadline exceeded`}
	httpResponse      = Symptom{ID: symptom.HTTPResponse, Text: "http: server gave HTTP response to HTTPS client"}
	unknownAuthority  = Symptom{ID: symptom.UnknownAuthority, Text: "x509: certificate signed by unknown authority"}
	expired           = Symptom{ID: symptom.OutsideValidity, Text: "x509: certificate has expired or is not yet valid: current time ... is after"}

	badCertificateLogged = Symptom{ID: symptom.PeerRejectedCert, In: Log, Text: "http: TLS handshake error from ...: remote error: tls: bad certificate"}
	secretNotMounted     = Symptom{ID: symptom.SecretNotFound, In: Event, Text: `FailedMount: MountVolume.SetUp failed for volume "certs" : secret "{secret}" not found`}
	notReady             = Symptom{In: Event, Text: "Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 503"}
)
