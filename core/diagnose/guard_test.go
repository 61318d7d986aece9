package diagnose_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

const rewrite = "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt"

var ownSecret = []string{
	caBundle, "create Secret shop/gate-own-tls data.tls.crt data.tls.key data.ca.crt type",
	"patch Deployment shop/gate spec.template.spec.volumes[id].secret.secretName",
}

func expired(more ...func(*install)) func(*install) {
	return func(in *install) {
		lives(-2*day, -day)(in)
		for _, spoil := range more {
			spoil(in)
		}
	}
}

// custom adds an object that is written as JSON.
func custom(text string) func(*install) {
	return func(in *install) {
		object := &unstructured.Unstructured{}
		if err := json.Unmarshal([]byte(text), object); err != nil {
			panic(err)
		}
		in.extra = append(in.extra, object)
	}
}

var gateway = custom(`{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"namespace": "edge", "name": "front"},
	"spec": {"listeners": [{"tls": {"certificateRefs": [{"namespace": "shop", "name": "gate-id"}]}}]}}`)

func secretOwner(kind string) func(*install) {
	return func(in *install) { in.secret.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "origin"}} }
}

func budget(allowed int32) func(*install) {
	return func(in *install) {
		in.extra = append(in.extra, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "floor"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: in.deployment.Spec.Selector},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		})
	}
}

func otherPortServes(in *install) {
	in.handshakes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.Plaintext}, {Port: 9443, Outcome: snapshot.OK, Chain: in.handshakes[0].Chain}}
}

func chartWithoutCA(in *install) {
	in.secret.Annotations = map[string]string{snapshot.HelmRelease: "gate"}
	delete(in.secret.Data, "ca.crt")
}

// registersItself leaves a program that has made its own Secret and its own
// configuration, and reads the Secret through the API.
func registersItself(in *install) {
	in.deployment.Spec.Template.Spec.Volumes = nil
	in.deployment.Spec.Template.Spec.Containers[0].Args = []string{"--listen=:8443", "--tls-secret=gate-id"}
	in.after = func(s *snapshot.Snapshot) {
		s.Namespace(shop).Workloads[0].Rights = &snapshot.Rights{Secrets: true, Registrations: true}
		s.Hooks[0].Creator, s.Namespace(shop).Secret("gate-id").Creator = "gate", "gate"
	}
}

