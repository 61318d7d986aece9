package explain

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/symptom"
)

var meanings = map[symptom.ID]string{
	symptom.WrongName:          "Something answered, with a certificate for other names. Either the wrong program answers, or the certificate was issued wrongly.",
	symptom.CommonNameOnly:     "The certificate names the Service only in its Common Name, which the API server does not read.",
	symptom.UnknownAuthority:   "The certificate has the right name, but no CA in the hook's caBundle signed it.",
	symptom.OutsideValidity:    "A certificate in the chain is expired or not yet valid, by the API server's clock.",
	symptom.UnusableCert:       "The API server refuses the certificate for its key usage or its algorithm.",
	symptom.UnparsableBundle:   "The hook's caBundle holds no certificate, so no call was made.",
	symptom.HTTPResponse:       "The port answered in plain HTTP, and the API server speaks only HTTPS to hooks.",
	symptom.HandshakeRefused:   "The backend broke off the TLS handshake.",
	symptom.ServiceNotFound:    "The hook is registered, but the Service that it names does not exist.",
	symptom.ServicePortMissing: "The Service exists, but not with the port that the hook names.",
	symptom.NoEndpoints:        "The Service exists, but has no ready pod behind that port.",
	symptom.ConnectionRefused:  "Nothing accepted the connection: the Service has no ready pod, or the pod does not listen on that port.",
	symptom.ConnectionClosed:   "The connection was made, and closed before an answer came.",
	symptom.Timeout:            "No answer came in time: packets are dropped on the way, or the backend is slow.",
	symptom.NoRoute:            "The API server found no way to the backend.",
	symptom.PathNotFound:       "A server answered, but serves nothing at the hook's path.",
	symptom.BadResponse:        "A server answered, but not with a valid review.",
	symptom.ConversionFailed:   "The conversion webhook was reached, and said that it cannot convert the object.",
	symptom.UnknownVersion:     "Objects are stored in a version that the CRD no longer lists.",
	symptom.DiscoveryFailed:    "An aggregated API does not answer, which breaks discovery and stalls the deletion of namespaces. `kubectl get apiservices` shows which.",
	symptom.ConditionFailed:    "A webhook's match condition could not be evaluated for this object, so the webhook was never called.",
	symptom.CallFailed:         "A call to the hook failed, for a reason that is cut off or unknown to tenterhook.",
	symptom.Denied:             "The webhook works, and is denying this request. Change the request, or the policy that the message names.",
	symptom.PeerRejectedCert:   "A client, usually the API server, rejected this pod's certificate. The error on the client's side says why.",
	symptom.UnreadablePEM:      "The backend cannot load its certificate or key.",
	symptom.CertFileMissing:    "The backend finds no certificate where it looks for one.",
	symptom.SecretNotFound:     "A pod needs a Secret that does not exist.",
	symptom.RootCAMissing:      "A pod cannot start, as its namespace has no ConfigMap kube-root-ca.crt.",
}

// needNoName are the symptoms that make sense without a hook's name. Any TLS
// client or server could have given the others.
var needNoName = []symptom.ID{
	symptom.DiscoveryFailed, symptom.UnknownVersion, symptom.ConversionFailed, symptom.UnparsableBundle,
	symptom.SecretNotFound, symptom.RootCAMissing, symptom.Denied, symptom.ConditionFailed,
}

func meaning(m symptom.Match) string {
	text := meanings[m.Symptom]
	unnamed := m.Hook == "" && m.GroupVersion == "" && m.Backend() == ""
	switch {
	case anySecret(m):
		text += " Nothing in the text shows that it is a hook's certificate."
	case m.Symptom == symptom.Timeout && unnamed:
		text = "The whole request ran out of time. The text names no hook, but hooks that time out and fail open do this, and the API server's log names them."
	case unnamed && !slices.Contains(needNoName, m.Symptom):
		text += " The text names no hook, so this holds only if the error concerns one."
	case m.FailOpen:
		text += " The hook fails open, so requests go through unchecked."
	case m.Via != "":
		text += " Webhook " + m.Via + " only passed the error on."
	}
	return text
}
