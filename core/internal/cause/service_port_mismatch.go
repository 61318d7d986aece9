package cause

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var servicePortMismatch = &Cause{
	ID: "service-port-mismatch", Family: Routing,
	Title:       "The Service lacks the hook's port",
	Explanation: "A hook calls port 443 unless it says otherwise, and that must be a port of the Service, not of the container.",
	Tell:        "The port in the hook's clientConfig is not among those that kubectl get service shows.",
	Repair:      "Sets the hook's port to the Service's port that leads to the webhook.",
	Symptoms:    Weights{symptom.ServicePortMissing: 9, symptom.Timeout: 2},
	check:       checkServicePort,
}

func checkServicePort(in *input) *Finding {
	if _, ok := in.TargetPort(); ok || in.Service == nil || in.Service.Absent || in.Service.ExternalName != "" {
		return nil
	}
	ports := lists.Map(in.Service.Ports, func(p corev1.ServicePort) int32 { return p.Port })
	f := found("The hook calls port %d, which Service %s does not have.", in.Ref.Port, in.Service.Name).
		because("the Service has port %s", prose.List(ports)).
		orEdit("set the port of %s to one of Service %s, or give the Service port %d", prose.Registrations(in.Hooks), in.Service.Name, in.Ref.Port)
	// A lone port needs no proof, unless it is another's: the next repair would move its target.
	if len(ports) > 1 || len(ports) == 1 && backend.SidePort.MatchString(in.Service.Ports[0].Name) {
		ports = lists.Filter(ports, func(port int32) bool {
			there := in.inputAt(backend.RefTo(in.Service, port))
			return there.Served != nil && in.ForHost(there.Served[0])
		})
	}
	if len(ports) != 1 || in.Hooks[0].URL != "" {
		return f.repairedBy(remedy.ByHand("set the port of %s to the one of Service %s that leads to the webhook", prose.Registrations(in.Hooks), in.Name))
	}
	return f.repairedBy(in.remedy.CallPort(ports[0]))
}
