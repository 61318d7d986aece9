package symptom

import (
	"crypto/x509"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	calling    = `Internal error occurred: failed calling webhook "check.shop.example": `
	posting    = calling + `failed to call webhook: Post "https://gate.shop.svc:443/validate?timeout=10s": `
	verifying  = posting + `tls: failed to verify certificate: `
	converting = `conversion webhook for shop.example/v1, Kind=Cart `
	convertURL = converting + `failed: Post "https://gate.shop.svc:443/convert?timeout=30s": `
	denying    = `admission webhook "rules.corp.example" denied the request: `
)

// hook is a failure that names the webhook alone, and call its Service too.
func hook(id ID, clues ...Clue) Match {
	return Match{Symptom: id, Hook: "check.shop.example", Clues: clues}
}

func call(id ID, clues ...Clue) Match { return at(hook(id, clues...)) }

func at(m Match) Match {
	m.Service, m.Namespace = "gate", "shop"
	return m
}

func conversion(id ID) Match {
	return Match{Symptom: id, GroupVersion: "shop.example/v1", Kind: "Cart", Clues: []Clue{Conversion}}
}

func with(m Match, change func(*Match)) Match {
	change(&m)
	return m
}

type sample struct {
	text string
	want Match
}

// validFor lets crypto/x509 word the error.
func validFor(clue Clue, names ...string) sample {
	want := call(WrongName)
	want.Names = names
	want.add(clue)
	return sample{verifying + x509.HostnameError{Certificate: &x509.Certificate{DNSNames: names}, Host: "gate.shop.svc"}.Error(), want}
}

func invalid(reason x509.InvalidReason, detail string) string {
	return verifying + x509.CertificateInvalidError{Reason: reason, Detail: detail}.Error()
}

