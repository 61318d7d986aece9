package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// What the rules about Services and ports share.

// inputAt is the input that the hooks would give if they called another Service.
func (in *input) inputAt(ref snapshot.ServiceRef) *input {
	there := in.At(ref)
	there.Hooks = lists.Map(in.Hooks, func(h *snapshot.Hook) *snapshot.Hook {
		unprobed := *h
		unprobed.Probes = snapshot.HookProbes{}
		return &unprobed
	})
	if in.Hooks[0].URL != "" {
		there.Host = in.Host
	}
	return newInput(there, plan.Answers{})
}

// whyUnserved says why the Service leads nowhere.
func (in *input) whyUnserved() string {
	if in.Service.Absent {
		return "there is no Service " + in.Ref.Name + " in namespace " + in.Ref.Namespace
	}
	return "no pod or workload matches its selector " + selectorText(in.Service.Selector)
}

// reselect completes a finding about a selector that should lead to one workload.
func (in *input) reselect(f *Finding, intended *snapshot.Workload) *Finding {
	selector := intended.PodLabels
	if own := intended.Selector; own != nil && len(own.MatchLabels) > 0 {
		// The workload's own selector lasts across releases; its pods' labels may not.
		shared := slices.ContainsFunc(in.Namespace.Pods, func(p *snapshot.Pod) bool {
			return backend.WorkloadOf(in.Namespace, p) != intended && backend.Selects(&snapshot.Service{Selector: own.MatchLabels}, p.Labels)
		})
		if !shared {
			selector = own.MatchLabels
		}
	}
	if in.Claim(intended) >= backend.HoldsCert {
		f.because("%s has the certificate for %s, and pods labelled %s", intended, in.Host, selectorText(selector))
	} else {
		f.because("%s fits the Service by name or port, and has pods labelled %s", intended, selectorText(selector))
	}
	return f.at(in.Service.Source).repairedBy(in.remedy.Select(intended, selector)).
		orEdit("set the selector of Service %s to labels that only the pods of %s have", in.Service.Name, intended)
}

// rightPort finds a port, other than the target, that serves the webhook.
func (in *input) rightPort() (*snapshot.Pod, int32) {
	serves := func(h *snapshot.Handshake) bool {
		return h != nil && len(h.Chain) > 0 &&
			(in.ForHost(h.Chain[0]) || in.Secret != nil && in.Secret.Mount != nil && in.Secret.Holds(h.Chain) && !in.ForAnotherService(h.Chain))
	}
	// A metrics port may share the certificate, and then only names tell them apart.
	likeness := func(pod *snapshot.Pod, port int32) int {
		if slices.ContainsFunc(podspec.PortNames(&pod.Spec, port), backend.WebhookName.MatchString) {
			return 1
		}
		return 0
	}
	onTarget := in.BeyondPortForward() || slices.ContainsFunc(in.Pods, func(p *snapshot.Pod) bool { return serves(in.Answer(p)) })
	// Where the API server verifies nothing, any certificate is the right one.
	onTarget = onTarget || in.Served != nil && !in.Verified()
	if onTarget && len(in.ReviewedWith(snapshot.NoSuchPath)) == 0 {
		return nil, 0
	}
	for _, pod := range in.Pods {
		others := lists.Filter(pod.Handshakes, func(h snapshot.Handshake) bool {
			return h.Port != in.Target(pod) && serves(&h) && (!onTarget || likeness(pod, h.Port) > likeness(pod, in.Target(pod)))
		})
		if len(others) > 0 && (in.Target(pod) == 0 || in.Answer(pod) != nil) {
			return pod, slices.MaxFunc(others, func(a, b snapshot.Handshake) int { return likeness(pod, a.Port) - likeness(pod, b.Port) }).Port
		}
	}
	return nil, 0
}
