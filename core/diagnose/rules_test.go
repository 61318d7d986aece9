package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

const (
	restart  = "patch Deployment shop/gate spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt"
	caBundle = "patch ValidatingWebhookConfiguration gate webhooks[gate.example.com].clientConfig.caBundle"
)

// ruleCase is a situation that no scenario can stage, or a boundary of a rule.
type ruleCase struct {
	name    string
	spoil   func(*install)
	cause   diagnose.ID
	warning bool
	says    string
	writes  []string
}

func unreachable(in *install) {
	in.probes.Route = &snapshot.Reply{Outcome: snapshot.Silent, Detail: "no answer"}
	in.fails("context deadline exceeded")
}

func policy(selects string, rules ...networkingv1.NetworkPolicyIngressRule) func(*install) {
	return func(in *install) {
		unreachable(in)
		in.extra = append(in.extra, &networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "lock-" + in.service.Name},
			Spec:       networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": selects}}, Ingress: rules},
		})
	}
}

func onPort(port int32) []networkingv1.NetworkPolicyPort {
	return []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(port))}}
}

func inject(in *install) {
	in.podSpec = func(spec *corev1.PodSpec) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: "proxy", Ports: []corev1.ContainerPort{{ContainerPort: 15090}}})
	}
}

func lives(from, to time.Duration) func(*install) {
	return func(in *install) {
		template := pki.Server(in.service.Name + ".shop.svc")
		template.NotBefore, template.NotAfter = time.Now().Add(from), time.Now().Add(to)
		in.serve(issue(template, in.ca))
	}
}

// justStarted has the pod become ready this moment, with its port still closed.
func justStarted(in *install) {
	in.pod.Status.Conditions[0].LastTransitionTime = metav1.Now()
	in.handshakes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.Closed}}
	in.probes = snapshot.HookProbes{Route: &snapshot.Reply{Outcome: snapshot.Closed}}
}

// besideSoundReplica adds an older pod that serves well.
func besideSoundReplica(in *install) {
	replica := in.pod.DeepCopy()
	replica.Name, replica.Spec = "gate-abc-2", in.deployment.Spec.Template.Spec
	in.extra = append(in.extra, replica)
	sound := in.handshakes
	in.after = func(s *snapshot.Snapshot) {
		pods := s.Namespace(shop).Pods
		pods[slices.IndexFunc(pods, func(p *snapshot.Pod) bool { return p.Name == replica.Name })].Handshakes = sound
	}
}

func probed(in *install) {
	in.deployment.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8081)}},
	}
}

const day = 24 * time.Hour

