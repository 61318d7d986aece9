// Package symptom recognises the errors of failing hooks in text. A symptom is
// only what was seen: most have several causes.
package symptom

// ID names a symptom.
type ID string

// What the API server says when a call fails.
const (
	WrongName          ID = "wrong-name"           // valid for other names, or for none
	CommonNameOnly     ID = "common-name-only"     // relies on the legacy Common Name
	UnknownAuthority   ID = "unknown-authority"    // the caBundle did not sign it
	OutsideValidity    ID = "outside-validity"     // expired or not yet valid
	UnusableCert       ID = "unusable-certificate" // key usage, insecure algorithm
	UnparsableBundle   ID = "unparsable-cabundle"  // the caBundle holds no certificate
	HTTPResponse       ID = "http-response"        // HTTP response to HTTPS client
	HandshakeRefused   ID = "handshake-refused"    // a TLS alert from the backend
	ServiceNotFound    ID = "service-not-found"
	ServicePortMissing ID = "service-port-missing"
	NoEndpoints        ID = "no-endpoints"
	ConnectionRefused  ID = "connection-refused"
	ConnectionClosed   ID = "connection-closed" // EOF, reset by peer
	Timeout            ID = "timeout"
	NoRoute            ID = "no-route" // no route to host, no such host, a proxy or tunnel that refuses
	PathNotFound       ID = "path-not-found"
	BadResponse        ID = "bad-response"
	ConversionFailed   ID = "conversion-failed" // the converter answered with a failure
	UnknownVersion     ID = "unknown-stored-version"
	DiscoveryFailed    ID = "discovery-failed"
	ConditionFailed    ID = "match-condition-failed"
	// CallFailed is a failed call whose reason is none of the above.
	CallFailed ID = "call-failed"
	// Denied is a working hook that says no.
	Denied ID = "denied"
)

// What the backend's pod or its kubelet says.
const (
	PeerRejectedCert ID = "peer-rejected-certificate" // remote error: tls: bad certificate
	UnreadablePEM    ID = "unreadable-pem"            // no PEM data, key does not match
	CertFileMissing  ID = "certificate-file-missing"
	SecretNotFound   ID = "secret-not-found"
	RootCAMissing    ID = "root-ca-missing" // FailedMount of kube-root-ca.crt
)

// Clue is a detail of the text that makes one cause likelier than its peers.
type Clue string

// Clues within one error.
const (
	NodeName        Clue = "node-name"        // the certificate is for a node
	SiblingName     Clue = "sibling-name"     // it is for another Service of the namespace
	OtherNamespace  Clue = "other-namespace"  // it is for this Service in another namespace
	Localhost       Clue = "localhost"        // it is for localhost alone
	OwnName         Clue = "own-name"         // it is for this Service, but lacks the form NAME.NAMESPACE.svc
	NoNames         Clue = "no-names"         // it has no DNS names at all
	TooLate         Clue = "too-late"         // its validity has ended
	TooEarly        Clue = "too-early"        // its validity has not begun
	SameIssuerName  Clue = "same-issuer-name" // the caBundle has a CA of that name with another key
	OwnPods         Clue = "own-pods"         // the refused request makes the backend's own pods
	Conversion      Clue = "conversion"       // the hook converts
	ManagedNetwork  Clue = "managed-network"  // a managed control plane's tunnel or address filter
	CertSecretNamed Clue = "cert-secret"      // the absent Secret is named like a certificate's
	ReadyEndpoint   Clue = "ready-endpoint"   // a pod's own port was dialled, so the Service has a ready pod
	NeverConnected  Clue = "never-connected"  // time ran out before a connection was made
)

// Clues in the text around an error: commands, manifests and prose. [Scan]
// gathers them.
const (
	Uninstalled   Clue = "uninstalled"    // something was uninstalled
	Upgraded      Clue = "upgraded"       // a release was upgraded
	FreshInstall  Clue = "fresh-install"  // something has just been installed
	PodsFailing   Clue = "pods-failing"   // pods crash, or cannot be pulled or scheduled
	Firewall      Clue = "firewall"       // a firewall, a proxy or a private control plane
	Policy        Clue = "network-policy" // a NetworkPolicy
	Mesh          Clue = "mesh"           // a service mesh
	HostNetwork   Clue = "host-network"   // the host's network, or the kubelet's port
	CAInjection   Clue = "ca-injection"   // an annotation that asks for a caBundle
	EmptyBundle   Clue = "empty-bundle"   // a caBundle that is blank or a placeholder
	Intermittent  Clue = "intermittent"   // the failure comes and goes
	ImageOverride Clue = "image-override" // images were overridden
)
