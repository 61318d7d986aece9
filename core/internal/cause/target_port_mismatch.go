package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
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
}

func checkTargetPort(in *input) *Finding {
	target, ok := in.TargetPort()
	running := lists.Filter(in.Pods, backend.Running)
	if !ok || len(running) == 0 {
		return nil
	}
	f := found("Service %s sends the hook's traffic to port %s, where the webhook does not listen.", in.Service.Name, target.String())
	f.Source = in.Service.Source
	pod, right := in.rightPort()
	undeclared := !slices.ContainsFunc(running, func(p *snapshot.Pod) bool { return in.Target(p) != 0 })
	if undeclared {
		f.because("no container of pod %s declares a port named %s", running[0].Name, target.StrVal)
	}
	switch ports := podspec.Ports(&running[0].Spec); {
	case pod != nil:
		if handshake := in.Answer(pod); handshake != nil {
			f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: pod}))
		}
		return f.because("port %d serves the webhook's certificate", right).repairedBy(in.remedy.Reach(pod, right))
	case undeclared:
	case in.Snapshot.InFiles:
		return in.contradictedBySpec(f, in.Workloads[0], target)
	case len(in.Answers) == 0 && len(ports) > 0 && !slices.Contains(ports, target.IntVal) && target.Type == intstr.Int &&
		(in.Route() == snapshot.Closed || in.OnlyErrorSays(symptom.ConnectionRefused) && !in.NoEndpoints()):
		f.because("the port is closed, and pod %s names only %s", running[0].Name, prose.List(ports))
	default:
		return nil
	}
	return f.repairedBy(remedy.ByHand("set the targetPort of Service %s to the port on which the program serves the webhook", in.Name))
}

// contradictedBySpec stands in for a handshake: it completes the finding if a workload's
// flags and ports put the webhook elsewhere than at the target, and else returns nil.
func (in *input) contradictedBySpec(f *Finding, w *snapshot.Workload, target intstr.IntOrString) *Finding {
	port, uses := podspec.Target(&w.Template, target), portUses(&w.Template)
	here := lists.Filter(uses, func(u portUse) bool { return u.port == port })
	if slices.ContainsFunc(here, func(u portUse) bool { return u.set && !u.side }) {
		return nil
	}
	aside := !slices.ContainsFunc(here, func(u portUse) bool { return u.webhook }) && slices.ContainsFunc(here, func(u portUse) bool { return u.side })
	if aside {
		f.because("in %s, %s", w, lists.Filter(here, func(u portUse) bool { return u.side })[0])
	}
	const advice = "make the targetPort of %s, the containerPort and the program's own setting agree"
	written := "Service " + in.Service.Name
	if owner := in.Service.Owner; owner != nil && owner.Kind == "ClusterServiceVersion" {
		written = "the webhookdefinitions of " + owner.String()
	}
	var doubt *portUse
	for _, other := range lists.Filter(uses, func(u portUse) bool { return u.port != port && !u.side }) {
		declared := slices.ContainsFunc(uses, func(u portUse) bool { return u.port == other.port && !u.set })
		// A program with a declared port for each may well have two servers.
		second := declared && len(here) > 0 && !aside
		unusual := len(here) == 0 && !slices.Contains(usualPorts, port)
		switch {
		case other.set && other.webhook && !second,
			other.set && ownPortFlag.MatchString(other.name) && (unusual || len(here) > 0 && !second && len(w.Template.Containers) == 1),
			other.webhook && (aside || unusual):
			return f.because("in %s, %s", w, other).orEdit(advice, written)
		case len(here) == 0 && (other.webhook || unusual && (!other.set || strings.Contains(strings.ToLower(other.name), "listen"))):
			doubt = cmp.Or(doubt, &other)
		}
	}
	if doubt == nil {
		return nil
	}
	f.Summary = fmt.Sprintf("Service %s sends the hook's traffic to port %d, which %s does not mention.", in.Service.Name, port, w)
	return f.because("in %s, %s", w, doubt).given(backend.Likely).orEdit(advice, written)
}

var (
	// sidePortName matches the ports that a program has beside its webhook's, and
	// those of others that it is told of.
	sidePortName = regexp.MustCompile(`(?i)metric|health|probe|read(y|iness)|live|prof|debug|monitor|prom|status|diagnos|service|svc|client|upstream|target|insecure`)
	// ownPortFlag matches the settings for a program's one TLS port.
	ownPortFlag = regexp.MustCompile(`(?i)^-*((secure|https|tls|listen|server)[-_]?)?(port|listen|listen[-_]?addr(ess)?)$`)
	// usualPorts are where webhook libraries listen unless they are told otherwise.
	usualPorts = []int32{8443, 9443}
)

// portUse is what a pod's spec says of one port.
type portUse struct {
	name string
	port int32
	// set marks a flag or variable. A containerPort binds the program to nothing.
	set bool
	// side and webhook are what its name suggests.
	side, webhook bool
}

func (u portUse) String() string {
	if u.set {
		return fmt.Sprintf("%s is %d", u.name, u.port)
	}
	return strings.Join(strings.Fields(fmt.Sprintf("containerPort %s is %d", u.name, u.port)), " ")
}

// portUses puts first those that are named for the webhook: a sidecar has ports too.
func portUses(spec *snapshot.PodSpec) []portUse {
	var webhook, others []portUse
	add := func(name string, port int32, set bool) {
		u := portUse{name: name, port: port, set: set, side: sidePortName.MatchString(name)}
		if u.webhook = !u.side && backend.WebhookName.MatchString(name); u.webhook {
			webhook = append(webhook, u)
		} else {
			others = append(others, u)
		}
	}
	for _, container := range spec.Containers {
		for i, listener := range container.Listeners {
			// Of a port that is set twice the last stands. Addresses may add up.
			again := slices.ContainsFunc(container.Listeners[i+1:], func(l snapshot.Listener) bool { return l.Name == listener.Name })
			if !again || !strings.HasSuffix(strings.ToLower(listener.Name), "port") {
				add(cmp.Or(listener.Flag, listener.Name), listener.Port, true)
			}
		}
		for _, declared := range container.Ports {
			add(declared.Name, declared.ContainerPort, false)
		}
	}
	return append(webhook, others...)
}
