package diagnose_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func secretSource(name string) corev1.VolumeProjection {
	return corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
}

// project fills the certificate's directory from its Secret and another source.
func project(in *install, other corev1.VolumeProjection) {
	in.deployment.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{secretSource(in.secret.Name), other}},
	}
}

func keyApart(in *install) {
	project(in, secretSource("gate-key"))
	delete(in.secret.Data, "tls.key")
	in.extra = append(in.extra, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "gate-key"}, Data: map[string][]byte{"tls.key": in.leaf.KeyPEM},
	})
}

func certificateInConfigMap(in *install) {
	project(in, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{}})
	in.secret.Data = map[string][]byte{"tls.key": in.leaf.KeyPEM}
}

func onePerNode(in *install) {
	spec := &in.deployment.Spec
	spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromString("25%"))}
	spec.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: spec.Selector, TopologyKey: corev1.LabelHostname}},
	}}
}

// layoutCases arrange their Secrets, ports and pods otherwise than the fixtures do.
var layoutCases = []ruleCase{
	{name: "the key has a Secret of its own", spoil: keyApart},
	{
		name: "a pair in two Secrets is trusted again", cause: diagnose.CABundleStale, writes: []string{caBundle},
		spoil: func(in *install) {
			keyApart(in)
			in.hook().ClientConfig.CABundle = issue(pki.Authority("other"), nil).CertPEM
		},
	},
	{
		name: "a pair in two Secrets is not replaced by half", cause: diagnose.CertExpired, says: "its key where", writes: []string{},
		spoil: func(in *install) { lives(-2*day, -day)(in); keyApart(in) },
	},
	{name: "the certificate is in a ConfigMap", spoil: certificateInConfigMap},
	{
		name: "a certificate in a ConfigMap keeps its key", cause: diagnose.CertExpired, writes: []string{},
		spoil: func(in *install) { lives(-2*day, -day)(in); certificateInConfigMap(in) },
	},
	{
		name: "a Secret that is mounted whole needs its certificate", cause: diagnose.CertSecretInvalid, warning: true,
		spoil: func(in *install) { delete(in.secret.Data, "tls.crt") },
	},
	{
		name: "a CA under the conventional keys is not overwritten", cause: diagnose.CertExpired,
		writes: []string{caBundle, "patch Secret shop/gate-id data.server.crt data.server.key", restart},
		spoil: func(in *install) {
			lives(-2*day, -day)(in)
			in.secret.Data = map[string][]byte{"tls.crt": in.ca.CertPEM, "tls.key": in.ca.KeyPEM, "server.crt": in.leaf.CertPEM, "server.key": in.leaf.KeyPEM}
		},
	},
	{
		name: "a second Service with a certificate of its own keeps its caBundle", cause: diagnose.CertExpired,
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt", restart},
		spoil: func(in *install) {
			lives(-2*day, -day)(in)
			side := newInstall("side")
			side.service.Spec.Selector, side.service.Spec.Ports[0].TargetPort.IntVal = in.service.Spec.Selector, 9443
			project(in, secretSource(side.secret.Name))
			in.extra = append(in.extra, side.config, side.service, side.secret)
			in.handshakes = append(in.handshakes, snapshot.Handshake{Port: 9443, Outcome: snapshot.OK, Chain: side.handshakes[0].Chain})
		},
	},
	{
		name: "a canary's own certificate is the one replaced", cause: diagnose.ReplicasDisagree,
		writes: []string{
			caBundle, "patch Secret shop/trial-id data.tls.crt data.tls.key data.ca.crt", strings.Replace(restart, "gate", "trial", 1),
		},
		spoil: func(in *install) {
			canary := newInstall("trial")
			canary.service, canary.ca = in.service, in.ca
			lives(-2*day, -day)(canary)
			canary.pod.Labels["app"], canary.deployment.Spec.Template.Labels["app"] = "gate", "gate"
			in.extra = append(in.extra, canary.objects()[2:]...)
			in.after = func(s *snapshot.Snapshot) { s.Namespace(shop).Pods[1].Handshakes = canary.handshakes }
		},
	},
	{
		name: "a wrong port with the right certificate loses its connections", cause: diagnose.TargetPortMismatch,
		writes: []string{"patch Service shop/gate spec.ports[0].targetPort", restart},
		spoil: func(in *install) {
			in.deployment.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "webhook", ContainerPort: 9443}, {Name: "metrics", ContainerPort: 8443}}
			in.handshakes = append(in.handshakes, snapshot.Handshake{Port: 9443, Outcome: snapshot.OK, Chain: in.handshakes[0].Chain})
			in.probes.Review.Outcome = snapshot.NoSuchPath
		},
	},
	{
		name: "a broken pod makes way for the successor that it repels", cause: diagnose.CertExpired, says: "maxUnavailable",
		spoil: func(in *install) { lives(-2*day, -day)(in); onePerNode(in) },
	},
	{
		name: "one that works does not", cause: diagnose.CertExpiring, warning: true,
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt", restart},
		spoil:  func(in *install) { lives(-358*day, 7*day)(in); onePerNode(in) },
	},
	{
		name: "a Secret that needs more than a certificate is not made", cause: diagnose.CertSecretMissing, says: "dhparam", writes: []string{},
		spoil: func(in *install) {
			in.stall()
			in.secret = nil
			in.deployment.Spec.Template.Spec.Volumes[0].Secret.Items = []corev1.KeyToPath{
				{Key: "tls.crt", Path: "tls.crt"}, {Key: "tls.key", Path: "tls.key"}, {Key: "dhparam", Path: "dhparam"},
			}
		},
	},
}

func TestLayouts(t *testing.T) { checkRules(t, layoutCases) }