var ruleCases = []ruleCase{
	{name: "healthy", spoil: func(*install) {}},

	{name: "a demand for a client certificate explains the proxy's lost connection", cause: diagnose.TLSHandshakeRefused, warning: true, spoil: func(in *install) {
		in.handshakes[0].WantsClientCert = true
		in.probes = snapshot.HookProbes{Route: &snapshot.Reply{Outcome: snapshot.Dropped}}
	}},

	{name: "policy denies all", spoil: policy("gate"), cause: diagnose.NetworkPolicy, says: "port 8443"},
	{
		name:  "policy admits pods only",
		spoil: policy("gate", networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{}}}}),
		cause: diagnose.NetworkPolicy,
	},
	{name: "policy opens the Service's port, not the pod's", spoil: policy("gate", networkingv1.NetworkPolicyIngressRule{Ports: onPort(443)}), cause: diagnose.NetworkPolicy},
	{name: "policy opens the port", spoil: policy("gate", networkingv1.NetworkPolicyIngressRule{Ports: onPort(8443)}), cause: diagnose.UnreachableFromAPIServer},
	{name: "policy is for other pods", spoil: policy("other"), cause: diagnose.UnreachableFromAPIServer},
	{name: "policy is not enforced", spoil: func(in *install) {
		probes := in.probes
		policy("gate")(in)
		in.probes = probes
	}},

	{
		name: "sidecar resets the connection", cause: diagnose.MeshSidecar, says: "Sidecar proxy",
		spoil: func(in *install) {
			inject(in)
			in.fails("read tcp 10.0.0.1:1->10.0.0.5:8443: read: connection reset by peer")
		},
	},
	{
		name: "sidecar presents the mesh's certificate", cause: diagnose.MeshSidecar,
		spoil: func(in *install) {
			inject(in)
			in.fails("tls: failed to verify certificate: x509: certificate is not valid for any names, but wanted to match gate.shop.svc")
		},
	},
	{name: "sidecar does no harm", spoil: inject},
	{name: "reset without a sidecar", spoil: func(in *install) { in.fails("EOF") }, cause: diagnose.Unexplained},

	{name: "a week's certificate on its fifth day", spoil: lives(-5*day, 2*day)},
	{name: "a year's certificate with two months left", spoil: lives(-300*day, 65*day)},
	{name: "ten years' certificate with two months left", spoil: lives(-3590*day, 60*day)},
	{name: "a year's certificate with a week left", spoil: lives(-358*day, 7*day), cause: diagnose.CertExpiring, warning: true},
	{name: "our clock is behind", spoil: func(in *install) { lives(time.Hour, day)(in); in.probes.Call = &snapshot.Call{} }},

	{
		name: "Secret deleted under running pods", spoil: func(in *install) { in.secret = nil },
		cause: diagnose.CertSecretMissing, warning: true,
	},
	{
		name: "Secret rotated under running pods", cause: diagnose.CABundleStale, warning: true, writes: []string{caBundle},
		spoil: func(in *install) {
			served := in.handshakes
			in.ca = issue(pki.Authority("next CA"), nil)
			in.serve(issue(pki.Server("gate.shop.svc"), in.ca))
			in.handshakes = served
		},
	},
	{
		name: "absent Secret under the program's own file names", cause: diagnose.CertSecretMissing,
		spoil: func(in *install) {
			in.secret = nil
			in.stall()
			in.deployment.Spec.Template.Spec.Containers[0].Args = []string{"--tls-cert-file=/etc/id/cert", "--tls-private-key-file", "/etc/id/key"}
		},
		writes: []string{caBundle, "create Secret shop/gate-id data.cert data.key data.ca.crt", restart},
	},
	{
		name: "an absent password is no certificate", cause: diagnose.BackendDown, says: `secret \"db\" not found`, writes: []string{},
		spoil: func(in *install) {
			in.stall()
			in.events = []snapshot.Event{{Symptom: symptom.SecretNotFound, Secret: "db", Text: `MountVolume.SetUp failed for volume "db" : secret "db" not found`}}
		},
	},
	{
		name: "a CA that only the endpoint presents is not trusted", cause: diagnose.CABundleMissing,
		spoil: func(in *install) {
			in.hook().ClientConfig.CABundle = nil
			delete(in.secret.Data, "ca.crt")
			in.handshakes[0].Chain = append(in.handshakes[0].Chain, in.ca.Cert)
		},
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key", restart},
	},
	{
		name: "an immutable Secret is left to a person", cause: diagnose.CertExpired, says: "immutable", writes: []string{},
		spoil: func(in *install) { lives(-2*day, -day)(in); in.secret.Immutable = new(true) },
	},
	{
		name: "a restart that the hook would block is exempted first", cause: diagnose.CertExpired,
		says: `system:serviceaccount:kube-system:replicaset-controller`,
		spoil: func(in *install) {
			lives(-2*day, -day)(in)
			in.hook().Rules[0].Resources = []string{"pods"}
		},
		writes: []string{
			caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt",
			"patch ValidatingWebhookConfiguration gate webhooks[gate.example.com].matchConditions[own-objects-of-gate] for now", restart,
		},
	},

	{
		name: "listens on localhost", cause: diagnose.NotListening, says: "localhost", writes: []string{},
		spoil: func(in *install) { in.probes.Route = &snapshot.Reply{Outcome: snapshot.Closed} },
	},
	{
		name: "dislikes only our review",
		spoil: func(in *install) {
			in.probes.Review = &snapshot.Reply{Outcome: snapshot.Malformed, Status: 500}
			in.probes.Call = &snapshot.Call{}
		},
	},
	{
		name:  "the API server has the client certificate that we lack",
		spoil: func(in *install) { in.handshakes[0].WantsClientCert, in.probes.Call = true, &snapshot.Call{} },
	},
	{
		name: "fails open and is skipped", cause: diagnose.CABundleMissing, says: "silently skipped on creating services",
		spoil: func(in *install) {
			in.hook().FailurePolicy, in.hook().ClientConfig.CABundle = ptr.To(admissionv1.Ignore), nil
		},
	},
	{
		name: "plain HTTP that only the API server saw", cause: diagnose.PlainHTTP, says: "gate-id is absent",
		spoil: func(in *install) {
			in.secret, in.handshakes = nil, nil
			in.deployment.Spec.Template.Spec.Volumes[0].Secret.Optional = new(true)
			in.events = []snapshot.Event{{Symptom: symptom.CertFileMissing, Text: "open /etc/id/tls.crt: no such file or directory"}}
			in.fails("http: server gave HTTP response to HTTPS client")
		},
	},
	{name: "answers in a second", spoil: func(in *install) { in.probes.Review.Took = time.Second }},
	{
		name: "answers in four seconds of ten", spoil: func(in *install) { in.probes.Review.Took = 4 * time.Second },
		cause: diagnose.SlowWebhook, warning: true, says: "within its timeout",
	},
	{
		name: "kube-proxy trails a new pod", cause: diagnose.BackendStarting,
		spoil: func(in *install) {
			in.pod.Status.Conditions[0].LastTransitionTime = metav1.Now()
			in.fails("dial tcp 10.96.0.9:443: connect: connection refused")
		},
	},
	{
		name: "only real calls time out", spoil: func(in *install) { in.fails("context deadline exceeded") },
		cause: diagnose.SlowWebhook, says: "ClusterIP",
	},
	{
		name: "only the ClusterIP is out of reach", spoil: func(in *install) { in.fails("dial tcp 10.96.0.9:443: connect: network is unreachable") },
		cause: diagnose.UnreachableFromAPIServer, says: "ClusterIP",
	},
	{
		name: "only the API server distrusts it", spoil: func(in *install) { in.fails("x509: certificate signed by unknown authority") },
		cause: diagnose.Unexplained, says: "annotate webhook configuration gate",
	},
	{name: "kube-proxy never caught up", cause: diagnose.Unexplained, spoil: func(in *install) { in.fails("dial tcp 10.96.0.9:443: connect: connection refused") }},
	{name: "an unprobed pod does not listen yet", spoil: justStarted, cause: diagnose.BackendStarting, says: "no readiness probe", writes: []string{}},
	{
		name: "an unprobed replica does not listen yet", cause: diagnose.BackendStarting, says: "gate-abc-1", writes: []string{},
		spoil: func(in *install) { besideSoundReplica(in); justStarted(in) },
	},
	{
		name: "only the API server finds an unprobed pod closed", cause: diagnose.BackendStarting,
		spoil: func(in *install) { justStarted(in); in.handshakes = nil },
	},
	{
		name: "an unprobed pod has had time to listen", cause: diagnose.NotListening,
		spoil: func(in *install) {
			justStarted(in)
			in.pod.Status.Conditions[0].LastTransitionTime.Time = time.Now().Add(-time.Minute)
		},
	},
	{
		name: "an unprobed pod is between two crashes", cause: diagnose.BackendDown,
		spoil: func(in *install) {
			justStarted(in)
			in.pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.Now()}
		},
	},
	{name: "a new pod passes its probe and does not listen", cause: diagnose.NotListening, spoil: func(in *install) { probed(in); justStarted(in) }},
	{
		name: "a new replica passes its probe and does not listen", cause: diagnose.ReplicasDisagree,
		spoil: func(in *install) { probed(in); besideSoundReplica(in); justStarted(in) },
	},
	{name: "no probe could be made", spoil: func(in *install) { in.handshakes, in.probes = nil, snapshot.HookProbes{} }},
	{
		name: "the Secret could not be read, nor the pod reached", cause: diagnose.Unexplained, writes: []string{},
		spoil: func(in *install) {
			in.handshakes = nil
			in.fails("tls: failed to verify certificate: x509: certificate signed by unknown authority")
			in.after = func(s *snapshot.Snapshot) {
				namespace := s.Namespace(shop)
				namespace.Secrets = slices.DeleteFunc(namespace.Secrets, func(s *snapshot.Secret) bool { return s.Name == in.secret.Name })
			}
		},
	},
}