// calls are errors that name their hook, and so survive any wrapping.
var calls = []sample{
	{`carts "a" is forbidden: expression 'object.spec.paid' resulted in error: no such key: paid`, Match{Symptom: ConditionFailed}},
	{`carts "a" is forbidden: [expression 'object.a' resulted in error: no such key: a, expression 'object.b' resulted in error: no such key: b]`, Match{Symptom: ConditionFailed}},
	validFor(SiblingName, "till", "till.shop", "till.shop.svc"),
	validFor(OtherNamespace, "gate", "gate.default", "gate.default.svc"),
	validFor(OwnName, "gate.shop.svc.cluster.local"),
	validFor(NodeName, "ip-10-2-3-4.eu-north-1.compute.internal"),
	validFor(NodeName, "dev-control-plane"),
	validFor(NodeName, "rack4-worker-2"),
	validFor(Localhost, "localhost"),
	validFor(NoNames),
	validFor("", "notary.example.org", "*.example.org"),
	validFor("", "worker.jobs.svc"),
	{verifying + `x509: certificate is valid for 140 names, but none matched gate.shop.svc`, call(WrongName)},
	{verifying + `x509: certificate relies on legacy Common Name field, use SANs instead`, call(CommonNameOnly)},
	{verifying + x509.UnknownAuthorityError{}.Error(), call(UnknownAuthority)},
	{verifying + `x509: certificate signed by unknown authority (possibly because of "crypto/rsa: verification error" while trying to verify candidate authority certificate "shop-ca")`, call(UnknownAuthority, SameIssuerName)},
	{verifying + `x509: certificate signed by unknown authority (possibly because of "x509: cannot verify signature: insecure algorithm SHA1-RSA" while trying to verify candidate authority certificate "shop-ca")`, call(UnusableCert)},
	{invalid(x509.Expired, "current time 2025-03-04T05:06:07Z is after 2025-01-01T00:00:00Z"), call(OutsideValidity, TooLate)},
	{invalid(x509.Expired, "current time 2025-03-04T05:06:07+02:00 is before 2026-01-01T00:00:00Z"), call(OutsideValidity, TooEarly)},
	{invalid(x509.IncompatibleUsage, ""), call(UnusableCert)},
	{calling + `could not get REST client: unable to load root certificates: unable to parse bytes as PEM block`, hook(UnparsableBundle)},
	{posting + `http: server gave HTTP response to HTTPS client`, call(HTTPResponse)},
	{posting + `remote error: tls: bad certificate`, call(HandshakeRefused)},
	{posting + `remote error: tls: protocol version not supported`, call(HandshakeRefused)},
	{posting + `service "gate" not found`, call(ServiceNotFound)},
	{posting + `no service port 443 found for service "gate"`, call(ServicePortMissing)},
	{posting + `no endpoints available for service "gate"`, call(NoEndpoints)},
	{posting + `dial tcp 10.96.4.5:443: connect: connection refused`, call(ConnectionRefused)},
	{posting + `proxy error from egress.sock while dialing 10.96.4.5:443, code 503: 503 dial tcp 10.96.4.5:443: connect: connection refused`, call(ConnectionRefused)},
	{posting + `proxy error from 127.0.0.1:6443 while dialing 10.42.0.9:9443, code 502: 502 Bad Gateway`, call(NoRoute)},
	{posting + `EOF`, call(ConnectionClosed)},
	{posting + `read tcp 10.0.0.1:5012->10.96.4.5:443: read: connection reset by peer`, call(ConnectionClosed)},
	{posting + `context deadline exceeded`, call(Timeout)},
	{posting + `net/http: request canceled while waiting for connection (Client.Timeout exceeded while awaiting headers)`, call(Timeout, NeverConnected)},
	{posting + `dial tcp 10.96.4.5:443: connect: no route to host`, call(NoRoute)},
	{posting + `Address is not allowed`, call(NoRoute, ManagedNetwork)},
	{posting + `No agent available`, call(NoRoute, ManagedNetwork)},
	{posting + `Forbidden`, call(NoRoute)},
	{posting + `Service Unavailable`, call(NoRoute)},
	{posting + `something new`, call(CallFailed)},
	{calling + `failed to call webhook: the server could not find the requested resource`, hook(PathNotFound)},
	{calling + `failed to call webhook: the server is currently unable to handle the request`, hook(BadResponse)},
	{calling + `failed to call webhook: an error on the server ("db: connection refused") has prevented the request from succeeding`, hook(BadResponse)},
	{calling + `received invalid webhook response: expected response.uid="4f", got ""`, hook(BadResponse)},
	{calling + `failed to call webhook: Post "https://hooks.example.org/check?timeout=5s": dial tcp: lookup hooks.example.org on 10.0.0.2:53: no such host`,
		with(hook(NoRoute), func(m *Match) { m.Host = "hooks.example.org" })},

	// Older API servers.
	{`failed calling admission webhook "check.shop.example": Post https://gate.shop.svc:443/?timeout=30s: x509: certificate has expired or is not yet valid`, call(OutsideValidity)},
	{calling + `Post https://gate.shop.svc:443/validate?timeout=30s: EOF`, call(ConnectionClosed)},

	{convertURL + `service "gate" not found`, at(conversion(ServiceNotFound))},
	{converting + `failed: cannot read prices: connection refused`, conversion(ConversionFailed)},
	{converting + `failed: cannot look up the price of this cart: Post "https://prices.example.org/v1": EOF`, conversion(ConversionFailed)},
	{converting + `failed: the server could not find the requested resource`, conversion(PathNotFound)},
	{converting + `returned 0 objects, expected 1`, conversion(BadResponse)},

	{denying + `replicas must be odd`, Match{Symptom: Denied, Hook: "rules.corp.example"}},
	{denying + `Post "https://signer.example.org/v1": x509: certificate signed by unknown authority`, Match{Symptom: Denied, Hook: "rules.corp.example"}},
	{denying + `dry run: ` + posting + `EOF`, with(call(ConnectionClosed), func(m *Match) { m.Via = "rules.corp.example" })},
	{denying + `get cart: ` + convertURL + `EOF`, with(at(conversion(ConnectionClosed)), func(m *Match) { m.Via = "rules.corp.example" })},
	{`Failed calling webhook, failing open check.shop.example: ` + strings.TrimPrefix(posting, "Internal error occurred: ") + `EOF`,
		with(call(ConnectionClosed), func(m *Match) { m.FailOpen = true })},
}

