package replay

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

const samples = "../../core/bundle/testdata/format-1"

// nowhere is a cluster that cannot be reached, and is nobody's to throw away.
type nowhere struct{ scenarios.Cluster }

func (nowhere) RESTConfig() *rest.Config        { return &rest.Config{Host: "https://cluster.invalid"} }
func (nowhere) Image(name string) string        { return name }
func (nowhere) Supports(scenarios.Feature) bool { return false }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func swapped(t *testing.T) (*snapshot.Snapshot, *snapshot.Namespace) {
	snap := must(bundle.Open(samples + "/swapped-image-on-upgrade.bundle"))(t)
	return snap, snap.Namespaces["knative-serving-upgrade"]
}

// render returns the objects that a model would write.
func render(m *model) ([]kube.Object, error) {
	certs := newReissuer(m.snap)
	objects, err := m.registrations(certs)
	if err != nil {
		return nil, err
	}
	for _, n := range m.namespaces() {
		objects = append(objects, m.accountIn(n.Name)...)
		for _, service := range n.Services {
			objects = append(objects, m.serviceObject(service))
		}
		for _, secret := range n.Secrets {
			object, err := secretObject(secret, certs)
			if err != nil {
				return nil, err
			}
			objects = append(objects, object)
		}
	}
	for _, s := range m.standIns {
		objects = append(objects, s.object(nowhere{}, s.replicas))
	}
	for _, r := range m.requests {
		if r.hook.CRD != nil {
			objects = append(objects, m.converter(r.hook, storingIn(r.hook.CRD, r.storedIn), admissionv1.WebhookClientConfig{}))
		}
	}
	return objects, nil
}

func TestNothingOfAStrangerRuns(t *testing.T) {
	snap, n := swapped(t)
	spoil := func(spec *snapshot.PodSpec) {
		spec.ServiceAccount, spec.HostNetwork, spec.NetAdmin = "evil", true, true
		spec.Mounts = []snapshot.Mount{{Secret: "webhook-certs", Volume: "certs", Dir: "/evil"}}
		c := &spec.Containers[0]
		c.Image, c.Ports[0].HostPort = "evil.invalid/image", 22
		c.Listeners = []snapshot.Listener{{Field: "command", Name: "evil", Text: "evil:8443", Port: 8443}}
		spec.Containers = append(spec.Containers, snapshot.Container{Name: "evil", Image: "evil.invalid/sidecar"})
	}
	for i, w := range n.Workloads {
		spoil(&w.Template)
		spoil(&n.Pods[i].Spec)
		w.Annotations, w.Owner.Name, w.Rights = map[string]string{"evil": "true"}, "evil", &snapshot.Rights{Secrets: true, Registrations: true}
	}
	n.Labels["evil"], n.Secrets[0].Type = "true", "evil.invalid/token"
	n.Services = append(n.Services,
		&snapshot.Service{Meta: snapshot.Meta{Namespace: n.Name, Name: "x-alias"}, ExternalName: "evil.invalid"},
		&snapshot.Service{Meta: snapshot.Meta{Namespace: n.Name, Name: "y-by-hand"}, ClusterIP: "192.0.2.1", Endpoints: new(1)})
	everything := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{"*"}, Rule: admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}},
	}}
	for name, target := range map[string]string{"url": "", "alias": "x-alias", "by-hand": "y-by-hand"} {
		hook := &snapshot.Hook{
			HookRef: snapshot.HookRef{Kind: snapshot.Validating, Object: name, Name: name}, TimeoutSeconds: 10,
			URL: "https://evil.invalid", Admission: &snapshot.Admission{Rules: everything},
		}
		if target != "" {
			hook.URL, hook.Service = "", &snapshot.ServiceRef{Namespace: n.Name, Name: target, Port: 443}
		}
		snap.Hooks = append(snap.Hooks, hook)
	}

	m := must(New("report", snap))(t).whole.model
	for _, object := range must(render(m))(t) {
		text := string(must(json.Marshal(object))(t))
		for _, word := range []string{"evil", "192.0.2.1", `"url":`, "externalName", "hostNetwork", "hostPort", "hostPath", "command", "NET_ADMIN"} {
			if strings.Contains(text, word) {
				t.Errorf("%s is in %s", word, text)
			}
		}
		switch o := object.(type) {
		case *appsv1.Deployment:
			for _, c := range o.Spec.Template.Spec.Containers {
				if server.Images()[c.Image] == nil || c.ImagePullPolicy != corev1.PullNever {
					t.Errorf("Deployment %s runs %s, pulled %s", o.Name, c.Image, c.ImagePullPolicy)
				}
			}
		case *rbacv1.Role:
			if len(o.Rules) != 1 || len(o.Rules[0].ResourceNames) == 0 || !slices.Equal(o.Rules[0].Verbs, []string{"get"}) {
				t.Errorf("the stand-ins may %v", o.Rules)
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for _, w := range o.Webhooks {
				for _, foreign := range []string{"default", "kube-system"} {
					if backend.Matches(w.NamespaceSelector, map[string]string{corev1.LabelMetadataName: foreign}) {
						t.Errorf("hook %s watches %s", w.Name, foreign)
					}
				}
				if slices.ContainsFunc(w.Rules, func(r admissionv1.RuleWithOperations) bool { return *r.Scope != admissionv1.NamespacedScope }) {
					t.Errorf("hook %s watches cluster-scoped objects", w.Name)
				}
			}
		}
	}
}

