package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/manifest"
)

// answer is a release whose finding must also say something.
type answer struct {
	release
	says string
}

func policy(ingress string) string {
	return "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: fence}, spec: {podSelector: {}, ingress: [" + ingress + "]}}\n"
}

func answers() []answer {
	selfManaged := bare + edit(emptySecret, "{tls.crt: '', tls.key: ''}", "{}") + allow("till", secretsRule, hooksRule)
	second := func(service string) string {
		return edit(configuration, "shop-rules", "more-rules", "namespace: shop, name: gate", service)
	}
	fromSecret := edit(managed, "inject-ca-from: shop/serving", "inject-ca-from-secret: shop/gate-tls")
	stats := edit(issued, "serving", "stats", "gate", "stats", "name: own", "name: fresh")
	underCA := edit(managed, "selfSigned: {}", "ca: {secretName: stats-tls}", "shop/serving", "shop/stats")
	clerk := edit(sibling, "app: clerk", "app: clerk, tier: back") +
		edit(gate, "gate", "desk", "app: till", "app: clerk") + edit(issued, "serving", "desk", "gate-tls", "clerk-tls", "gate", "desk")
	onKind := func(group, resource string) string {
		return edit(managed, "[example.com]", group, "[baskets]", resource) + injected(crd)
	}
	clientOnly := edit(managed, "issuerRef", "usages: [client auth], issuerRef")
	patched := minted + edit(job, "{name: mint,", "{name: patch,", "args: [", "args: [--webhook-name=shop-rules, ")
	probed := func(probe string) string { return edit(managed, "- name: main", "- name: main\n        "+probe) }
	return []answer{
		{release{"a prerequisite's Service", managed + second("namespace: base, name: base-hook"), "orphaned-registration?"}, "another release may bring it"},
		{release{"a prerequisite's Service, beside a leftover", managed + second("namespace: base, name: base-hook") +
			edit(gate, "name: gate", "name: old-webhook", "app: till", "app: none"), "orphaned-registration?"}, ""},
		{release{"the API server's own Service", managed + second("namespace: default, name: kubernetes"), ""}, ""},
		{release{"a CRD that the program may correct", deployment + gate + emptySecret + edit(crd, "namespace: shop", "namespace: yard") + allow("till", anyRule),
			"wrong-service-ref?"}, "has the right to correct that"},
		{release{"a Service that alone has another name", edit(managed, "{name: gate, ann", "{name: shop-gate, ann"), "wrong-service-ref"}, "rename Service shop-gate to gate"},
		{release{"a hook that alone has another name", edit(managed, "name: gate}, caB", "name: shop-gate}, caB"), "wrong-service-ref"}, "set the service of shop-rules to name gate"},
		{release{"a Service with no workload", edit(managed, deployment, ""), "orphaned-registration?"}, ""},

		{release{"a neighbour with a certificate of its own", edit(selfManaged, "labels: {app: till}", "labels: {app: till, tier: back}", "selector: {app: till}", "selector: {tier: back}") + clerk,
			"selector-matches-foreign-pods"}, "to Deployment clerk, but Deployment till serves it"},
		{release{"a neighbour without the port", selfManaged + edit(sibling, "app: clerk", "app: till", "9443", "80"), "selector-matches-foreign-pods?"}, ""},
		{release{"a sidecar's port", edit(managed, ", targetPort: 9443", "", "--leader-elect", "--webhook-port=9443", "containers:\n", "containers:\n      - {name: proxy, args: ['--listen=:7000']}\n"),
			"target-port-mismatch"}, "--webhook-port is 9443"},
		{release{"a policy for the Service's port", managed + policy("{ports: [{port: 443}]}"), "network-policy?"}, "TCP port 9443"},
		{release{"a policy for the pod's port", managed + policy("{ports: [{port: webhook}]}"), ""}, ""},
		{release{"a policy for what may be the control plane", managed + policy("{from: [{ipBlock: {cidr: 192.0.2.0/28}}]}"), ""}, ""},
		{release{"a hook on its root CA", edit(managed, "[example.com]", "['']", "[baskets]", "[configmaps]"), "self-deadlock?"}, "leave namespace shop out"},
		{release{"a hook on its ReplicaSets", edit(managed, "[example.com]", "[apps]", "[baskets]", "[replicasets]"), "self-deadlock?"}, ""},

		{release{"a wildcard over another API group", bare + emptySecret + allow("till", edit(anyRule, "apiGroups: ['*']", "apiGroups: [example.com]")), "cert-secret-invalid"}, ""},
		{release{"an empty Secret, and a Certificate for another", injected(selfManaged) + edit(issued, "gate-tls }", "gate-cert}"), "cert-secret-missing?"},
			"set the secretName of Certificate serving to gate-tls"},
		{release{"a Certificate with no dnsNames", edit(managed, "dnsNames: [gate.shop.svc]", "commonName: gate.shop.svc"), "cert-no-san"}, "add gate.shop.svc to the dnsNames"},
		{release{"a sibling's Secret", edit(managed, "secretName: gate-tls}}", "secretName: clerk-tls}}") + clerk, "cert-secret-shared"}, "a Secret of its own"},
		{release{"a Secret that the injector may not read", fromSecret, "ca-injection-broken"}, "allow-direct-injection"},
		{release{"a Secret that it may", edit(fromSecret, "issuerRef", "secretTemplate: {annotations: {cert-manager.io/allow-direct-injection: 'true'}}, issuerRef"), ""}, ""},
		{release{"the CA of a root that signs it", underCA + stats, ""}, ""},
		{release{"the CA of a root that does not", edit(underCA, "secretName: stats-tls", "secretName: company") + stats, "ca-injection-broken"}, "inject-ca-from: shop/serving"},

		{release{"a resource that the group lacks", onKind("[example.com]", "[basket]"), "rules-match-nothing?"}, "has baskets"},
		{release{"a subresource of one that it has", onKind("[example.com]", "[baskets/status, '*/scale']"), ""}, ""},
		{release{"a group that is not installed", onKind("[example.com, other.example.com]", "[basket]"), ""}, ""},
		{release{"a built-in kind", onKind("[apps]", "[Deployment]"), "rules-match-nothing?"}, "has deployments"},
		{release{"a built-in resource of a later release", onKind("[apps]", "[swarms]"), ""}, ""},
		{release{"a Certificate kept apart", injected(bare), "cert-secret-missing?"}, "Certificate shop/serving, which may be kept apart"},
		{release{"a Certificate in the wrong namespace", edit(managed, "{name: serving}", "{name: serving, namespace: yard}"), "cert-secret-missing"}, ""},
		{release{"no replica, and an operator that may scale it", edit(managed, "replicas: 1", "replicas: 0") + sibling +
			allow("clerk", "{apiGroups: [apps], resources: [deployments], verbs: [patch]}"), "backend-down?"}, "the right to scale it"},
		{release{"a Service whose workload is left out", edit(managed, deployment, edit(sibling, "{name: clerk}", "{name: gate-controller}", "9443", "80")),
			"selector-matches-nothing"}, "add the workload"},
		{release{"a right to a configuration that was renamed", edit(selfManaged, "verbs: [patch]", "resourceNames: [old], verbs: [patch]"), "cert-secret-invalid"},
			"shop/till write ValidatingWebhookConfiguration shop-rules"},
		{release{"a binding for another namespace", edit(selfManaged, "name: till, namespace: shop", "name: till, namespace: yard"), "cert-secret-invalid"},
			"shop/till write Secret gate-tls and Validating"},
		{release{"a renamed Service that other hooks find", edit(managed, "{name: gate, ann", "{name: shop-gate, ann", "name: gate}, caB", "name: shop-gate}, caB") +
			injected(crd) + allow("till", basketsRule), "wrong-service-ref cert-name-mismatch"}, "to name shop-gate"},
		{release{"the core group by name", onKind("[core]", "[secrets]"), "rules-match-nothing?"}, "the core group is"},
		{release{"the core group both ways", onKind("['', core]", "[secrets]"), ""}, ""},
		{release{"a group with its version", onKind("[example.com/v1]", "[baskets]"), "rules-match-nothing?"}, "has no version"},
		{release{"a scope that the resource lacks", onKind("['']", "[secrets], scope: Cluster"), "rules-match-nothing?"}, "scope Cluster"},
		{release{"a scope that it has", onKind("['']", "[nodes/status, '*'], scope: Cluster"), ""}, ""},

		{release{"a Certificate for clients", clientOnly, "cert-unusable"}, "add server auth"},
		{release{"one for servers too", edit(clientOnly, "client auth", "client auth, server auth"), ""}, ""},
		{release{"one whose issuer may overrule that", edit(clientOnly, "selfSigned: {}", "vault: {}"), "cert-unusable?"}, ""},
		{release{"an Issuer taken for a ClusterIssuer", edit(managed, "{name: own}", "{name: own, kind: ClusterIssuer}"), "cert-secret-missing?"}, "an Issuer of that name"},
		{release{"a ClusterIssuer of the cluster", edit(managed, "{name: own}", "{name: theirs, kind: ClusterIssuer}"), ""}, ""},
		{release{"a Job that patches the configuration", patched, ""}, ""},
		{release{"a Job that patches another", edit(patched, "name=shop-rules", "name=rules"), "cabundle-missing"}, "patches rules instead"},
		{release{"a program that is told its Service", edit(selfManaged, "--leader-elect", "--service-name=gate"), ""}, ""},
		{release{"a program that is told another", edit(selfManaged, "--leader-elect", "--service-name=old"), "cert-name-mismatch?"}, "name Service old"},

		{release{"a port that is overridden", edit(managed, "--leader-elect", "--port=9443, --port=7443"), "target-port-mismatch"}, "--port is 7443"},
		{release{"a port that overrides", edit(managed, "--leader-elect", "--port=7443, --port=9443"), ""}, ""},
		{release{"a port from a variable", edit(probed("env: [{name: P, value: '7443'}]"), "--leader-elect", "--port=$(P)"), "target-port-mismatch"}, "--port is 7443"},
		{release{"a variable for another address", edit(probed("env: [{name: TILL_LISTEN, value: ':8080'}]"), "targetPort: 9443", "targetPort: 7443",
			"{name: webhook, containerPort: 9443}, ", ""), "target-port-mismatch?"}, "TILL_LISTEN is 8080"},
		{release{"a probe of a declared port", probed("readinessProbe: {tcpSocket: {port: health}}"), ""}, ""},
		{release{"a probe of no port", probed("readinessProbe: {tcpSocket: {port: ready}}"), "backend-down"}, "names port ready"},

		{release{"an OLM bundle", csv + edit(crd, "name: gate, namespace: shop", "name: webhook-service, namespace: system"), ""}, ""},
		{release{"an OLM hook of no deployment", edit(csv, "check.example.com, deploymentName: till", "check.example.com, deploymentName: tilt"), "registration-invalid"}, "deploymentName"},
		{release{"an OLM hook with no side effects stated", edit(csv, "sideEffects: NoneOnDryRun, ", ""), "registration-invalid"}, "sideEffects"},
		{release{"an OLM hook on the wrong port", edit(csv, "--webhook-port=9443", "--webhook-port=9444", "{containerPort: 9443}", "{containerPort: 9444}", "  apiservicedefinitions", "  x"),
			"target-port-mismatch"}, "9444"},
		{release{"an OLM hook on a port that is in no file", edit(csv, "targetPort: 9443", "targetPort: 7443", "  apiservicedefinitions", "  x"), "target-port-mismatch"}, "targetPort of the webhookdefinitions"},
		{release{"an OLM hook on everything", edit(csv, "sideEffects: None,", "sideEffects: None, rules: [{apiGroups: ['*'], apiVersions: [v1], operations: [CREATE], resources: [baskets]}],"), "registration-invalid"}, "all API groups"},
		{release{"an OLM converter for one namespace", edit(csv, "supported: false", "supported: true"), "registration-invalid"}, "AllNamespaces alone"},
		{release{"an OLM converter of another's CRD", edit(csv, "{name: baskets.shop", "{name: carts.shop"), "registration-invalid"}, "has and owns"},
	}
}