var others = []sample{
	{denying + "\n\nrule tls:\n  secret \"blog-tls\" not found", Match{Symptom: Denied, Hook: "rules.corp.example"}},
	{denying + "\n\nrule dry-run:\n  " + posting + "EOF", with(call(ConnectionClosed), func(m *Match) { m.Via = "rules.corp.example" })},
	{`"Failed calling webhook, failing open" webhook="check.shop.example" err="failed calling webhook \"check.shop.example\": failed to call webhook: Post \"https://gate.shop.svc:443/?timeout=1s\": EOF"`,
		with(call(ConnectionClosed), func(m *Match) { m.FailOpen = true })},
	{`failed calling webhook "outer.example.org": failed to call webhook: an error on the server ("` + posting + `EOF") has prevented the request from succeeding`,
		with(call(ConnectionClosed), func(m *Match) { m.Via = "outer.example.org" })},
	{calling + `failed to call webhook: Post "https://[fd00::7]:8443/check?timeout=5s": EOF`, with(hook(ConnectionClosed), func(m *Match) { m.Host = "fd00::7" })},
	{`failed calling webhook "[check.shop.example](http://check.shop.example/)": Post "[https://gate.shop.svc:443/v?timeout=1s](https://gate.shop.svc/v?timeout=1s)": EOF`, call(ConnectionClosed)},
	{posting + `dial tcp 10.244.1.5:9443: connect: connection refused`, call(ConnectionRefused, ReadyEndpoint)},
	{posting + `dial tcp 10.96.4.5:443: i/o timeout`, call(Timeout, NeverConnected)},
	{`Warning FailedCreate replicaset/gate-6f7d9 Error creating: ` + posting + `no endpoints available for service "gate"`, call(NoEndpoints, OwnPods)},
	{`Warning FailedCreate replicaset/blog-6f7d9 Error creating: ` + posting + `no endpoints available for service "gate"`, call(NoEndpoints)},
	{`Post "https://gate.shop.svc:443/validate?timeout=10s": context deadline exceeded`, at(Match{Symptom: Timeout})},
	{`x509: certificate signed by unknown authority`, Match{Symptom: UnknownAuthority}},
	{`x509: certificate is valid for gate-hook.shop.svc, not prod-gate-hook.shop.svc`,
		Match{Symptom: WrongName, Service: "prod-gate-hook", Namespace: "shop", Names: []string{"gate-hook.shop.svc"}}},
	{`so: x509: certificate is valid for till.shop.svc, ... not gate.shop.svc`, at(Match{Symptom: WrongName, Names: []string{"till.shop.svc"}, Clues: []Clue{SiblingName}})},
	{`the server was unable to return a response in the time allotted, but may still be processing the request (post pods)`, Match{Symptom: Timeout}},
	{`Timeout: request did not complete within requested timeout - context deadline exceeded`, Match{Symptom: Timeout}},
	{`spec.conversion.webhookClientConfig.caBundle: Invalid value: []byte{0xa}: unable to load root certificates: unable to parse bytes as PEM block`, Match{Symptom: UnparsableBundle}},
	{`request to convert CR from an invalid group/version: shop.example/v1alpha1`, Match{Symptom: UnknownVersion, GroupVersion: "shop.example/v1alpha1", Clues: []Clue{Conversion}}},

	{`unable to retrieve the complete list of server APIs: stats.example/v1: stale GroupVersion discovery: stats.example/v1`, Match{Symptom: DiscoveryFailed, GroupVersion: "stats.example/v1"}},
	{`couldn't get resource list for stats.example/v1: the server is currently unable to handle the request`, Match{Symptom: DiscoveryFailed, GroupVersion: "stats.example/v1"}},
	{`Error from server (ServiceUnavailable): the server is currently unable to handle the request (get loads.stats.example)`, Match{Symptom: DiscoveryFailed}},
	{`failing or missing response from https://10.1.2.3:443/apis/stats.example/v1: Get "https://10.1.2.3:443/apis/stats.example/v1": context deadline exceeded`,
		Match{Symptom: Timeout, GroupVersion: "stats.example/v1", Host: "10.1.2.3"}},
	{`failing or missing response from https://10.1.2.3:443/apis/stats.example/v1: bad status from https://10.1.2.3:443/apis/stats.example/v1: 404`,
		Match{Symptom: PathNotFound, GroupVersion: "stats.example/v1", Host: "10.1.2.3"}},
	{`service/gate in "shop" is not present`, at(Match{Symptom: ServiceNotFound})},
	{`service/gate in "shop" is not listening on port 443`, at(Match{Symptom: ServicePortMissing})},
	{`endpointslices for service/gate in "shop" have no addresses with port name "https"`, at(Match{Symptom: NoEndpoints})},
	{`v1.stats.example   shop/gate   False (MissingEndpoints)   3d`, at(Match{Symptom: NoEndpoints, GroupVersion: "stats.example/v1"})},
	{`v1.stats.example   shop/gate   False (ServiceNotFound)   3d`, at(Match{Symptom: ServiceNotFound, GroupVersion: "stats.example/v1"})},
	{`error trying to reach service: x509: certificate signed by unknown authority`, Match{Symptom: UnknownAuthority}},

	{`http: TLS handshake error from 10.244.0.1:50211: remote error: tls: bad certificate`, Match{Symptom: PeerRejectedCert}},
	{`http: TLS handshake error from 10.244.0.1:50211: tls: client didn't provide a certificate`, Match{Symptom: HandshakeRefused}},
	{`tls: failed to find any PEM data in key input`, Match{Symptom: UnreadablePEM}},
	{`tls: private key does not match public key`, Match{Symptom: UnreadablePEM}},
	{`open /certs/tls.crt: no such file or directory`, Match{Symptom: CertFileMissing}},
	{`MountVolume.SetUp failed for volume "keys" : secret "gate-tls" not found`, Match{Symptom: SecretNotFound, Secret: "gate-tls", Clues: []Clue{CertSecretNamed}}},
	{`MountVolume.SetUp failed for volume "keys" : secret "gate" not found`, Match{Symptom: SecretNotFound, Secret: "gate"}},
	{`MountVolume.SetUp failed for volume "kube-api-access-x2" : configmap "kube-root-ca.crt" not found`, Match{Symptom: RootCAMissing}},
}

