package manifest_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/pki"
)

func diagnoseText(ctx context.Context, text string, options manifest.Options) (*diagnose.Result, error) {
	return core.DiagnoseFiles(ctx, []manifest.File{{Name: "in.yaml", Data: []byte(text)}}, options)
}

// verdict lists the causes, each warning's with a question mark.
func verdict(result *diagnose.Result) string {
	var causes []string
	for _, finding := range result.Findings {
		causes = append(causes, string(finding.Cause)+map[diagnose.Severity]string{diagnose.Warning: "?"}[finding.Severity])
	}
	return strings.Join(causes, " ")
}

type release struct{ name, text, want string }

func releases(tb testing.TB) []release {
	ca, stranger := issue(tb, pki.Authority("shop"), nil), issue(tb, pki.Authority("shop"), nil)
	good := issue(tb, pki.Server("gate.shop.svc"), ca)
	shipping := func(template *x509.Certificate, issuer, root *pki.Pair) string {
		leaf := issue(tb, template, issuer)
		return trusting(root) + secretOf(leaf, leaf)
	}
	nameless, client := pki.Server("gate.shop.svc"), pki.Server("gate.shop.svc")
	nameless.DNSNames, client.ExtKeyUsage = nil, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	oldCA := issue(tb, expired(pki.Authority("old")), nil)

	manages := allow("till", secretsRule, hooksRule)
	optional := func(text string) string { return edit(text, "gate-tls}}]", "gate-tls, optional: true}}]") }
	unmounted := func(text string) string { return edit(text, "[{name: cert, mountPath: /serving-certs}]", "[]") }
	apiService := "---\n{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, " +
		"spec: {group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: shop, name: gate}}}\n"
	byURL := edit(configuration, "service: {namespace: shop, name: gate}", "url: 'https://hooks.example.com/'")
	underCA := edit(managed, "selfSigned: {}", "ca: {secretName: root}")

	return []release{
		// Who provides the certificate.
		{"cert-manager", managed + injected(crd), ""},
		{"a Job", minted, ""},
		{"the program, into a mounted Secret", bare + emptySecret + manages, ""},
		{"the program, with no mount", unmounted(bare) + manages, ""},
		{"the program, with an optional mount", optional(bare) + manages, ""},
		{"another Deployment", bare + sibling + allow("clerk", secretsRule, hooksRule), ""},
		{"an add-on with its parent's rights", unmounted(deployment) + gate + configuration + edit(emptySecret, "{tls.crt: '', tls.key: ''}", "{}"), ""},
		{"the manifests", trusting(ca) + secretOf(good, good), ""},
		{"a custom resource", trusting(ca) + "---\n{apiVersion: example.com/v1, kind: VaultedSecret, metadata: {name: v}, spec: {target: {name: gate-tls}}}", ""},
		{"a keystore", trusting(ca) + edit(emptySecret, "tls.crt: '', tls.key: ''", "server.p12: aGk="), ""},
		{"a public CA", byURL, ""},
		{"nobody, where nothing is verified", unmounted(deployment) + gate + apiService, ""},
		{"perhaps a program that may do anything", bare + emptySecret + allow("till", anyRule), "cert-secret-invalid?"},
		{"perhaps a person", trusting(ca), "cert-secret-missing?"},
		{"nobody", bare, "cert-secret-missing"},
		{"nobody, with an optional mount", optional(deployment) + gate + crd + allow("till", secretsRule), "cert-secret-missing"},
		{"only OpenShift", openShift, "cert-secret-missing"},
		{"only OpenShift, whatever the program may do", openShift + manages, "cert-secret-missing"},
		{"a program that cannot start without it", bare + manages, "cert-secret-missing"},
		{"a program of another namespace", bare + edit(sibling+allow("clerk", secretsRule, hooksRule), "{name: clerk}", "{name: clerk, namespace: yard}", "namespace: shop", "namespace: yard"), "cert-secret-missing"},
		{"a Job with no right to", bare + job + allow("mint", hooksRule), "cert-secret-missing"},
		{"a Job that runs on uninstall", edit(minted, "pre-install", "pre-delete"), "cert-secret-missing"},
		{"a Job, into another Secret", edit(minted, "name=gate-tls", "name=gate-cert"), "cert-secret-missing"},
		{"a Certificate, into another Secret", edit(managed, "gate-tls }", "gate-cert}"), "cert-secret-missing"},
		{"a Certificate that is not mounted", unmounted(managed), "cert-secret-missing"},
		{"a shipped Secret that is not mounted", unmounted(trusting(ca)) + secretOf(good, good), "cert-secret-missing"},
		{"one that the program may read", unmounted(trusting(ca)) + secretOf(good, good) + allow("till", edit(secretsRule, "create, update", "get")), "cert-secret-missing?"},
		{"one that has no volume, and may be read", edit(unmounted(trusting(ca)), "secret: {secretName: gate-tls}", "emptyDir: {}") + secretOf(good, good) +
			allow("till", edit(secretsRule, "create, update", "get")), ""},
		{"one that is in its variables", edit(unmounted(trusting(ca)), "args: [--leader-elect]", "envFrom: [{secretRef: {name: gate-tls}}]") + secretOf(good, good), ""},
		{"a Certificate with no Issuer", edit(managed, "{name: own}", "{name: theirs}"), "cert-secret-missing?"},

		// What is in it.
		{"empty values", bare + emptySecret, "cert-secret-invalid"},
		{"empty values that cert-manager replaces", managed + emptySecret, ""},
		{"another's key", trusting(ca) + secretOf(good, ca), "cert-secret-invalid"},
		{"a key that is not issued", edit(managed, "gate-tls}}]", "gate-tls, items: [{key: cert.pem, path: cert.pem}]}}]"), "cert-secret-invalid"},
		{"no SAN", shipping(nameless, ca, ca), "cert-no-san"},
		{"another namespace's", shipping(pki.Server("gate.yard.svc"), ca, ca), "cert-name-mismatch"},
		{"expired", shipping(expired(pki.Server("gate.shop.svc")), ca, ca), "cert-expired"},
		{"a client's", shipping(client, ca, ca), "cert-unusable"},
		{"an expired CA's", shipping(pki.Server("gate.shop.svc"), oldCA, oldCA), "ca-expired"},
		{"dnsNames of another namespace", edit(managed, "gate.shop.svc", "gate.yard.svc"), "cert-name-mismatch"},
		{"wildcard dnsNames", edit(managed, "gate.shop.svc", "'*.shop.svc'"), ""},
		{"a Job's hosts", edit(minted, "$(POD_NAMESPACE)", "yard"), "cert-name-mismatch"},
		{"a second certificate in the pod", edit(minted, "volumeMounts: [", "volumeMounts: [{name: a, mountPath: /serving-a}, ",
			"volumes: [", "volumes: [{name: a, secret: {secretName: admin-tls}}, "), ""},

		// Who provides the caBundle.
		{"no injection", bare + issued, "cabundle-missing"},
		{"no injection into the CRD", managed + crd, "cabundle-missing"},
		{"no injection into a CRD of one version", managed + edit(crd, ", {name: v2}", ""), "cabundle-missing?"},
		{"conversion on, and no certificate", unmounted(deployment) + gate + crd + allow("till", basketsRule), "cabundle-missing"},
		{"rights to another configuration", bare + job + allow("mint", secretsRule, edit(hooksRule, "verbs", "resourceNames: [other], verbs")), "cabundle-missing"},
		{"a placeholder", edit(bare, `caBundle: ""`, "caBundle: Cg==") + secretOf(good, good), "cabundle-invalid"},
		{"a placeholder that is replaced", edit(managed, `caBundle: ""`, "caBundle: Cg=="), ""},
		{"another CA", shipping(pki.Server("gate.shop.svc"), ca, stranger), "cabundle-stale"},
		{"a CA that cert-manager will not use", trusting(ca) + issued, "cabundle-stale"},
		{"injection from another namespace", edit(managed, "shop/serving", "yard/serving"), "ca-injection-broken"},
		{"injection with no namespace", edit(managed, "shop/serving", "serving"), "ca-injection-broken"},
		{"injection from another self-signed", edit(managed, "shop/serving", "shop/metrics") + edit(issued, "serving", "metrics", "gate", "stats"), "ca-injection-broken"},
		{"injection from the same CA", edit(underCA, "shop/serving", "shop/root") + "---\n{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: root}}", ""},
		{"injection from a CA kept apart", edit(underCA, "shop/serving", "pki/root"), "ca-injection-broken?"},

		// The way there.
		{"a hard-coded namespace", managed + edit(injected(crd), "namespace: shop", "namespace: yard"), "wrong-service-ref"},
		{"a name without its prefix", edit(managed, "{name: gate, ann", "{name: shop-gate, ann"), "wrong-service-ref"},
		{"a name that the program may correct", edit(bare, "{name: gate, ann", "{name: shop-gate, ann") + emptySecret + manages, "wrong-service-ref?"},
		{"conversion on, and no Service", deployment + edit(crd, "namespace: shop", "namespace: yard") + allow("till", basketsRule), "orphaned-registration"},
		{"CRDs alone", crd, "orphaned-registration?"},
		{"a port that the Service lacks", edit(managed, "port: 443", "port: 8443"), "service-port-mismatch"},
		{"a selector that drifted", edit(managed, "selector: {app: till}", "selector: {app: til}"), "selector-matches-nothing"},
		{"a Deployment in another namespace", edit(managed, "{name: till}\nspec", "{name: till, namespace: yard}\nspec"), "selector-matches-nothing"},
		{"pods that label themselves", edit(managed, "selector: {app: till}", "selector: {leader: me}") + allow("till", edit(secretsRule, "secrets", "pods")), "selector-matches-nothing?"},
		{"a selector for one pod of a StatefulSet", edit(managed, "Deployment", "StatefulSet", "selector: {", "selector: {statefulset.kubernetes.io/pod-name: till-0, "), ""},
		{"a custom kind of workload", edit(managed, "apps/v1\nkind: Deployment", "example.com/v1\nkind: Canary"), ""},
		{"a selector for the sibling", edit(managed, "selector: {app: till}", "selector: {app: clerk}") + sibling, "selector-matches-foreign-pods"},
		{"a selector that is too wide", managed + edit(sibling, "app: clerk", "app: till"), "selector-matches-foreign-pods"},
		{"a wide selector and a named port", edit(managed, "targetPort: 9443", "targetPort: webhook") + edit(sibling, "app: clerk", "app: till", "name: webhook", "name: web"), ""},
		{"a port name that nothing declares", edit(managed, "targetPort: 9443", "targetPort: https"), "target-port-mismatch"},
		{"no targetPort", edit(managed, ", targetPort: 9443", ""), "target-port-mismatch"},
		{"the health port", edit(managed, "targetPort: 9443", "targetPort: 8081"), "target-port-mismatch"},
		{"a flag for another port", edit(managed, "--leader-elect", "--port=9444"), "target-port-mismatch"},
		{"a flag for the Service's port", edit(managed, "--leader-elect", "--webhook-service-port=443"), ""},
		{"a port that is not declared", edit(managed, "{name: webhook, containerPort: 9443}, ", ""), ""},
		{"a containerPort that may be stale", edit(managed, "containerPort: 9443", "containerPort: 443"), "target-port-mismatch?"},
		{"the kubelet's port", edit(managed, "9443", "10250"), ""},
		{"the kubelet's port on the node", edit(managed, "9443", "10250", "hostNetwork: false", "hostNetwork: yes"), "kubelet-port-clash"},
		{"no replica", edit(managed, "replicas: 1", "replicas: 0"), "backend-down"},
		{"a hook on its own pods", edit(managed, "[example.com]", "['']", "[baskets]", "[pods]"), "self-deadlock?"},
	}
}