const csv = `---
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: shop.v2, namespace: placeholder}
spec:
  install:
    spec:
      clusterPermissions: [{serviceAccountName: till, rules: [` + secretsRule + `]}]
      deployments:
      - name: till
        spec:
          selector: {matchLabels: {app: till}}
          template:
            metadata: {labels: {app: till}}
            spec:
              serviceAccountName: till
              containers:
              - {name: main, args: [--webhook-port=9443], ports: [{containerPort: 9443}], volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]}
              volumes: [{name: cert, secret: {secretName: left-by-the-scaffold}}]
  installModes: [{type: AllNamespaces, supported: true}, {type: OwnNamespace, supported: false}]
  customresourcedefinitions: {owned: [{name: baskets.shop.example.com}]}
  webhookdefinitions:
  - {type: ValidatingAdmissionWebhook, generateName: check.example.com, deploymentName: till, targetPort: 9443, sideEffects: None, admissionReviewVersions: [v1]}
  - {type: MutatingAdmissionWebhook, generateName: fill.example.com, deploymentName: till, targetPort: 9443, sideEffects: NoneOnDryRun, admissionReviewVersions: [v1]}
  - {type: ConversionWebhook, deploymentName: till, targetPort: 9443, admissionReviewVersions: [v1], conversionCRDs: [baskets.shop.example.com]}
  apiservicedefinitions: {owned: [{group: stock.example.com, version: v1, deploymentName: till, containerPort: 9443}]}
`

