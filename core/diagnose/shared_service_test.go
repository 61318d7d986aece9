package diagnose_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func nameThePort(in *install, name string) {
	in.service.Spec.Ports[0].Name, in.service.Spec.Ports[0].TargetPort = name, intstr.FromString(name)
	in.deployment.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: name, ContainerPort: 8443}}
}

// shareService puts a site that runs well behind a second port of the hook's Service.
func shareService(in *install) *install {
	nameThePort(in, "hook")
	site := newInstall("front")
	nameThePort(site, "web")
	site.service.Spec.Ports[0].Port, site.deployment.Spec.Replicas = 80, new(int32(3))
	site.deployment.Spec.Template.Spec.Volumes = nil
	in.service.Spec.Ports, in.service.Spec.Selector = append(in.service.Spec.Ports, site.service.Spec.Ports[0]), map[string]string{"part-of": shop}
	for _, each := range []*install{in, site} {
		each.pod.Labels["part-of"], each.deployment.Spec.Template.Labels["part-of"] = shop, shop
	}
	site.secret = nil
	in.extra = append(in.extra, site.objects()[2:]...)
	return site
}

func justCreated(in *install) {
	in.stall()
	in.pod.CreationTimestamp = metav1.NewTime(time.Now())
}

// sharedServiceCases have pods behind the Service that are not behind the hook's port.
var sharedServiceCases = []ruleCase{
	{name: "a Service has a port for each of two workloads", spoil: func(in *install) { shareService(in) }},
	{
		name: "its pod is stuck beside another port's", cause: diagnose.BackendDown, says: "describe pod gate-abc-1", writes: []string{},
		spoil: func(in *install) { shareService(in); in.stall() },
	},
	{
		name: "its pod is starting beside another port's", cause: diagnose.BackendStarting, says: "pod gate-abc-1 is",
		spoil: func(in *install) { shareService(in); justCreated(in) },
	},
	{
		name: "a start behind another port is not its own", cause: diagnose.BackendDown,
		spoil: func(in *install) { justCreated(shareService(in)); in.stall() },
	},
	{
		name: "it is scaled to zero beside another port's pods", cause: diagnose.BackendDown, writes: []string{"patch Deployment shop/gate spec.replicas"},
		spoil: func(in *install) { shareService(in); scaledToZero(in) },
	},
	{
		name: "it lacks its Secret beside another port's pods", cause: diagnose.CertSecretMissing, says: "Deployment gate needs",
		spoil: func(in *install) { shareService(in); in.stall(); in.secret = nil },
	},
	{
		name: "another port's pod serves the same certificate", cause: diagnose.BackendDown, says: "Deployment gate has no pod that is ready", writes: []string{},
		spoil: func(in *install) {
			shareService(in)
			served := in.handshakes
			in.stall()
			in.after = func(s *snapshot.Snapshot) { s.Namespace(shop).Pods[0].Handshakes = served }
		},
	},
	{
		name: "no workload has the port's name", cause: diagnose.TargetPortMismatch, says: "declares a port named hook",
		spoil: func(in *install) { shareService(in); in.deployment.Spec.Template.Spec.Containers[0].Ports = nil },
	},
	{
		name: "only the wrong workload has the port's name", cause: diagnose.SelectorMatchesForeignPods, says: "but Deployment gate serves it",
		spoil: func(in *install) { shareService(in); in.service.Spec.Ports[0].TargetPort.StrVal = "web" },
	},
	{
		name: "a rollout renames the port", cause: diagnose.BackendStarting,
		spoil: func(in *install) {
			old := in.pod.DeepCopy()
			old.Name, old.Spec = "gate-old-1", *in.deployment.Spec.Template.Spec.DeepCopy()
			in.extra = append(in.extra, old)
			nameThePort(in, "hook")
			justCreated(in)
		},
	},
	{
		name: "only another port has endpoints, and the pods are unknown", cause: diagnose.BackendDown, says: "no ready endpoint",
		spoil: func(in *install) {
			in.service.Spec.Selector, in.probes = nil, snapshot.HookProbes{}
			in.after = func(s *snapshot.Snapshot) {
				service := s.Namespace(shop).Service("gate")
				service.PodsKnown, service.Endpoints, service.EmptyPorts = false, new(2), []int32{443}
			}
		},
	},
}

func TestOnlyThePodsOfTheHooksPortCount(t *testing.T) { checkRules(t, sharedServiceCases) }