func TestReleases(t *testing.T) {
	for _, release := range releases(t) {
		t.Run(release.name, func(t *testing.T) { checkRelease(t, release) })
	}
}

func TestOptions(t *testing.T) {
	hardCoded := managed + edit(injected(crd), "namespace: shop", "namespace: yard")
	for _, test := range []struct {
		release
		options manifest.Options
	}{
		{release{"OpenShift", openShift, ""}, manifest.Options{OpenShift: true}},
		{release{"OpenShift, and no injection", edit(openShift, `"true"`, `"false"`), "cabundle-missing"}, manifest.Options{OpenShift: true}},
		{release{"OpenShift, and no request", bare, "cert-secret-missing"}, manifest.Options{OpenShift: true}},
		{release{"the namespace that the hooks name", managed, ""}, manifest.Options{}},
		{release{"another namespace", managed, "wrong-service-ref"}, manifest.Options{Namespace: "yard"}},
		{release{"the CRD alone", hardCoded, "wrong-service-ref"}, manifest.Options{Hooks: []string{"crd/baskets.shop.example.com"}}},
		{release{"a webhook alone", bare, "cert-secret-missing"}, manifest.Options{Hooks: []string{"baskets.example.com"}}},
		{release{"the configuration alone", hardCoded, ""}, manifest.Options{Hooks: []string{"shop-rules"}}},
	} {
		result, err := diagnoseText(t.Context(), test.text, test.options)
		if err != nil || verdict(result) != test.want {
			t.Errorf("%s: got %+v, %v; want %q", test.name, result, err, test.want)
		}
	}
}

