package manifest_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/core/pki"
)

// This file holds the parts from which the tests put releases together.

const (
	deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: till}}
    spec:
      serviceAccountName: till
      hostNetwork: false
      containers:
      - name: main
        args: [--leader-elect]
        ports: [{name: webhook, containerPort: 9443}, {name: health, containerPort: 8081}]
        volumeMounts: [{name: cert, mountPath: /serving-certs}]
      volumes: [{name: cert, secret: {secretName: gate-tls}}]
`
	gate = `---
apiVersion: v1
kind: Service
metadata: {name: gate, annotations: {service: x}}
spec:
  selector: {app: till}
  ports: [{port: 443, targetPort: 9443}]
`
	configuration = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: shop-rules, annotations: {hook: x}}
webhooks:
- name: baskets.example.com
  clientConfig: {service: {namespace: shop, name: gate}, caBundle: ""}
  sideEffects: None
  admissionReviewVersions: [v1]
  rules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [baskets]}]
`
	bare = deployment + gate + configuration + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: till}}\n"

	crd = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baskets.shop.example.com, annotations: {hook: x}}
spec:
  group: example.com
  names: {kind: Basket, plural: baskets}
  versions: [{name: v1}, {name: v2}]
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: gate, namespace: shop}}}}
`
	issued = `---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving}
spec: {dnsNames: [gate.shop.svc], issuerRef: {name: own}, secretName: gate-tls }
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own, labels: {}}, spec: {selfSigned: {}}}
`
	emptySecret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: gate-tls}, data: {tls.crt: '', tls.key: ''}}\n"
	job         = `---
apiVersion: batch/v1
kind: Job
metadata: {name: mint, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec:
      serviceAccountName: mint
      containers: [{name: c, args: [--secret-name=gate-tls, "--host=gate,gate.$(POD_NAMESPACE).svc"]}]
`
	secretsRule = "{apiGroups: [''], resources: [secrets], verbs: [create, update]}"
	hooksRule   = "{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [patch]}"
	basketsRule = "{apiGroups: [example.com], resources: [baskets], verbs: [get]}"
	anyRule     = "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}"
)

func allow(account string, rules ...string) string {
	return fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop-%s}, rules: [%s]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-%[1]s}
roleRef: {kind: ClusterRole, name: shop-%[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: shop}]
`, account, strings.Join(rules, ", "))
}

// edit replaces each of some texts with the one after it. It panics for one that
// is not there, which would leave a test testing nothing.
func edit(text string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			panic("no " + pairs[i] + " to replace")
		}
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return text
}

func injected(text string) string {
	return edit(text, "hook: x", "cert-manager.io/inject-ca-from: shop/serving")
}

var (
	managed   = injected(bare) + issued
	minted    = bare + job + allow("mint", secretsRule, hooksRule)
	openShift = edit(bare, "service: x", "service.beta.openshift.io/serving-cert-secret-name: gate-tls",
		"hook: x", `service.beta.openshift.io/inject-cabundle: "true"`)
	sibling = edit(deployment, "till", "clerk", "gate-tls", "clerk-tls")
)

func issue(tb testing.TB, template *x509.Certificate, issuer *pki.Pair) *pki.Pair {
	tb.Helper()
	pair, err := pki.Issue(template, issuer)
	if err != nil {
		tb.Fatal(err)
	}
	return pair
}

func expired(template *x509.Certificate) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Now().Add(-48*time.Hour), time.Now().Add(-24*time.Hour)
	return template
}

func trusting(ca *pki.Pair) string {
	return edit(bare, `caBundle: ""`, "caBundle: "+base64.StdEncoding.EncodeToString(ca.CertPEM))
}

func secretOf(cert, key *pki.Pair) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: gate-tls}\nstringData: {tls.crt: %q, tls.key: %q}\n", cert.CertPEM, key.KeyPEM)
}
