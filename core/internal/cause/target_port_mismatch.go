package cause

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var targetPortMismatch = &Cause{
	ID: "target-port-mismatch", Family: Routing,
	Title:       "The Service leads to the wrong port of the pod",
	Explanation: "The targetPort is closed, is a name that no container declares, or is the health or metrics port, which answer in plain HTTP or with a certificate for localhost.",
	Tell:        "With kubectl port-forward, another port of the pod serves the right certificate.",
	Repair:      "Has the hook call a port of the Service that leads to the right certificate, or else sets the targetPort there. A port that serves something else is kept, and a new one added.",
	Symptoms:    Weights{symptom.ConnectionRefused: 5, symptom.HTTPResponse: 6, symptom.WrongName: 3, symptom.NoEndpoints: 2, symptom.PathNotFound: 2},
	Clues:       []symptom.Clue{symptom.Localhost, symptom.ReadyEndpoint},
	check:       checkTargetPort,
	inFiles:     manifestCheck.targetPort,
}

func checkTargetPort(q *input) *Finding {
	target, ok := q.TargetPort()
	running := lists.Filter(q.Pods, (*snapshot.Pod).Running)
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
		return f.because("port %d serves the webhook's certificate", right).repairedBy(q.remedy.Reach(pod, right))
	case undeclared:
	case len(q.Answers) == 0 && len(ports) > 0 && !slices.Contains(ports, target.IntVal) && target.Type == intstr.Int &&
		(q.Route() == snapshot.Closed || q.OnlyErrorSays(symptom.ConnectionRefused) && !q.NoEndpoints()):
		f.because("the port is closed, and pod %s names only %s", running[0].Name, prose.List(ports))
	default:
		return nil
	}
	return f.repairedBy(remedy.ByHand("set the targetPort of Service %s to the port on which the program serves the webhook", q.Name))
}

func (u portUse) side() bool { return sidePortName.MatchString(u.name) }

func (u portUse) webhook() bool { return webhookPortName.MatchString(u.name) && !u.side() }

func portUses(spec *snapshot.PodSpec) []portUse {
	var uses []portUse
	for _, container := range spec.Containers {
		for _, listener := range container.Listeners {
			uses = append(uses, portUse{listener.Name, listener.Port, true})
		}
		for _, declared := range container.Ports {
			uses = append(uses, portUse{declared.Name, declared.ContainerPort, false})
		}
	}
	return uses
}

func (q manifestCheck) targetPort() *Finding {
	target, ok := q.TargetPort()
	if !ok || len(q.Workloads) == 0 {
		return nil
	}
	w := q.Workloads[0]
	f := found("Service %s sends the hook's traffic to port %s, where the webhook will not listen.", q.Service.Name, target.String()).at(q.Service.Source).
		repairedBy(remedy.ByHand("make the targetPort of Service %s, the containerPort and the program's own setting agree", q.Service.Name))
	port := w.Template.Target(target)
	if port == 0 {
		return f.because("no container of %s declares a port named %s", w, target.StrVal)
	}
	uses := portUses(&w.Template)
	here := lists.Filter(uses, func(u portUse) bool { return u.port == port })
	if slices.ContainsFunc(here, func(u portUse) bool { return u.set && !u.side() }) {
		return nil
	}
	meant := slices.ContainsFunc(here, portUse.webhook)
	aside := !meant && slices.ContainsFunc(here, portUse.side)
	if aside {
		f.because("in %s, %s", w, lists.Filter(here, portUse.side)[0])
	}
	var doubt *portUse
	for _, other := range lists.Filter(uses, func(u portUse) bool { return u.port != port && !u.side() }) {
		declared := slices.ContainsFunc(uses, func(u portUse) bool { return u.port == other.port && !u.set })
		// A program with a declared port for each may well have two servers.
		second := declared && len(here) > 0 && !aside
		unusual := len(here) == 0 && !slices.Contains(usualPorts, port)
		switch {
		case other.set && other.webhook() && !second,
			other.set && ownPortFlag.MatchString(other.name) && (unusual || !declared && len(here) > 0 && len(w.Template.Containers) == 1),
			other.webhook() && (aside || unusual):
			return f.because("in %s, %s", w, other)
		case len(here) == 0 && (other.webhook() || unusual && !other.set):
			doubt = &other
		}
	}
	if doubt == nil {
		return nil
	}
	f.Summary = fmt.Sprintf("Service %s sends the hook's traffic to port %d, which %s does not mention.", q.Service.Name, port, w)
	return f.because("in %s, %s", w, doubt).warningIf(true)
}
