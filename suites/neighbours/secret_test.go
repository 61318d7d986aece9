package neighbours

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenterhook/tenterhook/core/pki"
)

const publicHost = "shop.example.com"

// otherKeys returns values that have nothing to do with the serving certificate,
// under names that suggest they have.
func otherKeys() (map[string][]byte, error) {
	database, err := pki.Issue(pki.Authority("database-ca"), nil)
	if err != nil {
		return nil, err
	}
	signer, err := pki.Issue(pki.Server("tokens"), nil)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		"root-password":     []byte("open sesame"),
		"cache-password":    []byte("swordfish"),
		"api-key":           []byte("0123456789abcdef"),
		"keystore-password": []byte("changeit"),
		"signing.key":       signer.KeyPEM,
		"db-ca.crt":         database.CertPEM,
	}, nil
}

func (s *site) addKeys(ctx context.Context, data map[string][]byte) error {
	if err := edit(ctx, s, s.secret(), func(secret *corev1.Secret) { maps.Copy(secret.Data, data) }); err != nil {
		return err
	}
	s.keep("the Secret's other keys", s.secretValues(slices.Collect(maps.Keys(data))...))
	return nil
}

// access gives a pod the backend's Secret, and returns the keys that it gets:
// none, for all of them.
type access func(s *site, pod *corev1.PodSpec, optional *bool) []string

func (s *site) mountWhole(pod *corev1.PodSpec, optional *bool) []string {
	mount(pod, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: s.app.Secret, Optional: optional}})
	return nil
}

func (s *site) mountCA(pod *corev1.PodSpec, optional *bool) []string {
	items := []corev1.KeyToPath{{Key: s.app.CAKey, Path: "ca.pem"}}
	mount(pod, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: s.app.Secret, Items: items, Optional: optional}})
	// Clients in the cluster may use any name of the Service. Certificates for the
	// wrong name tend to have the longest.
	host := s.app.Host() + ".cluster.local"
	s.keepWorking("verifying "+host+" with the mounted CA", func(ctx context.Context) error { return s.trustsBackend(ctx, host) })
	return []string{s.app.CAKey}
}

func (s *site) readVariable(pod *corev1.PodSpec, optional *bool) []string {
	pod.Containers[0].Env = []corev1.EnvVar{{Name: "PEER", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: s.app.Secret}, Key: s.app.CertKey, Optional: optional,
	}}}}
	return []string{s.app.CertKey}
}

func (s *site) readEnvironment(pod *corev1.PodSpec, optional *bool) []string {
	pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: s.app.Secret}, Optional: optional,
	}}}
	return nil
}

func mount(pod *corev1.PodSpec, source corev1.VolumeSource) {
	pod.Volumes = []corev1.Volume{{Name: "shared", VolumeSource: source}}
	pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "shared", MountPath: "/shared"}}
}

// addConsumer runs another workload that uses the backend's Secret.
func (s *site) addConsumer(ctx context.Context, name string, run workload, use access) error {
	// Only so can it start where the Secret was never filled.
	optional := s.Fixture.Secret == nil || len(s.Fixture.Secret.Data[s.app.CAKey]) == 0
	template := s.podTemplate(name)
	s.keep("what "+name+" gets from the Secret", s.secretValues(use(s, &template.Spec, &optional)...))
	return run(s, ctx, template)
}

// addIngress serves the backend's certificate to the public.
func (s *site) addIngress(ctx context.Context) error {
	s.keep("the certificate of the Ingress", s.secretValues(s.app.CertKey, s.app.KeyKey))
	return s.place(ctx, &networkingv1.Ingress{ObjectMeta: s.meta("storefront"), Spec: networkingv1.IngressSpec{
		TLS: []networkingv1.IngressTLS{{Hosts: []string{publicHost}, SecretName: s.app.Secret}},
		DefaultBackend: &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
			Name: "storefront", Port: networkingv1.ServiceBackendPort{Number: 80},
		}},
	}})
}