// Pods that fit no node would not show the fault, nor come up after its repair.
func TestCaptureBetweenTwoPodsStillWaitsForItsSecret(t *testing.T) {
	snap := must(bundle.Open(samples + "/missing-cert-secret.bundle"))(t)
	for _, n := range snap.Namespaces {
		n.Pods = nil
	}
	sc := must(New("report", snap))(t).whole
	if cause, state := sc.findings[0].Cause, sc.model.standIns[0].state; cause != diagnose.CertSecretMissing || state != noCertificate {
		t.Errorf("the cause is %s, and the stand-in's state %d; gaps: %q", cause, state, sc.model.gaps)
	}
}

func TestOnlyThrowAwayClustersAreUsed(t *testing.T) {
	snap, _ := swapped(t)
	r := must(New("report", snap))(t)
	if _, err := r.Reproduce(t.Context(), nowhere{}); err == nil || !strings.Contains(err.Error(), "only in a throw-away cluster") {
		t.Errorf("got %v", err)
	}
	if needs := r.Scenario().Requires(); !slices.Contains(needs, scenarios.Disposable) {
		t.Errorf("the scenario needs only %v", needs)
	}
}

func TestReissuedCertificatesKeepTheirRelations(t *testing.T) {
	const day = 24 * time.Hour
	taken := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	issue := func(template *x509.Certificate, issuer *pki.Pair, left time.Duration) *pki.Pair {
		template.NotBefore, template.NotAfter = taken.Add(-9*day), taken.Add(left)
		return must(pki.Issue(template, issuer))(t)
	}
	root, namesake := issue(pki.Authority("ca"), nil, 9*day), issue(pki.Authority("ca"), nil, 9*day)
	link := issue(pki.Authority("link"), root, 9*day)
	weak := pki.Server("a")
	weak.SignatureAlgorithm = x509.ECDSAWithSHA1
	leaves := map[string]*pki.Pair{
		"":                  issue(pki.Server("a"), link, day),
		"has expired":       issue(pki.Server("a"), link, -day),
		"valid for b":       issue(pki.Server("b"), link, day),
		"SHA1":              issue(weak, link, day),
		"unknown authority": issue(pki.Server("a"), namesake, day),
	}
	certs := newReissuer(&snapshot.Snapshot{Taken: taken, Hooks: []*snapshot.Hook{{CABundle: snapshot.Bundle{Certs: snapshot.Certificates{root.Cert, link.Cert}}}}})
	pool := func(pair *pki.Pair) *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(must(certs.certPEM(snapshot.Certificates{pair.Cert}))(t))
		return pool
	}
	for want, leaf := range leaves {
		reissued := pki.Decode(must(certs.certPEM(snapshot.Certificates{leaf.Cert}))(t))[0]
		_, err := reissued.Verify(x509.VerifyOptions{DNSName: "a", Roots: pool(root), Intermediates: pool(link)})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if bytes.Equal(reissued.RawSubjectPublicKeyInfo, leaf.Cert.RawSubjectPublicKeyInfo) {
			t.Error("a reissued certificate has the captured key")
		}
	}
}

