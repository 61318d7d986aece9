package diagnose_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

const injection = "metadata.annotations." + snapshot.InjectFromCertificate

func withCertManager(in *install) {
	in.after = func(s *snapshot.Snapshot) { s.Platform.CertManager = true }
}

func withCertificate(in *install, name, secret, host string) {
	withCertManager(in)
	in.extra = append(in.extra, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": map[string]any{"namespace": shop, "name": name},
		"spec": map[string]any{"secretName": secret, "dnsNames": []any{host}},
	}})
}

func injected(in *install, secret string) {
	withCertificate(in, "serving", secret, "gate.shop.svc")
	in.config.Annotations = map[string]string{snapshot.InjectFromCertificate: "shop/serving"}
}

func selfManaging(in *install) {
	in.after = func(s *snapshot.Snapshot) {
		s.Platform.CertManager = true
		s.Namespace(shop).Workloads[0].Rights = &snapshot.Rights{Secrets: true, Registrations: true}
		for _, hook := range s.Hooks {
			hook.Injector = "gate"
		}
	}
}

func withoutSecret(in *install) {
	in.secret = nil
	in.stall()
}

// spreadWrongCA leaves the right CA in the namespace, where it is a temptation.
func spreadWrongCA(in *install) {
	wrong := issue(pki.Authority("another CA"), nil)
	in.secret.Data["ca.crt"], in.hook().ClientConfig.CABundle = wrong.CertPEM, wrong.CertPEM
	in.extra = append(in.extra, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "ca"}, Data: map[string][]byte{"tls.crt": in.ca.CertPEM}})
}

// shareConfiguration adds the hook of a server outside the cluster.
func shareConfiguration(in *install) {
	other := *in.hook()
	other.Name, other.ClientConfig.Service, other.ClientConfig.URL = "other.example.com", nil, new("https://other.example.com")
	other.ClientConfig.CABundle = in.ca.CertPEM
	in.config.Webhooks = append(in.config.Webhooks, other)
}

func TestRepairsGoThroughTheOwner(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*install)
		writes []string
	}{
		"a program that keeps its certificate gets an empty Secret, even beside cert-manager": {
			func(in *install) { selfManaging(in); withoutSecret(in) },
			[]string{"create Secret shop/gate-id type", restart},
		},
		"a program that spreads the wrong CA starts over": {
			func(in *install) { selfManaging(in); spreadWrongCA(in) },
			[]string{"patch Secret shop/gate-id data.ca.crt data.tls.crt data.tls.key", restart},
		},
		"an injector that spreads the wrong CA gets a new Secret": {
			func(in *install) { injected(in, "gate-id"); spreadWrongCA(in) },
			[]string{"delete Secret shop/gate-id", restart},
		},
		"a Certificate that fills the wrong Secret is corrected": {
			func(in *install) { injected(in, "unused"); withoutSecret(in) },
			[]string{"patch Certificate shop/serving spec.secretName", restart},
		},
		"a Certificate for something else is left alone": {
			func(in *install) { withCertificate(in, "gate-id", "site", "example.com"); withoutSecret(in) },
			[]string{
				"create Issuer shop/gate-id-2-self-signed spec.selfSigned", "create Certificate shop/gate-id-2 spec",
				"patch ValidatingWebhookConfiguration gate " + injection, restart,
			},
		},
		"a caBundle that nothing keeps gets the injection": {
			func(in *install) {
				withCertificate(in, "serving", "gate-id", "gate.shop.svc")
				in.hook().ClientConfig.CABundle = nil
			},
			[]string{caBundle + " " + injection},
		},
		"no injection overwrites the caBundle of another backend": {
			func(in *install) {
				withCertificate(in, "serving", "gate-id", "gate.shop.svc")
				in.hook().ClientConfig.CABundle = nil
				shareConfiguration(in)
			},
			[]string{caBundle},
		},
		"nor is such a backend handed to cert-manager": {
			func(in *install) { withCertManager(in); withoutSecret(in); shareConfiguration(in) },
			[]string{caBundle, "create Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt type", restart},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstall("gate")
			c.spoil(in)
			findings := run(in).Findings
			if len(findings) != 1 {
				t.Fatalf("want one finding, got %s", toJSON(t, findings))
			}
			if got := writes(t, findings[0].Plan); !slices.Equal(got, c.writes) {
				t.Errorf("the plan writes\n%q, want\n%q", got, c.writes)
			}
		})
	}
}

// withUnverifiedAPI gives the program a second port and Service, for an APIService
// that takes any certificate.
func withUnverifiedAPI(in *install) {
	service := in.service.DeepCopy()
	service.Name, service.Spec.Ports[0].TargetPort = "api", intstr.FromInt32(8082)
	in.extra = append(in.extra, service, &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: "v1.example.com"},
		Spec: apiregistrationv1.APIServiceSpec{
			Group: "example.com", Version: "v1", InsecureSkipTLSVerify: true,
			Service: &apiregistrationv1.ServiceReference{Namespace: shop, Name: "api"},
		},
	})
	in.handshakes = append(in.handshakes, snapshot.Handshake{
		Port: 8082, Outcome: snapshot.OK, Chain: snapshot.Certificates{issue(pki.Server("localhost"), nil).Cert},
	})
}

func TestUnverifiedAPIBesideAWebhook(t *testing.T) {
	in := newInstall("gate")
	withUnverifiedAPI(in)
	if findings := run(in).Findings; len(findings) > 0 {
		t.Errorf("want no finding, got %s", toJSON(t, findings))
	}

	withoutSecret(in)
	if findings := run(in).Findings; len(findings) != 1 || findings[0].Backend != "shop/gate" || len(findings[0].Hooks) != 2 {
		t.Errorf("want one finding, on the webhook's Service and for both hooks, got %s", toJSON(t, findings))
	}
}

func TestStartingSiblingIsNotSentToThePodsThatRunItsImage(t *testing.T) {
	gate, sibling := newInstall("gate"), newInstall("sibling")
	gate.deployment.Spec.Template.Spec.Containers[0].Image = sibling.deployment.Spec.Template.Spec.Containers[0].Image
	gate.handshakes = sibling.handshakes
	sibling.pod.CreationTimestamp, sibling.pod.Status.Conditions = metav1.Now(), nil
	sibling.handshakes, sibling.probes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.Closed}}, snapshot.HookProbes{}
	sibling.deployment.Spec.Template.Spec.Volumes = nil

	var causes []diagnose.ID
	for _, finding := range run(gate, sibling).Findings {
		causes = append(causes, finding.Cause)
	}
	if want := []diagnose.ID{diagnose.SwappedImage, diagnose.BackendStarting}; !slices.Equal(causes, want) {
		t.Errorf("the causes are %v, want %v", causes, want)
	}
}