// guardCases have owners and neighbours that suites/neighbours cannot stage.
var guardCases = []ruleCase{
	{name: "a Gateway of another namespace keeps its certificate", spoil: expired(gateway), cause: diagnose.CertExpired, says: "Gateway front of namespace edge", writes: ownSecret},
	{
		name: "an Ingress keeps the certificate that its annotation names", cause: diagnose.CertExpired, says: "Ingress site", writes: ownSecret,
		spoil: expired(func(in *install) {
			in.extra = append(in.extra, &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{
				Namespace: shop, Name: "site", Annotations: map[string]string{"example.com/proxy-ssl-secret": "shop/gate-id"},
			}})
		}),
	},
	{
		name: "a Secret that is copied elsewhere stays", cause: diagnose.CertExpired, says: "the copies of Secret gate-id", writes: ownSecret,
		spoil: expired(func(in *install) { in.secret.Annotations = map[string]string{"example.com/replicate-to": "edge"} }),
	},
	{
		name: "a load balancer's other port gets no new pods", cause: diagnose.SelectorMatchesNothing, says: "port 80 of Service gate", writes: []string{},
		spoil: func(in *install) {
			in.service.Spec.Type, in.service.Spec.Selector = corev1.ServiceTypeLoadBalancer, map[string]string{"app": "maintenance"}
			in.service.Spec.Ports = append(in.service.Spec.Ports, corev1.ServicePort{Name: "admin", Port: 80})
		},
	},
	{
		name: "the plan says that an emptyDir is lost", cause: diagnose.CertExpired, says: "emptyDir volumes of Deployment gate",
		spoil: expired(func(in *install) {
			spec := &in.deployment.Spec.Template.Spec
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}),
	},
	{
		name: "a pod is not moved from a Secret that has its password", cause: diagnose.CertExpired, says: "also takes password", writes: []string{},
		spoil: expired(gateway, func(in *install) { in.secret.Data["password"] = []byte("x") }),
	},
	{
		name: "an immutable Secret that others use is not given up for deletion", cause: diagnose.CertExpired, writes: ownSecret,
		spoil: expired(gateway, func(in *install) { in.secret.Immutable = new(true) }),
	},
	{
		name: "nor is one that has a password", cause: diagnose.CertExpired, says: "also takes password", writes: []string{},
		spoil: expired(func(in *install) { in.secret.Immutable, in.secret.Data["password"] = new(true), []byte("x") }),
	},
	{
		name: "a Secret that is made for a chart has its CA where a certificate Job looks", cause: diagnose.CertSecretMissing,
		spoil: func(in *install) {
			in.service.Annotations = map[string]string{snapshot.HelmRelease: "gate", snapshot.HelmNamespace: shop}
			in.secret = nil
			in.stall()
		},
		writes: []string{
			caBundle, "create Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt data.ca type metadata.labels.app.kubernetes.io/managed-by " +
				"metadata.annotations.meta.helm.sh/release-name metadata.annotations.meta.helm.sh/release-namespace", restart,
		},
	},
	{
		name: "a chart's own Secret has to go before the next upgrade", cause: diagnose.CertExpired, says: "before the next upgrade of Helm release gate",
		spoil: expired(chartWithoutCA),
	},
	{
		name: "while it works, that Secret is not written", cause: diagnose.CertExpiring, warning: true, says: "put the old CA back", writes: ownSecret,
		spoil: func(in *install) { lives(-358*day, 7*day)(in); chartWithoutCA(in) },
	},
	{
		name: "a load balancer gets no new port", cause: diagnose.TargetPortMismatch, says: "would be published", writes: []string{},
		spoil: func(in *install) { otherPortServes(in); in.service.Spec.Type = corev1.ServiceTypeLoadBalancer },
	},
	{
		name: "a Service is not led to a port that a policy keeps shut", cause: diagnose.TargetPortMismatch, says: "open TCP port 8443", writes: []string{},
		spoil: func(in *install) {
			in.service.Spec.Ports[0].TargetPort = intstr.FromInt32(9000)
			in.handshakes = append(in.handshakes, snapshot.Handshake{Port: 9000, Outcome: snapshot.Closed})
			in.probes = snapshot.HookProbes{}
			in.extra = append(in.extra, &networkingv1.NetworkPolicy{
				ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "fence"},
				Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{
					Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(9000))}},
				}}},
			})
		},
	},
	{
		name: "a certificate stays for a pod that calls the Service by its other name", cause: diagnose.CertNameMismatch, says: "Pod client would not trust", writes: []string{},
		spoil: func(in *install) {
			in.serve(issue(pki.Server("gate.shop.svc.cluster.local"), in.ca))
			in.extra = append(in.extra, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "client"},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "client", Args: []string{"--api=https://gate.shop.svc.cluster.local/v1"}}}},
			})
		},
	},
	{
		name: "no pod is evicted while its successor would be denied", cause: diagnose.CertExpired, says: "can create no pod", writes: []string{},
		spoil: expired(func(in *install) {
			in.deployment.OwnerReferences = []metav1.OwnerReference{{Kind: "Shop", Name: "a"}}
			in.after = func(s *snapshot.Snapshot) { s.Namespaces[shop].Workloads[0].Blocked = &snapshot.Event{Text: "denied"} }
		}),
	},
	{
		name: "of two programs with the same rights, the one that is told the Secret's name keeps it", cause: diagnose.CertExpired, says: "for Deployment rotator to fill",
		spoil: expired(func(in *install) {
			rotator := in.deployment.DeepCopy()
			rotator.Name, rotator.Spec.Template.Labels = "rotator", map[string]string{"app": "rotator"}
			rotator.Spec.Template.Spec.Volumes, rotator.Spec.Template.Spec.Containers[0].Args = nil, []string{"--writes=gate-id"}
			in.extra = append(in.extra, rotator)
			in.after = func(s *snapshot.Snapshot) {
				s.Hooks[0].Injector = "rotator"
				for _, w := range s.Namespace(shop).Workloads {
					w.Rights = &snapshot.Rights{Secrets: true, Registrations: true}
				}
			}
		}),
	},
	{
		name: "a CA for something else stays as it is", cause: diagnose.CertExpired,
		spoil:  expired(func(in *install) { in.secret.Data["ca.crt"] = issue(pki.Authority("clients"), nil).CertPEM }),
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key", restart},
	},
	{
		name: "a key that a flag points at is not the one that serves", cause: diagnose.CertExpired, writes: []string{caBundle, rewrite, restart},
		spoil: expired(func(in *install) {
			in.secret.Data["jwt.key"] = issue(pki.Server("jwt"), nil).KeyPEM
			container := &in.deployment.Spec.Template.Spec.Containers[0]
			container.Args = append(container.Args, "--jwt-key=/etc/id/jwt.key")
		}),
	},
	{
		name: "neighbours that could not be listed hold a repair back", cause: diagnose.CertExpired, says: "right to list ingresses", writes: []string{},
		spoil: expired(func(in *install) {
			in.after = func(s *snapshot.Snapshot) { s.Namespace(shop).Unread = []string{"ingresses"} }
		}),
	},

	{name: "OLM is asked for a new Secret", spoil: expired(secretOwner("ClusterServiceVersion")), cause: diagnose.CertExpired, writes: []string{"delete Secret shop/gate-id"}},
	{
		name: "no Secret is deleted with a password in it", cause: diagnose.CertExpired, says: "key password", writes: []string{},
		spoil: expired(secretOwner("ClusterServiceVersion"), func(in *install) { in.secret.Data["password"] = []byte("x") }),
	},
	{
		name: "cert-manager fills a certificate beside a password", cause: diagnose.CertExpired,
		spoil:  expired(func(in *install) { injected(in, "gate-id"); in.secret.Data["password"] = []byte("x") }),
		writes: []string{"patch Secret shop/gate-id data.ca.crt data.tls.crt data.tls.key", restart},
	},
	{
		name: "cert-manager is not set against an installer", cause: diagnose.CertExpired, says: "next apply by helm", writes: []string{caBundle, rewrite, restart},
		spoil: expired(func(in *install) {
			in.after = func(s *snapshot.Snapshot) { s.Platform.CertManager, s.Hooks[0].Applier = true, "helm" }
		}),
	},
	{name: "a Certificate of ours replaces any key", spoil: expired(withCertManager), cause: diagnose.CertExpired, says: `"rotationPolicy":"Always"`},
	{name: "a program that makes its Secret is not given an empty one", spoil: expired(registersItself), cause: diagnose.CertExpired, writes: []string{"delete Secret shop/gate-id"}},

	{name: "OLM has two days left of two years", spoil: func(in *install) { lives(-728*day, 2*day)(in); secretOwner("ClusterServiceVersion")(in) }},
	{name: "a program has 20 days left of a year", spoil: func(in *install) { lives(-345*day, 20*day)(in); registersItself(in) }},
	{
		name: "an overdue program is not made to lose a Secret that works", cause: diagnose.CertExpiring, warning: true, writes: []string{},
		spoil: func(in *install) { lives(-365*day, time.Hour)(in); registersItself(in) },
	},
	{
		name: "cert-manager has yet to reach its renewal time",
		spoil: func(in *install) {
			lives(-345*day, 20*day)(in)
			custom(`{"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"namespace": "shop", "name": "serving"},
				"spec": {"secretName": "gate-id"}, "status": {"renewalTime": "` + time.Now().Add(day).Format(time.RFC3339) + `"}}`)(in)
		},
	},

	{
		name: "an owner's Deployment is restarted by eviction", cause: diagnose.CertExpired, says: "serves nothing", writes: []string{caBundle, rewrite, "evict Pod shop/gate-abc-1"},
		spoil: expired(budget(1), func(in *install) { in.deployment.OwnerReferences = []metav1.OwnerReference{{Kind: "Shop", Name: "a"}} }),
	},
	{name: "a restart that a budget forbids is not begun", spoil: expired(budget(0)), cause: diagnose.CertExpired, says: "PodDisruptionBudget floor", writes: []string{}},
	{
		name: "an owner that only collects garbage does not count", cause: diagnose.CertExpired, writes: []string{caBundle, rewrite, restart},
		spoil: expired(func(in *install) {
			in.config.OwnerReferences = []metav1.OwnerReference{{Kind: "Namespace", Name: shop}}
		}),
	},
	{
		name: "a port that serves something else stays, and another is added", cause: diagnose.TargetPortMismatch,
		writes: []string{
			"patch Service shop/gate spec.ports[0].name spec.ports[tenterhook-9443]",
			"patch ValidatingWebhookConfiguration gate webhooks[gate.example.com].clientConfig.service.port",
		},
		spoil: otherPortServes,
	},
	{
		name: "the plan says that a write may be exempted", cause: diagnose.CertExpired, says: "blocks the write to Secret shop/gate-id",
		spoil: expired(func(in *install) {
			in.hook().Rules = []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}}
		}),
	},
	{
		name: "the plan says that a skipped hook will be enforced", cause: diagnose.CertExpired, says: "starts to be enforced",
		spoil: expired(func(in *install) { in.hook().FailurePolicy = new(admissionv1.Ignore) }),
	},
}

