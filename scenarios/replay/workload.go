package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
)

const (
	// account runs every stand-in. One of the bundle's might have rights here.
	account = "tenterhook-stand-in"
	// absentImage is on no node, and is never pulled.
	absentImage = "tenterhook.local/absent:dev"
	mountRoot   = "/etc/stand-in/"
)

// metaOf keeps a name and its labels. Annotations make other programs act, so
// each kind of object adds the few that it needs.
func metaOf(meta snapshot.Meta, annotations ...string) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: maps.Clone(meta.Labels)}
	for _, key := range append(annotations, snapshot.HelmRelease, snapshot.ArgoTracking) {
		if value, ok := meta.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&kept, key, value)
		}
	}
	return kept
}

func (s *standIn) object(cluster scenarios.Cluster, replicas int32) kube.Object {
	selector := s.Selector.DeepCopy()
	if selector == nil {
		selector = &metav1.LabelSelector{MatchLabels: maps.Clone(s.PodLabels)}
	}
	template := s.template(cluster)
	switch s.Kind {
	case "StatefulSet":
		return &appsv1.StatefulSet{ObjectMeta: metaOf(s.Meta), Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector, Template: template}}
	case "DaemonSet":
		if replicas == 0 {
			template.Spec.NodeSelector = noNode()
		}
		return &appsv1.DaemonSet{ObjectMeta: metaOf(s.Meta), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	}
	return &appsv1.Deployment{ObjectMeta: metaOf(s.Meta), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
}

func noNode() map[string]string { return map[string]string{standInLabel: "unschedulable"} }

func (s *standIn) template(cluster scenarios.Cluster) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(s.PodLabels)}}
	t.Spec = corev1.PodSpec{
		ServiceAccountName:           account,
		AutomountServiceAccountToken: new(s.image != server.Image || s.state == noRootCA),
		EnableServiceLinks:           new(false),
		SecurityContext:              &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(65532))},
	}
	switch {
	case s.onKubeletPort && !s.spec().HostNetwork && cluster.Supports(scenarios.SharedAddress):
		t.Annotations = map[string]string{scenarios.SharedAddressAnnotation: "true"}
	case s.onKubeletPort:
		t.Spec.HostNetwork = true
	case slices.ContainsFunc(s.listening(), func(port int32) bool { return port < 1024 }):
		t.Spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	}

	for i, p := range s.programs {
		c := corev1.Container{
			Name: fmt.Sprintf("port-%d", p.port), Image: cluster.Image(server.Image), ImagePullPolicy: corev1.PullNever,
			Args:            slices.Concat([]string{fmt.Sprintf("--port=%d", p.port)}, p.flags, p.faultFlags),
			ReadinessProbe:  &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5},
			SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
		}
		c.ReadinessProbe.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(p.port)}
		if p.secret != nil {
			addCertificate(&t.Spec, &c, p.secret)
		}
		if i == 0 {
			c.Name, c.Image = s.container.Name, cluster.Image(s.image)
			s.completeMain(&t.Spec, &c)
			s.holdBack(&t.Spec, &c)
		}
		// The kubelet would expand $(NAME) in a path from the bundle.
		for i, arg := range c.Args {
			c.Args[i] = strings.ReplaceAll(arg, "$", "$$")
		}
		t.Spec.Containers = append(t.Spec.Containers, c)
	}
	return t
}

// listening lists the ports that the stand-in opens.
func (s *standIn) listening() []int32 {
	ports := []int32{s.healthPort, s.metricsPort}
	for _, p := range s.programs {
		ports = append(ports, p.port)
	}
	return lists.Filter(ports, func(port int32) bool { return port != 0 })
}

// completeMain adds what only the webhook's own container has.
func (s *standIn) completeMain(pod *corev1.PodSpec, c *corev1.Container) {
	// A Service may name the port of any container.
	for _, container := range s.spec().Containers {
		for _, port := range container.Ports {
			known := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool {
				return p.ContainerPort == port.ContainerPort || p.Name != "" && p.Name == port.Name
			})
			// On the node's network, a declared port is a port of the node.
			if !known && port.Protocol == corev1.ProtocolTCP && (!s.onKubeletPort || slices.Contains(s.listening(), port.ContainerPort)) {
				c.Ports = append(c.Ports, corev1.ContainerPort{Name: port.Name, ContainerPort: port.ContainerPort})
			}
		}
	}
	if s.metricsPort != 0 {
		c.Args = append(c.Args, fmt.Sprintf("--metrics-port=%d", s.metricsPort))
	}
	if s.healthPort != 0 {
		c.Args = append(c.Args, fmt.Sprintf("--health-port=%d", s.healthPort))
		c.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(s.healthPort)}}
	}
	for builtIn, name := range s.readsSecrets() {
		c.Args = append(c.Args, "--secret-alias="+builtIn+"="+name)
	}
	slices.Sort(c.Args[1:])

	if secret := s.programs[0].secret; secret != nil && secret.Mount == nil && slices.Contains(s.Template.Mentions, secret.Name) {
		c.Env = []corev1.EnvVar{{Name: "CERTIFICATE_SECRET", Value: secret.Name}}
	}
	// Its other Secrets may hold the pod up, or tie it to a Service.
	for _, mount := range s.Template.Mounts {
		if s.facts.Namespace.Secret(mount.Secret) != nil && !s.mountsForProgram(mount.Secret) {
			addMount(pod, c, &mount)
		}
	}
}

