package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var servicePortMismatch = &Cause{
	ID: ServicePortMismatch, Family: Routing,
	Title:       "The Service lacks the hook's port",
	Explanation: "A hook calls port 443 unless it says otherwise, and that must be a port of the Service, not of the container.",
	Tell:        "The port in the hook's clientConfig is not among those that kubectl get service shows.",
	Repair:      "Sets the hook's port to the Service's port that leads to the webhook.",
	Symptoms:    Weights{symptom.ServicePortMissing: 9, symptom.Timeout: 2},
	check: func(q *inquiry) *Finding {
		if _, ok := q.TargetPort(); ok || q.Service == nil || q.Service.Absent || q.Service.ExternalName != "" {
			return nil
		}
		ports := prose.Map(q.Service.Ports, func(p corev1.ServicePort) int32 { return p.Port })
		f := found("The hook calls port %d, which Service %s does not have.", q.Ref.Port, q.Service.Name).
			because("the Service has port %s", prose.List(ports))
		// A lone port needs no proof, unless it is another's: the next repair would move its target.
		if len(ports) > 1 || len(ports) == 1 && backend.SidePort.MatchString(q.Service.Ports[0].Name) {
			ports = snapshot.Filter(ports, func(port int32) bool {
				there := q.inquireAt(q.Service.Ref(port))
				return there.Served != nil && q.ForHost(there.Served[0])
			})
		}
		if len(ports) != 1 || q.Hooks[0].URL != "" {
			return f.repairedBy(byHand("set the port of %s to the one of Service %s that leads to the webhook", prose.Registrations(q.Hooks), q.Name))
		}
		return f.repairedBy(q.callPort(ports[0]))
	},
}

var targetPortMismatch = &Cause{
	ID: TargetPortMismatch, Family: Routing,
	Title:       "The Service leads to the wrong port of the pod",
	Explanation: "The targetPort is closed, is a name that no container declares, or is the health or metrics port, which answer in plain HTTP or with a certificate for localhost.",
	Tell:        "With kubectl port-forward, another port of the pod serves the right certificate.",
	Repair:      "Has the hook call a port of the Service that leads to the right certificate, or else sets the targetPort there. A port that serves something else is kept, and a new one added.",
	Symptoms:    Weights{symptom.ConnectionRefused: 5, symptom.HTTPResponse: 6, symptom.WrongName: 3, symptom.NoEndpoints: 2, symptom.PathNotFound: 2},
	Clues:       []symptom.Clue{symptom.Localhost, symptom.ReadyEndpoint},
	check:       checkTargetPort,
}

func checkTargetPort(q *inquiry) *Finding {
	target, ok := q.TargetPort()
	running := snapshot.Filter(q.Pods, (*snapshot.Pod).Running)
	if !ok || len(running) == 0 {
		return nil
	}
	f := found("Service %s sends the hook's traffic to port %s, where the webhook does not listen.", q.Service.Name, target.String())
	f.Source = q.Service.Source
	pod, right := q.rightPort()
	undeclared := !slices.ContainsFunc(running, func(p *snapshot.Pod) bool { return q.Target(p) != 0 })
	if undeclared {
		f.because("no container of pod %s declares a port named %s", running[0].Name, target.StrVal)
	}
	switch ports := running[0].Spec.Ports(); {
	case pod != nil:
		if handshake := q.Answer(pod); handshake != nil {
			f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: pod}))
		}
		p := q.retarget(right)
		if q.Working && q.Served != nil {
			// The API server trusts the wrong port, and keeps its connection there alive.
			p = q.thenRestart(p.Changes, p.Summary)
			p.Lasting = lasting(q.Service.Meta)
		}
		return f.because("port %d serves the webhook's certificate", right).repairedBy(q.reach(pod, right, p))
	case undeclared:
	case len(q.Answers) == 0 && len(ports) > 0 && !slices.Contains(ports, target.IntVal) && target.Type == intstr.Int &&
		(q.Route() == snapshot.Closed || q.OnlyErrorSays(symptom.ConnectionRefused) && !q.NoEndpoints()):
		f.because("the port is closed, and pod %s names only %s", running[0].Name, prose.List(ports))
	default:
		return nil
	}
	return f.repairedBy(byHand("set the targetPort of Service %s to the port on which the program serves the webhook", q.Name))
}