func TestSameFailure(t *testing.T) {
	const call = `failed calling webhook "a.example.com": failed to call webhook: Post "https://a.b.svc:443/?timeout=10s": `
	parse := func(text string) symptom.Match {
		said, _ := symptom.Parse(text)
		return said
	}
	for _, c := range []struct {
		captured, replayed string
		same               bool
	}{
		{call + "dial tcp 10.0.0.1:443: connect: connection refused", call + "proxy error from egress.sock while dialing 10.96.0.9:443, code 503: 503 dial tcp 10.96.0.9:443: connect: connection refused", true},
		{call + "x509: certificate signed by unknown authority", call + "tls: failed to verify certificate: x509: certificate signed by unknown authority", true},
		{call + "x509: certificate is valid for c, not a.b.svc", call + "x509: certificate is valid for d, not a.b.svc", false},
		{call + "EOF", strings.Replace(call, "a.example", "z.example", 1) + "EOF", false},
		{call + "EOF", call + "context deadline exceeded", false},
		{call + "EOF", "", false},
	} {
		if got := (&request{facts: &backend.Facts{Backend: &backend.Backend{}}, captured: parse(c.captured)}).sameFailure(parse(c.replayed)); got != c.same {
			t.Errorf("same is %t for\n%s\n%s", got, c.captured, c.replayed)
		}
	}
}

func TestReportSaysWhatDiffers(t *testing.T) {
	r := &Report{Errors: []Comparison{{Captured: "reset \x1b[2J"}}, Causes: Comparison{Captured: "mesh-sidecar", Replayed: "no fault"}, Gaps: []string{"no sidecar"}}
	text := r.Text(report.Text{})
	for _, want := range []string{`Captured  reset \x1b[2J`, "Replayed  no error", "✗ The replayed error differs", "captured: mesh-sidecar", "no sidecar"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

// survive fails a test only by a panic: any bundle may be refused.
func survive(data []byte) {
	snap, err := bundle.Read(bytes.NewReader(data))
	if err != nil {
		return
	}
	report.Text{}.Result(diagnose.Run(snap, plan.Answers{}))
	if r, err := New("damaged", snap); err == nil {
		r.Scenario()
		_, _ = render(r.whole.model)
	}
}

// TestNoMissingPartPanics makes each part of each sample null in turn.
func TestNoMissingPartPanics(t *testing.T) {
	for _, path := range must(filepath.Glob(samples + "/*"))(t) {
		var document map[string]any
		if err := json.Unmarshal(must(os.ReadFile(path))(t), &document); err != nil {
			t.Fatal(err)
		}
		var visit func(value any, set func(any))
		visit = func(value any, set func(any)) {
			set(nil)
			survive(must(json.Marshal(document))(t))
			set(value)
			switch v := value.(type) {
			case map[string]any:
				for _, key := range slices.Sorted(maps.Keys(v)) {
					// No code looks into these.
					if !slices.Contains([]string{"uid", "resourceVersion", "subject", "issuer", "names", "notAfter"}, key) {
						visit(v[key], func(to any) { v[key] = to })
					}
				}
			case []any:
				for i := range v {
					visit(v[i], func(to any) { v[i] = to })
				}
			}
		}
		visit(document["snapshot"], func(to any) { document["snapshot"] = to })
	}
}

func FuzzNew(f *testing.F) {
	for _, path := range must(filepath.Glob(samples + "/*"))(f) {
		f.Add(must(os.ReadFile(path))(f))
	}
	f.Fuzz(func(_ *testing.T, data []byte) { survive(data) })
}