func (s *standIn) mountsForProgram(secret string) bool {
	return slices.ContainsFunc(s.programs, func(p *program) bool { return p.secret != nil && p.secret.Mount != nil && p.secret.Name == secret })
}

// readsSecrets maps the Secrets built into the stand-in's images, the present one
// and the right one, to those that they are to read instead.
func (s *standIn) readsSecrets() map[string]string {
	if s.image == server.Image {
		return nil
	}
	secrets := map[string]string{server.BuiltInSecret(s.image): s.programs[0].secret.Name}
	if s.ownSecret != nil {
		secrets[server.BuiltInSecret(server.ServingImage)] = s.ownSecret.Name
	}
	return secrets
}

// holdBack keeps the pods from getting further than the originals did.
func (s *standIn) holdBack(pod *corev1.PodSpec, c *corev1.Container) {
	switch s.state {
	case unschedulable:
		pod.NodeSelector = noNode()
	case unpullable:
		c.Image = absentImage
	case crashing:
		c.Args = append(c.Args, "--exits-as-captured")
	case unready:
		c.Args = append(c.Args, "--hold-readiness")
	}
}

func addCertificate(pod *corev1.PodSpec, c *corev1.Container, secret *backend.ServingSecret) {
	if secret.Mount != nil {
		c.Args = append(c.Args, "--cert-dir="+addMount(pod, c, secret.Mount))
	}
	if secret.CertKey != corev1.TLSCertKey || secret.KeyKey != corev1.TLSPrivateKeyKey {
		c.Args = append(c.Args, "--cert-name="+secret.CertKey, "--key-name="+secret.KeyKey)
	}
}

// addMount mounts a Secret, each key under its own name, and returns where.
func addMount(pod *corev1.PodSpec, c *corev1.Container, mount *snapshot.Mount) string {
	i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Secret.SecretName == mount.Secret })
	if i < 0 {
		volume := corev1.Volume{Name: dnsLabel(mount.Volume)}
		// The Secrets of a projected volume share its name.
		if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			volume.Name += fmt.Sprintf("-%d", len(pod.Volumes))
		}
		volume.Secret = &corev1.SecretVolumeSource{SecretName: mount.Secret, Optional: new(mount.Optional)}
		for _, key := range mount.Keys {
			volume.Secret.Items = append(volume.Secret.Items, corev1.KeyToPath{Key: key, Path: key})
		}
		i, pod.Volumes = len(pod.Volumes), append(pod.Volumes, volume)
	}
	name := pod.Volumes[i].Name
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mountRoot + name, ReadOnly: true})
	return mountRoot + name
}

// accountIn returns the stand-ins' ServiceAccount for a namespace, with the right
// to read the Secrets that they do not mount.
func (m *model) accountIn(namespace string) []kube.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: account}
	objects := []kube.Object{&corev1.ServiceAccount{ObjectMeta: meta}}
	var names []string
	for _, s := range m.standIns {
		if s.Namespace == namespace {
			names = slices.AppendSeq(names, maps.Values(s.readsSecrets()))
		}
	}
	if len(names) == 0 {
		return objects
	}
	slices.Sort(names)
	return append(objects,
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: slices.Compact(names), Verbs: []string{"get"},
		}}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: account},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
		})
}

// serviceObject is always a Service of the cluster's own pods, or of none.
func (m *model) serviceObject(service *snapshot.Service) *corev1.Service {
	var annotations []string
	if !m.snap.Platform.OpenShift {
		annotations = []string{snapshot.OpenShiftSecret, snapshot.OpenShiftSecretAlpha}
	}
	object := &corev1.Service{ObjectMeta: metaOf(service.Meta, annotations...), Spec: corev1.ServiceSpec{Selector: maps.Clone(service.Selector)}}
	if headless(service) || len(service.Ports) == 0 {
		object.Spec.ClusterIP = corev1.ClusterIPNone
	}
	for _, port := range service.Ports {
		object.Spec.Ports = append(object.Spec.Ports, corev1.ServicePort{Name: port.Name, Protocol: port.Protocol, Port: port.Port, TargetPort: port.TargetPort})
	}
	return object
}