func TestAnswers(t *testing.T) {
	for _, answer := range answers() {
		t.Run(answer.name, func(t *testing.T) {
			if said := checkRelease(t, answer.release); !strings.Contains(said, answer.says) {
				t.Errorf("the finding does not say %q: %s", answer.says, said)
			}
		})
	}
}

// checkRelease returns the result as JSON.
func checkRelease(t *testing.T, release release) string {
	t.Helper()
	result, err := diagnoseText(t.Context(), release.text, manifest.Options{Namespace: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	said, err := json.Marshal(result)
	if got := verdict(result); err != nil || got != release.want {
		t.Fatalf("got %q, want %q: %s", got, release.want, said)
	}
	for _, f := range result.Findings {
		if f.Source == nil || f.Plan.Next == "" || f.Plan.Summary != "" || len(f.Plan.Changes)+len(f.Plan.Needs) > 0 || len(f.Evidence) == 0 {
			t.Errorf("the finding does not say why, where and what to edit: %s", said)
		}
	}
	for _, word := range []string{"tenterhook fix", "PRIVATE KEY", "%!"} {
		if strings.Contains(string(said), word) {
			t.Errorf("the result has %q: %s", word, said)
		}
	}
	return string(said)
}

func TestEveryHookOfAnOLMBundleIsRead(t *testing.T) {
	snap := mustParse(t, csv+crd, manifest.Options{Namespace: "yard"})
	var got []string
	for _, hook := range snap.Hooks {
		got = append(got, fmt.Sprint(hook.Name, " ", hook.Service, ":", hook.Service.Port))
	}
	const want = "v1.stock.example.com yard/till-service:9443, baskets.shop.example.com yard/till-service:443, " +
		"fill.example.com yard/till-service:443, check.example.com yard/till-service:443"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	if rights := snap.Namespace("yard").Workloads[0].Rights; fmt.Sprint(rights) != "&{true false}" {
		t.Errorf("the Deployment has the rights %v, want those of its clusterPermissions", rights)
	}
}

func TestWhatTheAPIServerWouldRefuse(t *testing.T) {
	const api = "---\n{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a.example.com}, spec: {group: a.example.com, version: v1, " +
		"groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: shop, name: gate}}}\n"
	const effects, service = "sideEffects: None", "service: {namespace: shop, name: gate}, c"
	with := func(field string) string { return edit(managed, effects, effects+"\n  "+field) }
	for says, text := range map[string]string{
		"admissionReviewVersions":   edit(managed, "admissionReviewVersions: [v1]", "admissionReviewVersions: [v2]"),
		"sideEffects":               edit(managed, effects, "sideEffects: Some"),
		"three or more parts":       edit(managed, "baskets.example.com", "baskets"),
		"must differ":               edit(managed, "webhooks:\n", "webhooks:\n"+strings.SplitAfter(configuration, "webhooks:\n")[1]),
		"failurePolicy":             with("failurePolicy: fail"),
		"matchPolicy":               with("matchPolicy: Any"),
		"timeoutSeconds":            with("timeoutSeconds: 60"),
		"objectSelector":            with("objectSelector: {matchExpressions: [{key: a, operator: In}]}"),
		"match condition":           with("matchConditions: [{name: not mine, expression: 'true'}]"),
		"operation must be":         edit(managed, "[CREATE]", "[PATCH]"),
		"list its apiVersions":      edit(managed, "apiVersions: [v1]", "apiVersions: [v1, '*']"),
		"name its resources":        edit(managed, "[baskets]", "[]"),
		"scope":                     edit(managed, "[baskets]", "[baskets], scope: Namespace"),
		"either a url or a service": edit(managed, service, "url: 'https://a.example.com', "+service),
		"url must begin":            edit(managed, service, "url: 'http://a.example.com', c"),
		"a name and a namespace":    edit(managed, "namespace: shop, name: gate}, c", "name: gate}, c"),
		"service.port":              edit(managed, "name: gate}, c", "name: gate, port: 70000}, c"),
		"service.path":              edit(managed, "name: gate}, c", "name: gate, path: check}, c"),
		"conversionReviewVersions":  managed + edit(injected(crd), "conversionReviewVersions: [v1], ", "", ", {name: v2}", ""),
		"clientConfig must have":    managed + edit(crd, "webhook:", "webhok:"),
		"VERSION.GROUP":             managed + edit(api, "v1.a.", "v2.a."),
		"versionPriority":           managed + edit(api, "versionPriority: 1, ", ""),
		"caBundle must be empty":    managed + edit(api, "insecure", "caBundle: Cg==, insecure"),
	} {
		if said := checkRelease(t, release{text: text, want: "registration-invalid"}); !strings.Contains(said, says) {
			t.Errorf("the finding does not say %q: %s", says, said)
		}
	}
}

func TestWhatIsNotReadIsUnchecked(t *testing.T) {
	for text, unread := range map[string]bool{
		"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: cart}}":                           true,
		"{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: cart}}":                                true,
		"{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: cart}}":                                     true,
		"{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: cart}}":                      true,
		"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, resources: ['https://a.example/in.yaml']}": true,
		"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, resources: [in.yaml, ../base]}":            true,
		"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, resources: [in.yaml]}":                     false,
		"{apiVersion: messaging.example.com/v1, kind: Subscription, metadata: {name: cart}}":                           false,
	} {
		result, err := diagnoseText(t.Context(), managed+"---\n"+text, manifest.Options{Namespace: "shop"})
		if err != nil || result.Incomplete() != unread || result.Hooks != 1 {
			t.Errorf("%s: got %+v, %v; want it unchecked: %t", text, result, err, unread)
		}
	}
}