var (
	webhookPortName = regexp.MustCompile(`(?i)webhook|admission|conver`)
)

// rightPort finds a port, other than the target, that serves the webhook.
func (q *inquiry) rightPort() (*snapshot.Pod, int32) {
	serves := func(h *snapshot.Handshake) bool {
		return h != nil && len(h.Chain) > 0 &&
			(q.ForHost(h.Chain[0]) || q.Secret != nil && q.Secret.Mount != nil && q.Secret.Holds(h.Chain) && !q.ForAnotherService(h.Chain))
	}
	// A metrics port may share the certificate, and then only names tell them apart.
	likeness := func(pod *snapshot.Pod, port int32) int {
		if slices.ContainsFunc(pod.Spec.PortNames(port), webhookPortName.MatchString) {
			return 1
		}
		return 0
	}
	onTarget := q.BeyondPortForward() || slices.ContainsFunc(q.Pods, func(p *snapshot.Pod) bool { return serves(q.Answer(p)) })
	// Where the API server verifies nothing, any certificate is the right one.
	onTarget = onTarget || q.Served != nil && !q.Verified()
	if onTarget && len(q.ReviewedWith(snapshot.NoSuchPath)) == 0 {
		return nil, 0
	}
	for _, pod := range q.Pods {
		others := snapshot.Filter(pod.Handshakes, func(h snapshot.Handshake) bool {
			return h.Port != q.Target(pod) && serves(&h) && (!onTarget || likeness(pod, h.Port) > likeness(pod, q.Target(pod)))
		})
		if len(others) > 0 && (q.Target(pod) == 0 || q.Answer(pod) != nil) {
			return pod, slices.MaxFunc(others, func(a, b snapshot.Handshake) int { return likeness(pod, a.Port) - likeness(pod, b.Port) }).Port
		}
	}
	return nil, 0
}

// reach leads the hooks to a port of a pod: by a port of the Service that leads there
// already, by moving their own port's target, or by a new port.
func (q *inquiry) reach(pod *snapshot.Pod, port int32, retarget plan.Plan) plan.Plan {
	if q.Hooks[0].URL != "" {
		return retarget
	}
	ports := q.Service.Ports
	if i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool {
		return p.Protocol == corev1.ProtocolTCP && pod.Spec.Target(p.TargetPort) == port
	}); i >= 0 {
		return either(q.callPort(ports[i].Port), retarget)
	}
	if q.Service.PortIndex(port) >= 0 {
		return retarget
	}
	var c changes
	at := plan.Field("spec", "ports")
	if ports[0].Name == "" {
		// A Service with several ports must name them all.
		c.patch(serviceObject(q.Service), replace(at.At(0).Field("name"), "", "port-"+strconv.Itoa(int(ports[0].Port))))
	}
	c.patch(serviceObject(q.Service), plan.Edit{Path: at.Named("tenterhook-" + strconv.Itoa(int(port))), To: map[string]any{
		"name": "tenterhook-" + strconv.Itoa(int(port)), "port": port, "protocol": "TCP", "targetPort": port,
	}})
	added := q.callPort(port)
	added.Summary, added.Changes = fmt.Sprintf("add port %d to Service %s, and %s", port, q.Service.Name, added.Summary), append(c, added.Changes...)
	return either(retarget, added)
}

func (q *inquiry) callPort(port int32) plan.Plan {
	p := q.repoint(q.Service.Ref(port))
	p.Summary = fmt.Sprintf("call port %d in %s", port, prose.Registrations(q.Hooks))
	return p
}

func (q *inquiry) retarget(port int32) plan.Plan {
	var c changes
	c.patch(serviceObject(q.Service), targetEdit(q.Service, q.Service.PortIndex(q.Ref.Port), port))
	return plan.Plan{Summary: fmt.Sprintf("set the targetPort of Service %s to %d", q.Service.Name, port), Changes: c, Lasting: lasting(q.Service.Meta)}
}

func targetEdit(service *snapshot.Service, index int, port any) plan.Edit {
	return replace(plan.Field("spec", "ports").At(index).Field("targetPort"), service.Ports[index].TargetPort, port)
}
