package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

func (q forecast) kubeletPort() *Finding {
	target, _ := q.TargetPort()
	for _, w := range q.Workloads {
		if w.Template.HostNetwork && w.Template.Target(target) == kubeletPort {
			return found("%s will share its node's address, so the kubelet will answer on its port %d.", w, kubeletPort).at(w.Source).
				because("its pods run with hostNetwork").
				repairedBy(byHand("move the listener, containerPort, probes and targetPort to a free port such as %d", firstFreePort))
		}
	}
	return nil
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
}

func (u portUse) side() bool    { return sidePortName.MatchString(u.name) }
func (u portUse) webhook() bool { return webhookPortName.MatchString(u.name) && !u.side() }

func (u portUse) String() string {
	if u.set {
		return fmt.Sprintf("%s is %d", u.name, u.port)
	}
	return strings.Join(strings.Fields(fmt.Sprintf("containerPort %s is %d", u.name, u.port)), " ")
}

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

func (q forecast) targetPort() *Finding {
	target, ok := q.TargetPort()
	if !ok || len(q.Workloads) == 0 {
		return nil
	}
	w := q.Workloads[0]
	f := found("Service %s sends the hook's traffic to port %s, where the webhook will not listen.", q.Service.Name, target.String()).at(q.Service.Source).
		repairedBy(byHand("make the targetPort of Service %s, the containerPort and the program's own setting agree", q.Service.Name))
	port := w.Template.Target(target)
	if port == 0 {
		return f.because("no container of %s declares a port named %s", w, target.StrVal)
	}
	uses := portUses(&w.Template)
	here := snapshot.Filter(uses, func(u portUse) bool { return u.port == port })
	if slices.ContainsFunc(here, func(u portUse) bool { return u.set && !u.side() }) {
		return nil
	}
	meant := slices.ContainsFunc(here, portUse.webhook)
	aside := !meant && slices.ContainsFunc(here, portUse.side)
	if aside {
		f.because("in %s, %s", w, snapshot.Filter(here, portUse.side)[0])
	}
	var doubt *portUse
	for _, other := range snapshot.Filter(uses, func(u portUse) bool { return u.port != port && !u.side() }) {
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