func TestGuard(t *testing.T) { checkRules(t, guardCases) }

func TestWarningIsRepairedOnlyOnRequest(t *testing.T) {
	in := newInstall("gate")
	lives(-358*day, 7*day)(in)
	snap := snapshotOf(time.Now(), asGiven, in)
	if p := diagnose.Run(snap, plan.Answers{}).Findings[0].Plan; !slices.Equal(p.Needs, []plan.Need{{Flag: "warnings"}}) {
		t.Errorf("the plan needs %v, want --warnings", p.Needs)
	}
	if p := diagnose.Run(snap, plan.Answers{Warnings: true}).Findings[0].Plan; !p.Ready() {
		t.Errorf("with --warnings, the plan is %s", toJSON(t, p))
	}
}

func TestAdviceForACertificateJobDeletesItsSecret(t *testing.T) {
	in := newInstall("gate")
	expired()(in)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "certgen"}, Status: batchv1.JobStatus{StartTime: new(metav1.Now())}}
	job.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--secret-name=gate-id"}}}
	in.extra = append(in.extra, job)
	if p := run(in).Findings[0].Plan; !p.Ready() || !strings.HasPrefix(p.Lasting, "delete Secret gate-id, and then run Job certgen") {
		t.Errorf("the plan is %s", toJSON(t, p))
	}
	job.Status.Active = 1
	if p := run(in).Findings[0].Plan; p.Ready() {
		t.Errorf("while the Job runs, the plan is %s", toJSON(t, p))
	}
}