// TestPublishedReleases reads other projects' manifests, which are not ours to
// commit, from the directory $TENTERHOOK_MANIFESTS. The expected results are
// model-labelled.
func TestPublishedReleases(t *testing.T) {
	dir := os.Getenv("TENTERHOOK_MANIFESTS")
	if dir == "" {
		t.Skip("TENTERHOOK_MANIFESTS is not set")
	}
	for _, test := range []struct {
		file      string
		openShift bool
		want      string
	}{
		{file: "knative-serving"}, {file: "knative-net-istio"}, {file: "cert-manager"}, {file: "ingress-nginx"},
		{file: "metallb"}, {file: "keda"}, {file: "ssp-operator", openShift: true},
		{file: "ssp-operator", want: "cert-secret-missing"},
		{file: "admission-webhook-server", want: "cert-secret-invalid"},
	} {
		files, err := manifest.Load(t.Context(), []string{filepath.Join(dir, test.file+".yaml")}, nil)
		if err != nil {
			t.Fatal(err)
		}
		result, err := core.DiagnoseFiles(t.Context(), files, manifest.Options{OpenShift: test.openShift})
		if err != nil || result.Hooks == 0 || verdict(result) != test.want {
			t.Errorf("%s: got %+v, %v; want %q", test.file, result, err, test.want)
		}
	}
}

