package diagnose_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/report"
)

func absentService(name string) func(*snapshot.Snapshot) {
	return func(s *snapshot.Snapshot) {
		lists.Insert(&s.Namespace(shop).Services, &snapshot.Service{Meta: snapshot.Meta{Namespace: shop, Name: name}, Absent: true})
	}
}

func scaledToZero(in *install) {
	in.deployment.Spec.Replicas, in.pod, in.probes = new(int32(0)), nil, snapshot.HookProbes{}
}

// answerCases are situations with an obvious answer that is wrong.
var answerCases = []ruleCase{
	{
		name: "a hook with no rules blocks nothing", cause: diagnose.BackendDown, warning: true, says: "has no rules",
		spoil: func(in *install) { scaledToZero(in); in.hook().Rules = nil },
	},
	{
		name: "a URL that looks like a Service's name is no orphan",
		spoil: func(in *install) {
			in.hook().ClientConfig.Service, in.hook().ClientConfig.URL = nil, new("https://managed.shop.svc.cluster.local.:8443/check")
			in.probes = snapshot.HookProbes{}
			in.after = func(s *snapshot.Snapshot) {
				absentService("managed")(s)
				s.Hooks[0].Service = &snapshot.ServiceRef{Namespace: shop, Name: "managed", Port: 8443}
			}
		},
	},
	{
		name: "a renamed Service beside the hook is offered, and not taken on trust alone", cause: diagnose.WrongServiceRef, says: "service=shop/gate",
		spoil: func(in *install) {
			in.hook().ClientConfig.Service.Name, in.probes, in.after = "former", snapshot.HookProbes{}, absentService("former")
		},
	},
	{
		name: "a new pod that cannot be scheduled is named", cause: diagnose.CertExpired, says: "its new pod gate-def-1 cannot be scheduled", writes: []string{},
		spoil: func(in *install) {
			lives(-2*day, -day)(in)
			next := in.pod.DeepCopy()
			next.Name, next.Spec = "gate-def-1", in.deployment.Spec.Template.Spec
			next.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"}}}
			in.extra, in.deployment.Status = append(in.extra, next), appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1}
		},
	},
	{
		name: "a certificate with an empty subject still has an issuer", cause: diagnose.CABundleStale, says: "was issued by itself",
		spoil: func(in *install) {
			template := pki.Server("gate.shop.svc")
			template.Subject = pkix.Name{}
			in.serve(issue(template, nil))
		},
	},
	{
		name: "a key is read whatever its label says of its encoding",
		spoil: func(in *install) {
			der, _ := pem.Decode(in.leaf.KeyPEM)
			if _, err := x509.ParsePKCS8PrivateKey(der.Bytes); err == nil {
				panic("the key is what its new label says")
			}
			in.secret.Data["tls.key"] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der.Bytes})
		},
	},
}

func TestWrongAnswersAreAvoided(t *testing.T) { checkRules(t, answerCases) }

func TestMergedFindingsKeepTheWorseSeverity(t *testing.T) {
	for _, name := range []string{"a-converter", "z-converter"} {
		in := newInstall("gate")
		scaledToZero(in)
		service := in.service.DeepCopy()
		service.Name = name
		in.extra = append(in.extra, service, &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: "jugs.example.com"},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Storage: true}},
				Conversion: &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
					ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: shop, Name: name}},
				}},
			},
		})
		if findings := run(in).Findings; len(findings) != 1 || findings[0].Severity != diagnose.Error || len(findings[0].Hooks) != 2 {
			t.Errorf("beside Service %s, want one error for both hooks, got %s", name, toJSON(t, findings))
		}
	}
}

func TestHookThatCouldNotBeSeenGetsNoTick(t *testing.T) {
	hidden := newInstall("gate")
	hidden.service.Spec, hidden.probes = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "elsewhere.invalid"}, snapshot.HookProbes{}
	hidden.after = func(s *snapshot.Snapshot) { s.Namespace(shop).Service("gate").PodsKnown = false }
	for want, installs := range map[string][]*install{
		"? 1 hook could not be checked\n":                {hidden},
		"✓ no fault in 1 hook; 1 could not be checked\n": {hidden, newInstall("ward")},
	} {
		if got := (report.Text{}).Result(run(installs...)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