func TestRules(t *testing.T) { checkRules(t, ruleCases) }

func checkRules(t *testing.T, cases []ruleCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			in := newInstall("gate")
			c.spoil(in)
			result := run(in)
			text := toJSON(t, result.Findings)
			if c.cause == "" {
				if len(result.Findings) > 0 {
					t.Fatalf("want no finding, got %s", text)
				}
				return
			}
			if len(result.Findings) != 1 || result.Findings[0].Cause != c.cause || result.Broken() == c.warning {
				t.Fatalf("want %s (warning: %t), got %s", c.cause, c.warning, text)
			}
			if !strings.Contains(text, c.says) {
				t.Errorf("the finding does not say %q: %s", c.says, text)
			}
			p := result.Findings[0].Plan
			if got := writes(t, p); c.writes != nil && !slices.Equal(got, c.writes) {
				t.Errorf("the plan writes\n%q, want\n%q", got, c.writes)
			}
			if len(p.Changes) == 0 && len(p.Needs) == 0 && p.Next == "" {
				t.Error("the plan has neither changes nor a next step")
			}
		})
	}
}

func TestTwoServicesOfOneWorkloadGetOneCertificate(t *testing.T) {
	in := newInstall("gate")
	lives(-2*day, -day)(in)
	service, config := in.service.DeepCopy(), in.config.DeepCopy()
	service.Name, config.Name, config.Webhooks[0].ClientConfig.Service.Name = "side-door", "side-door", "side-door"
	in.extra = append(in.extra, service, config)
	in.after = func(s *snapshot.Snapshot) { s.Hooks[1].Bystander = true }

	p := run(in).Findings[0].Plan
	if !slices.Contains(p.Issue.Hosts, "side-door.shop.svc") || !slices.Contains(p.Issue.Hosts, "gate.shop.svc") {
		t.Errorf("the new certificate is for %q, want both Services", p.Issue.Hosts)
	}
	if got := writes(t, p); !strings.Contains(got[1], "ValidatingWebhookConfiguration side-door") {
		t.Errorf("the hook that was not asked about keeps a caBundle that no longer fits: %q", got)
	}
}

func TestClashesOnOneNodeMoveToDifferentFreePorts(t *testing.T) {
	var installs []*install
	for _, name := range []string{"gate", "ward"} {
		in := newInstall(name)
		in.deployment.Spec.Template.Spec.HostNetwork = true
		in.deployment.Spec.Template.Spec.Containers[0].Args[0] = "--listen=:10250"
		in.service.Spec.Ports[0].TargetPort = intstr.FromInt32(10250)
		in.handshakes, in.probes = nil, snapshot.HookProbes{}
		in.after = func(s *snapshot.Snapshot) { s.NodePorts = []int32{10261} }
		installs = append(installs, in)
	}
	findings := run(installs...).Findings
	for i, want := range []string{"--listen=:10262", "--listen=:10263"} {
		if got := findings[i].Plan.Changes[0].Edits[0].To; got != want {
			t.Errorf("%s moves to %v, want %s", findings[i].Backend, got, want)
		}
	}
}