func FuzzDiagnoseFiles(f *testing.F) {
	for _, release := range releases(f) {
		f.Add(release.text)
	}
	for _, answer := range answers() {
		f.Add(answer.text)
	}
	for _, file := range broken {
		if len(file.text) < 1000 {
			f.Add(file.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := diagnoseText(t.Context(), text, manifest.Options{})
		if err == nil && slices.ContainsFunc(result.Findings, func(f diagnose.Finding) bool { return f.Source == nil || f.Source.Line < 1 }) {
			t.Errorf("a finding has no place: %+v", result.Findings)
		}
	})
}

// BenchmarkDiagnoseFiles has releases that are mostly schemas, as real ones are,
// and releases that are nothing but backends.
func BenchmarkDiagnoseFiles(b *testing.B) {
	var schema strings.Builder
	schema.WriteString("versions:\n  - name: v1\n  - name: v2\n    schema:\n      openAPIV3Schema:\n        properties:\n")
	for i := range 1000 {
		fmt.Fprintf(&schema, "          field%d:\n            type: string\n            description: |-\n              %s\n", i, strings.Repeat("some words ", 10))
	}
	own := []string{"till", "gate", "serving", "baskets"}
	for _, shape := range []struct {
		name, text string
		renamed    []string
	}{
		{"schemas", managed + edit(injected(crd), "versions: [{name: v1}, {name: v2}]\n", schema.String()), own},
		{"namespaces", edit(managed, "metadata: {name", "metadata: {namespace: shop, name"), []string{"shop"}},
		{"one-namespace", edit(managed, "shop-rules", "gate-rules"), own},
	} {
		for _, megabytes := range []int{2, 20} {
			b.Run(fmt.Sprintf("%s/%dMB", shape.name, megabytes), func(b *testing.B) {
				var text strings.Builder
				for i := 0; text.Len() < megabytes<<20; i++ {
					one := shape.text
					for _, name := range shape.renamed {
						one = edit(one, name, fmt.Sprint(name, i))
					}
					text.WriteString(one)
				}
				b.SetBytes(int64(text.Len()))
				for b.Loop() {
					if result, err := diagnoseText(b.Context(), text.String(), manifest.Options{}); err != nil || len(result.Findings) > 0 {
						b.Fatal(err, result)
					}
				}
			})
		}
	}
}
