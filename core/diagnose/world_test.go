package diagnose_test

import (
	"crypto/x509"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

const shop = "shop"

// install is a healthy webhook, as objects and as what probes would see, for a
// test to spoil.
type install struct {
	ca, leaf   *pki.Pair
	config     *admissionv1.ValidatingWebhookConfiguration
	service    *corev1.Service
	deployment *appsv1.Deployment
	// pod is nil for none. It takes the Deployment's spec, and then podSpec.
	pod     *corev1.Pod
	podSpec func(*corev1.PodSpec)
	// secret is nil for an absent one.
	secret *corev1.Secret
	extra  []metav1.Object

	handshakes []snapshot.Handshake
	probes     snapshot.HookProbes
	events     []snapshot.Event
	// after edits the finished Snapshot.
	after func(*snapshot.Snapshot)
}

func issue(template *x509.Certificate, issuer *pki.Pair) *pki.Pair {
	pair, err := pki.Issue(template, issuer)
	if err != nil {
		panic(err)
	}
	return pair
}

func newInstall(name string) *install {
	meta := func(suffix string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: shop, Name: name + suffix} }
	labels := map[string]string{"app": name}
	in := &install{ca: issue(pki.Authority(name+" CA"), nil)}
	in.config = &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: name + ".example.com",
			ClientConfig: admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: shop, Name: name, Path: new("/check")}, CABundle: in.ca.CertPEM,
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"services"}},
			}},
			SideEffects: ptr.To(admissionv1.SideEffectClassNone),
		}},
	}
	in.service = &corev1.Service{ObjectMeta: meta(""), Spec: corev1.ServiceSpec{
		Selector: labels, Ports: []corev1.ServicePort{{Port: 443, TargetPort: intstr.FromInt32(8443)}},
	}}
	in.deployment = &appsv1.Deployment{ObjectMeta: meta(""), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: "main", Image: "example.com/" + name + ":1", Args: []string{"--listen=:8443", "--tls-dir", "/etc/id"},
				VolumeMounts: []corev1.VolumeMount{{Name: "id", MountPath: "/etc/id"}},
			}},
			Volumes: []corev1.Volume{{Name: "id", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name + "-id"}}}},
		}},
	}}
	in.pod = &corev1.Pod{ObjectMeta: meta("-abc-1"), Status: corev1.PodStatus{
		PodIP: "10.0.0.5", HostIP: "192.0.2.1",
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}}
	in.pod.Labels = map[string]string{"app": name, appsv1.DefaultDeploymentUniqueLabelKey: "abc"}
	in.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name + "-abc", Controller: new(true)}}
	in.secret = &corev1.Secret{ObjectMeta: meta("-id")}
	in.serve(issue(pki.Server(pki.ServiceNames(shop, name)...), in.ca))
	in.probes = snapshot.HookProbes{Review: &snapshot.Reply{Outcome: snapshot.OK}, Route: &snapshot.Reply{Outcome: snapshot.OK}}
	return in
}

// serve puts a certificate into the Secret and the pod.
func (in *install) serve(leaf *pki.Pair) {
	in.leaf = leaf
	in.secret.Data = map[string][]byte{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM, "ca.crt": in.ca.CertPEM}
	in.handshakes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.OK, Chain: snapshot.Certificates{leaf.Cert}}}
}

func (in *install) hook() *admissionv1.ValidatingWebhook { return &in.config.Webhooks[0] }

// fails makes the API server's call fail with a reason.
func (in *install) fails(reason string) {
	text := `failed calling webhook "` + in.hook().Name + `": failed to call webhook: Post "https://` +
		in.service.Name + `.shop.svc:443/check?timeout=10s": ` + reason
	match, _ := symptom.Parse(text)
	in.probes.Call = &snapshot.Call{Symptom: match.Symptom, Error: text}
}

// stall leaves the pod waiting to start.
func (in *install) stall() {
	in.pod.Status = corev1.PodStatus{}
	in.handshakes, in.probes = nil, snapshot.HookProbes{}
}

func (in *install) objects() []metav1.Object {
	objects := append([]metav1.Object{in.config, in.service, in.deployment}, in.extra...)
	if in.pod != nil {
		in.pod.Spec = *in.deployment.Spec.Template.Spec.DeepCopy()
		if in.podSpec != nil {
			in.podSpec(&in.pod.Spec)
		}
		objects = append(objects, in.pod)
	}
	if in.secret != nil {
		objects = append(objects, in.secret)
	}
	return objects
}

// snapshotOf reads the installs as a cluster would be read, with arrange choosing
// the objects and their order.
func snapshotOf(now time.Time, arrange func([]metav1.Object) []metav1.Object, installs ...*install) *snapshot.Snapshot {
	snap := &collect.Builder{Snapshot: &snapshot.Snapshot{Taken: now, Version: "v1.34.3", Searched: true}}
	var objects []metav1.Object
	for _, in := range installs {
		objects = append(objects, in.objects()...)
	}
	for _, object := range arrange(objects) {
		snap.Add(object, nil)
	}
	namespace := snap.Namespace(shop)
	namespace.Explored, namespace.CertificatesKnown = true, true
	for _, service := range namespace.Services {
		service.PodsKnown = true
	}
	for _, in := range installs {
		if in.secret == nil {
			namespace.Secrets = append(namespace.Secrets, &snapshot.Secret{Meta: snapshot.Meta{Namespace: shop, Name: in.service.Name + "-id"}, Absent: true})
			slices.SortFunc(namespace.Secrets, func(a, b *snapshot.Secret) int { return strings.Compare(a.Name, b.Name) })
		}
		for _, hook := range snap.Hooks {
			if hook.Object == in.config.Name {
				hook.Probes = in.probes
			}
		}
		for _, pod := range namespace.Pods {
			if in.pod != nil && pod.Name == in.pod.Name {
				pod.Handshakes, pod.Events = in.handshakes, in.events
			}
		}
	}
	snap.Finish()
	for _, in := range installs {
		if in.after != nil {
			in.after(snap.Snapshot)
		}
	}
	return snap.Snapshot
}

func asGiven(objects []metav1.Object) []metav1.Object { return objects }

func run(installs ...*install) *diagnose.Result {
	return diagnose.Run(snapshotOf(time.Now(), asGiven, installs...), plan.Answers{})
}

func toJSON(t interface{ Fatal(...any) }, value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// writes lists a plan's changes as "patch Secret shop/x data.tls.crt ...".
func writes(t *testing.T, p plan.Plan) []string {
	t.Helper()
	var lines []string
	for _, change := range p.Changes {
		words := []string{string(change.Action), change.Object.String()}
		for _, edit := range change.Edits {
			words = append(words, edit.Path.String())
		}
		if change.Temporary {
			words = append(words, "for now")
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}