// same compares all but the text.
func same(got, want Match) bool {
	got.Text = ""
	return reflect.DeepEqual(got, want)
}

func TestParse(t *testing.T) {
	for _, s := range slices.Concat(calls, others) {
		if got, ok := Parse(s.text); !ok || !same(got, s.want) {
			t.Errorf("%s\n got %+v\nwant %+v", s.text, got, s.want)
		}
	}
}

func TestParseLeavesOtherErrorsAlone(t *testing.T) {
	for _, text := range []string{
		``,
		`context deadline exceeded`,
		`The connection to the server localhost:8080 was refused - did you specify the right host or port?`,
		`Get "https://10.96.0.1:443/api?timeout=32s": dial tcp 10.96.0.1:443: connect: connection refused`,
		`Post "https://kubernetes.default.svc:443/apis?timeout=10s": EOF`,
		`Unable to connect to the server: tls: failed to verify certificate: x509: certificate signed by unknown authority`,
		`Failed to pull image "corp/webhook": x509: certificate signed by unknown authority`,
		"Get \"https://registry.example.org/v2/\":\nhttp: server gave HTTP response to HTTPS client",
		`Post "https://billing.example.org/pay": remote error: tls: bad certificate`,
		`http: TLS handshake error from 10.244.0.1:50211: EOF`,
		`Error from server (NotFound): services "blog" not found`,
		`Error: secret "db-password" not found`,
		`stat --tls-cert-file=/tls/tls.crt: no such file or directory`,
		`open /etc/app/config.yaml: no such file or directory`,
		`open /var/run/secrets/kubernetes.io/serviceaccount/ca.crt: no such file or directory`,
		`the server is currently unable to handle the request (get pods)`,
		`the server was unable to return a response in the time allotted, but may still be processing the request (get pods)`,
		`my manager denied the request for a holiday`,
		`it failed calling webhook again today`,
		`we need a conversion webhook for our CRD`,
	} {
		if got, ok := Parse(text); ok {
			t.Errorf("%s\nrecognised as %+v", text, got)
		}
	}
}

func TestTextIsTheInnermostErrorAlone(t *testing.T) {
	inner := strings.TrimPrefix(posting, "Internal error occurred: ") + `service "gate" not found`
	quoted := strings.ReplaceAll(inner, `"`, `\"`)
	for _, text := range []string{
		"Error from server: " + denying + inner + "\nnext line",
		`{"error":"` + quoted + `","stack":"main.go"}`,
		"{\n  \"error\": \"" + quoted + "\",\n  \"try\": 2\n}",
		`msg="` + quoted + `"`,
		`level=error err="` + quoted + `" attempt=3`,
	} {
		if got, _ := Parse(text); got.Text != inner {
			t.Errorf("%s\n got %s\nwant %s", text, got.Text, inner)
		}
	}
}

func TestEverySymptomHasASample(t *testing.T) {
	for _, p := range phrases {
		if p.symptom != "" && !slices.ContainsFunc(slices.Concat(calls, others), func(s sample) bool { return s.want.Symptom == p.symptom }) {
			t.Errorf("no sample of %s", p.symptom)
		}
	}
}

func TestNoPhraseHidesAnother(t *testing.T) {
	for i, want := range phrases {
		if got, start, _ := theLexer().find(want.text, 0); got != &phrases[i] || start != 0 {
			t.Errorf("%q is read as %+v", want.text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range slices.Concat(calls, others) {
		f.Add(s.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, ok := Parse(text)
		if ok == (m.Text == "") || strings.ContainsAny(m.Text+m.Hook+m.Kind+m.Secret+m.Backend(), "\n\r\x1b") {
			t.Errorf("got %+v, %v", m, ok)
		}
	})
}
