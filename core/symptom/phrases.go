package symptom

// A role is the part that a phrase plays in a message.
type role uint8

const (
	// An opener says that a hook was called, and which.
	opener role = iota
	// A reason says why a call failed. It means nothing outside a call, since
	// any client can time out or be refused.
	reason
	// A vague reason stands unless a better one follows it.
	vague
	// A telling reason also counts outside a call, on a line that is about a
	// webhook or about nothing else.
	telling
	// A statement is a whole symptom, wherever it stands.
	statement
	// A detail adds to the call that it is part of.
	detail
	// A hint is a clue about every failure in the text.
	hint
)

// A phrase is wording that Kubernetes or Go fixes. Case, white space and
// quotes do not count, so it is found however the line was wrapped or escaped.
type phrase struct {
	text    string
	role    role
	symptom ID
	clue    Clue
	// read takes the names that follow the phrase, and may turn it down.
	read func(*cursor, *Match) bool
}

// No phrase may contain another, except at its end: the first to finish wins.
var phrases = []phrase{
	// k8s.io/apiserver: pkg/util/webhook and pkg/admission/plugin/webhook.
	{text: "failed calling webhook", role: opener, symptom: CallFailed, read: readHook},
	{text: "failed calling admission webhook", role: opener, symptom: CallFailed, read: readHook},
	{text: "failed to call webhook:", role: opener, symptom: CallFailed},
	{text: "denied the request", role: opener, symptom: Denied, read: readDenier},
	{text: "received invalid webhook response", role: telling, symptom: BadResponse},
	{text: "webhook response was absent", role: statement, symptom: BadResponse},
	{text: "received undecodable patch", role: telling, symptom: BadResponse},
	{text: "unsupported patch type", role: reason, symptom: BadResponse},
	{text: "expected webhook response of", role: statement, symptom: BadResponse},
	{text: "expected response.uid", role: telling, symptom: BadResponse},
	{text: "may not return response.patch", role: statement, symptom: BadResponse},
	{text: "webhook returned response.patch", role: statement, symptom: BadResponse},
	{text: "webhook returned invalid response", role: statement, symptom: BadResponse},
	{text: "failed to complete mutation in", role: statement, symptom: Timeout},
	{text: "failed to complete validation in", role: statement, symptom: Timeout},
	{text: "is forbidden: expression '", role: statement, symptom: ConditionFailed},
	{text: "is forbidden: [expression '", role: statement, symptom: ConditionFailed},
	// Hooks that fail open leave no other trace when they use up a request's time.
	{text: "request did not complete within", role: statement, symptom: Timeout},
	{text: "the server was unable to return a response in the time allotted", role: statement, symptom: Timeout, read: notARead},

	// k8s.io/apiextensions-apiserver: pkg/apiserver/conversion.
	{text: "conversion webhook for", role: opener, symptom: ConversionFailed, clue: Conversion, read: readConversion},
	{text: "no response provided", role: reason, symptom: BadResponse},
	{text: "request to convert CR from an invalid group/version:", role: statement, symptom: UnknownVersion, clue: Conversion, read: readVersion},
	{text: "request to convert CR to an invalid group/version:", role: statement, symptom: UnknownVersion, clue: Conversion, read: readVersion},
	{text: "has invalid group/version:", role: statement, symptom: UnknownVersion, clue: Conversion, read: readVersion},
	{text: "must appear in spec.versions", role: statement, symptom: UnknownVersion, clue: Conversion},
	{text: "missing from spec.versions", role: statement, symptom: UnknownVersion, clue: Conversion},

	// k8s.io/kube-aggregator, and client-go's discovery.
	{text: "failing or missing response from https://", role: opener, symptom: DiscoveryFailed, read: readDiscoveryURL},
	{text: "no response from https://", role: opener, symptom: DiscoveryFailed, read: readDiscoveryURL},
	{text: "bad status from https://", role: reason, symptom: BadResponse, read: readStatus},
	{text: "unable to retrieve the complete list of server APIs:", role: opener, symptom: DiscoveryFailed, read: readAggregated},
	{text: "couldn't get resource list for", role: opener, symptom: DiscoveryFailed, read: readAggregated},
	{text: "stale GroupVersion discovery:", role: opener, symptom: DiscoveryFailed, read: readAggregated},
	{text: "loading OpenAPI spec for", role: opener, symptom: DiscoveryFailed, read: readAPIService},
	{text: "error trying to reach service", role: opener, symptom: CallFailed},
	{text: "unable to handle the request", role: statement, symptom: DiscoveryFailed, read: readUnavailable},
	{text: "False (FailedDiscoveryCheck)", role: statement, symptom: DiscoveryFailed, read: readRow},
	{text: "False (MissingEndpoints)", role: statement, symptom: NoEndpoints, read: readRow},
	{text: "False (EndpointsNotFound)", role: statement, symptom: NoEndpoints, read: readRow},
	{text: "False (Service", role: statement, symptom: ServiceNotFound, read: readServiceRow},
	{text: "find endpoints for service", role: statement, symptom: NoEndpoints, read: readServiceIn},
	{text: "find endpointslices for service", role: statement, symptom: NoEndpoints, read: readServiceIn},

	// net/http, and k8s.io/apiserver's pkg/util/proxy.
	{text: "Post https://", role: opener, symptom: CallFailed, read: readHookURL},
	{text: "service", role: statement, symptom: ServiceNotFound, read: readServiceState},
	{text: "no endpoints available for service", role: telling, symptom: NoEndpoints, read: readService},
	{text: "found for service", role: telling, symptom: ServicePortMissing, read: readService},
	{text: "server gave HTTP response to HTTPS client", role: telling, symptom: HTTPResponse},
	{text: "does not look like a TLS handshake", role: telling, symptom: HTTPResponse},
	{text: "oversized record received", role: reason, symptom: HTTPResponse},
	{text: "connection refused", role: reason, symptom: ConnectionRefused, read: readRefused},
	// Service proxies in eBPF refuse a Service without backends this way.
	{text: "connect: operation not permitted", role: reason, symptom: ConnectionRefused},
	{text: ": EOF", role: reason, symptom: ConnectionClosed},
	{text: "unexpected EOF", role: reason, symptom: ConnectionClosed},
	{text: "connection reset by peer", role: reason, symptom: ConnectionClosed},
	{text: "broken pipe", role: reason, symptom: ConnectionClosed},
	{text: "client connection lost", role: reason, symptom: ConnectionClosed},
	{text: "server sent GOAWAY", role: reason, symptom: ConnectionClosed},
	{text: "stream error:", role: reason, symptom: ConnectionClosed},
	{text: "server closed idle connection", role: reason, symptom: ConnectionClosed},
	{text: "use of closed network connection", role: reason, symptom: ConnectionClosed},
	{text: "deadline exceeded", role: reason, symptom: Timeout},
	{text: "context canceled", role: reason, symptom: Timeout},
	{text: "request canceled", role: reason, symptom: Timeout, read: readWaiting},
	{text: "i/o timeout", role: reason, symptom: Timeout, read: readWaiting},
	{text: "handshake timeout", role: reason, symptom: Timeout},
	{text: "connect: connection timed out", role: reason, symptom: Timeout, clue: NeverConnected},
	{text: "timed out", role: reason, symptom: Timeout},
	{text: "no route to host", role: reason, symptom: NoRoute},
	{text: "network is unreachable", role: reason, symptom: NoRoute},
	{text: "no such host", role: reason, symptom: NoRoute},
	{text: "dial tcp: lookup", role: reason, symptom: NoRoute},
	{text: "proxyconnect tcp", role: reason, symptom: NoRoute},
	{text: "cannot route to service", role: reason, symptom: NoRoute},
	{text: "unsupported service", role: reason, symptom: NoRoute},
	{text: "proxy error from", role: vague, symptom: NoRoute},
	// A forward proxy's answer to CONNECT; see also readServiceState.
	{text: ": Forbidden", role: vague, symptom: NoRoute, read: afterURL},
	{text: "Bad Gateway", role: vague, symptom: NoRoute, read: afterURL},
	{text: "Gateway Timeout", role: vague, symptom: NoRoute, read: afterURL},
	{text: "Address is not allowed", role: telling, symptom: NoRoute, clue: ManagedNetwork},
	{text: "No agent available", role: telling, symptom: NoRoute, clue: ManagedNetwork},
	{text: "No SSH tunnels currently open", role: telling, symptom: NoRoute, clue: ManagedNetwork},
	{text: "ssh: rejected:", role: vague, symptom: NoRoute, clue: ManagedNetwork},
	{text: "tunnel closed", role: reason, symptom: NoRoute, clue: ManagedNetwork},
	{text: "konnectivity", role: detail, clue: ManagedNetwork},

	// client-go, on an answer that is not a review.
	{text: "could not find the requested resource", role: reason, symptom: PathNotFound},
	{text: "404 page not found", role: reason, symptom: PathNotFound},
	{text: "does not allow this method", role: reason, symptom: PathNotFound},
	{text: "an error on the server", role: vague, symptom: BadResponse},
	{text: "rejected our request for an unknown reason", role: reason, symptom: BadResponse},
	{text: "the server responded with the status code", role: reason, symptom: BadResponse},
	{text: "has asked for the client to provide credentials", role: reason, symptom: BadResponse},
	{text: "couldn't get version/kind", role: reason, symptom: BadResponse},
	{text: "json parse error", role: reason, symptom: BadResponse},
	{text: "invalid character", role: reason, symptom: BadResponse},
	{text: "cannot unmarshal", role: reason, symptom: BadResponse},
	{text: "unexpected end of JSON input", role: reason, symptom: BadResponse},
	{text: "0-length response", role: reason, symptom: BadResponse},
	{text: "no serializers registered", role: reason, symptom: BadResponse},
	{text: "serializer for", role: reason, symptom: BadResponse},
	{text: "is missing in", role: reason, symptom: BadResponse},
	{text: "illegal base64 data", role: reason, symptom: BadResponse},
	{text: "unknown conversion", role: reason, symptom: BadResponse},
	{text: "malformed HTTP", role: reason, symptom: BadResponse},

	// crypto/x509 and crypto/tls.
	{text: "certificate is valid for", role: telling, symptom: WrongName, read: readNames},
	{text: "certificate is not valid for any names", role: telling, symptom: WrongName, clue: NoNames, read: readWanted},
	{text: "doesn't contain any IP SANs", role: telling, symptom: WrongName},
	{text: "relies on legacy Common Name", role: telling, symptom: CommonNameOnly},
	{text: "signed by unknown authority", role: telling, symptom: UnknownAuthority, read: readAuthority},
	{text: "failed to load system roots", role: reason, symptom: UnknownAuthority},
	{text: "certificate is not trusted", role: reason, symptom: UnknownAuthority},
	{text: "has expired or is not yet valid", role: telling, symptom: OutsideValidity, read: readValidity},
	{text: "incompatible key usage", role: telling, symptom: UnusableCert},
	{text: "insecure algorithm", role: telling, symptom: UnusableCert},
	{text: "certificate is not authorized", role: reason, symptom: UnusableCert},
	{text: "unhandled critical extension", role: reason, symptom: UnusableCert},
	{text: "too many intermediates", role: reason, symptom: UnusableCert},
	{text: "failed to parse certificate from server", role: reason, symptom: UnusableCert},
	{text: "unable to load root certificates", role: telling, symptom: UnparsableBundle},
	{text: "unable to parse bytes as PEM block", role: telling, symptom: UnparsableBundle},
	{text: "remote error: tls:", role: statement, symptom: HandshakeRefused, read: readAlert},
	{text: "server selected unsupported protocol version", role: reason, symptom: HandshakeRefused},

	// The backend's own log.
	{text: "client didn't provide a certificate", role: statement, symptom: HandshakeRefused},
	{text: "client offered only unsupported versions", role: statement, symptom: HandshakeRefused},
	{text: "no cipher suite supported by both", role: statement, symptom: HandshakeRefused},
	{text: "failed to find any PEM data", role: statement, symptom: UnreadablePEM},
	{text: "tls: failed to find PEM block", role: statement, symptom: UnreadablePEM},
	{text: "failed to find certificate PEM data", role: statement, symptom: UnreadablePEM},
	{text: "failed to find CERTIFICATE PEM block", role: statement, symptom: UnreadablePEM},
	{text: "found a certificate rather than a key", role: statement, symptom: UnreadablePEM},
	{text: "tls: failed to parse private key", role: statement, symptom: UnreadablePEM},
	{text: "does not match public key", role: statement, symptom: UnreadablePEM},
	{text: "x509: malformed certificate", role: telling, symptom: UnreadablePEM},
	{text: "no such file or directory", role: statement, symptom: CertFileMissing, read: readCertFile},
	{text: "tls: no certificates configured", role: statement, symptom: CertFileMissing},

	// The kubelet.
	{text: "secret", role: statement, symptom: SecretNotFound, read: readSecret},
	{text: "configmap kube-root-ca.crt not found", role: statement, symptom: RootCAMissing},

	// What people paste and write around an error.
	{text: "uninstall", role: hint, clue: Uninstalled, read: notRolledBack},
	{text: "helm delete", role: hint, clue: Uninstalled},
	{text: "deletion of namespace", role: hint, clue: Uninstalled},
	{text: "NamespaceDeletion", role: hint, clue: Uninstalled},
	{text: "helm upgrade", role: hint, clue: Upgraded, read: notInstalling},
	{text: "UPGRADE FAILED", role: hint, clue: Upgraded},
	{text: "INSTALLATION FAILED", role: hint, clue: FreshInstall},
	{text: "helm install failed", role: hint, clue: FreshInstall},
	{text: "webhookconfiguration.admissionregistration.k8s.io/", role: hint, clue: FreshInstall, read: created},
	{text: "CrashLoopBackOff", role: hint, clue: PodsFailing},
	{text: "ImagePullBackOff", role: hint, clue: PodsFailing},
	{text: "ErrImagePull", role: hint, clue: PodsFailing},
	{text: "OOMKilled", role: hint, clue: PodsFailing},
	{text: "FailedScheduling", role: hint, clue: PodsFailing},
	{text: "Back-off restarting", role: hint, clue: PodsFailing},
	{text: "firewall", role: hint, clue: Firewall},
	{text: "security group", role: hint, clue: Firewall},
	{text: "private cluster", role: hint, clue: Firewall},
	{text: "no_proxy", role: hint, clue: Firewall},
	{text: "NetworkPolic", role: hint, clue: Policy},
	{text: "PeerAuthentication", role: hint, clue: Mesh},
	{text: "strict mTLS", role: hint, clue: Mesh},
	{text: "proxy sidecar", role: hint, clue: Mesh},
	{text: "sidecar proxy", role: hint, clue: Mesh},
	{text: "hostNetwork", role: hint, clue: HostNetwork},
	{text: "port: 10250", role: hint, clue: HostNetwork},
	{text: "port=10250", role: hint, clue: HostNetwork},
	{text: "inject-ca-from", role: hint, clue: CAInjection},
	{text: "caBundle: Cg==", role: hint, clue: EmptyBundle},
	{text: "caBundle: $", role: hint, clue: EmptyBundle},
	{text: "caBundle is empty", role: hint, clue: EmptyBundle},
	{text: "empty caBundle", role: hint, clue: EmptyBundle},
	{text: "intermittent", role: hint, clue: Intermittent},
	{text: "sporadic", role: hint, clue: Intermittent},
	{text: "image override", role: hint, clue: ImageOverride},
	{text: "registry override", role: hint, clue: ImageOverride},
}
