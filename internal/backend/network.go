package backend

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// CutOff reports whether the API server's packets do not get to the backend.
func (f *Facts) CutOff() bool {
	// A backend that hangs is silent on every route.
	if f.HandshakeWith(snapshot.Silent) != nil || len(f.ReviewedWith(snapshot.Silent)) > 0 {
		return false
	}
	switch {
	case f.Route() == snapshot.Unrouted, f.CallError.Symptom == symptom.NoRoute:
		return true
	case f.Route() == snapshot.Silent:
		return f.Served != nil || slices.Contains(f.CallError.Clues, symptom.NeverConnected)
	}
	return f.CallError.Symptom == symptom.Timeout && (slices.Contains(f.CallError.Clues, symptom.NeverConnected) || f.External() && f.Route() == "")
}

// Sidecar names a container that was injected into the backend's pod and can take
// over its traffic, or is "".
func (f *Facts) Sidecar() string {
	for _, pod := range f.Endpoints {
		w := WorkloadOf(f.Namespace, pod)
		for _, container := range pod.Spec.Containers {
			if w != nil && !slices.ContainsFunc(w.Template.Containers, func(c snapshot.Container) bool { return c.Name == container.Name }) &&
				(pod.Spec.NetAdmin || len(podspec.ContainerPorts(&container)) > 0) {
				return container.Name
			}
		}
	}
	return ""
}

// BehindKubelet returns a pod whose traffic goes to the kubelet, which has the same
// address and port, or nil.
func (f *Facts) BehindKubelet() *snapshot.Pod {
	i := slices.IndexFunc(f.Pods, func(p *snapshot.Pod) bool {
		return p.NodeAddress && f.Target(p) == KubeletPort && (!f.AnswersToName(p) || f.CallError.Symptom == symptom.WrongName)
	})
	if i < 0 || f.CallPassed() && len(f.Answers) == 0 {
		return nil
	}
	return f.Pods[i]
}

// Policies lists the NetworkPolicies that restrict who reaches a pod.
func (f *Facts) Policies(pod *snapshot.Pod) []*snapshot.Policy {
	return lists.Filter(f.Namespace.Policies, func(p *snapshot.Policy) bool { return !pod.Spec.HostNetwork && Matches(&p.PodSelector, pod.Labels) })
}

// CoversPort reports whether an ingress rule is for a TCP port of a pod.
func CoversPort(rule networkingv1.NetworkPolicyIngressRule, pod *snapshot.Pod, port int32) bool {
	return len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
		if p.Protocol != nil && *p.Protocol != "TCP" {
			return false
		}
		return p.Port == nil || podspec.Target(&pod.Spec, *p.Port) == port || p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort
	})
}
