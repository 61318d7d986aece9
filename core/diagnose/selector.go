package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var selectorMatchesNothing = &Cause{
	ID: SelectorMatchesNothing, Family: Routing,
	Title:       "The Service selects no pod",
	Explanation: "The workload runs, but its labels and the Service's selector have drifted apart, often through a chart's name override or a kustomize label.",
	Tell:        "The pods are ready, and kubectl get endpointslices shows none for the Service.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.DiscoveryFailed: 2},
	check: func(q *inquiry) *Finding {
		if !q.SelectsNothing() || q.Service.Absent || len(q.Candidates()) == 0 {
			return nil
		}
		f := found("Service %s selects no pod.", q.Service.Name).because("%s", q.vacancy())
		f.Source = q.Service.Source
		home := q.Intended()
		if home == nil {
			return f.repairedBy(byHand("set the selector of Service %s to the labels of the right one of %s", q.Name, prose.List(q.Candidates())))
		}
		return q.reselect(f, home)
	},
}

var selectorMatchesForeignPods = &Cause{
	ID: SelectorMatchesForeignPods, Family: Impostor,
	Title:       "The Service selects another workload's pods",
	Explanation: "The selector is aimed at a sibling, or is so wide that it takes in other pods too. Those answer with their own certificate, or not at all, so a wide selector fails only some of the time.",
	Tell:        "kubectl get endpointslices for the Service lists pods of another workload.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.WrongName: 5, symptom.UnknownAuthority: 2, symptom.ConnectionRefused: 5, symptom.HTTPResponse: 2, symptom.PathNotFound: 3},
	Clues:       []symptom.Clue{symptom.SiblingName, symptom.ReadyEndpoint, symptom.Intermittent},
	check:       checkForeignPods,
}

func checkForeignPods(q *inquiry) *Finding {
	home := q.Intended()
	// Another backend that runs this one's image by mistake has its certificate too.
	if home == nil || q.ServesAnother(home) && slices.ContainsFunc(q.Workloads, func(w *snapshot.Workload) bool {
		return w.Name == q.Service.Name && home.Template.Runs(w.Template.Containers[0].Image)
	}) {
		return nil
	}
	suspects := q.Endpoints
	if len(suspects) == 0 && !slices.Contains(q.Workloads, home) {
		suspects = q.Pods
	}
	foreign := snapshot.Filter(suspects, func(pod *snapshot.Pod) bool {
		w := q.Namespace.WorkloadOf(pod)
		if w == home || q.AnswersToName(pod) {
			return false
		}
		// A workload that holds the certificate is foreign only beside one that works.
		holder := w != nil && q.Claim(w) >= backend.HoldsCert
		if handshake := q.Answer(pod); handshake != nil {
			return !holder || slices.Contains(q.Workloads, home) && q.Claim(home) >= backend.ServesCert
		}
		// A call that passed may have been lucky in its endpoint.
		return !holder && q.Claim(home) >= backend.HoldsCert && (!q.CallPassed() || slices.ContainsFunc(pod.Spec.Mounts, func(m snapshot.Mount) bool {
			secret := q.Namespace.Secret(m.Secret)
			return secret != nil && q.ForAnotherService(secret.Certificates())
		}))
	})
	if len(foreign) == 0 {
		return nil
	}
	other := "pod " + foreign[0].Name
	if w := q.Namespace.WorkloadOf(foreign[0]); w != nil {
		other = w.String()
	}
	f := found("Service %s sends the hook's traffic to %s, but %s serves it.", q.Service.Name, other, home).
		because("its selector %s matches pod %s", selectorText(q.Service.Selector), foreign[0].Name)
	if handshake := q.Answer(foreign[0]); handshake != nil {
		f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: foreign[0]}))
	}
	return q.reselect(f, home)
}

func (q *inquiry) reselect(f *Finding, home *snapshot.Workload) *Finding {
	selector := home.PodLabels
	if own := home.Selector; own != nil && len(own.MatchLabels) > 0 {
		// The workload's own selector lasts across releases; its pods' labels may not.
		shared := slices.ContainsFunc(q.Namespace.Pods, func(p *snapshot.Pod) bool {
			return q.Namespace.WorkloadOf(p) != home && (&snapshot.Service{Selector: own.MatchLabels}).Selects(p.Labels)
		})
		if !shared {
			selector = own.MatchLabels
		}
	}
	if q.Claim(home) >= backend.HoldsCert {
		f.because("%s has the certificate for %s, and pods labelled %s", home, q.Host, selectorText(selector))
	} else {
		f.because("%s fits the Service by name or port, and has pods labelled %s", home, selectorText(selector))
	}
	if maps.Equal(selector, q.Service.Selector) {
		return f.repairedBy(byHand("give the pods of %s a label of their own, and add it to the selector of Service %s", home, q.Name))
	}
	var c changes
	c.patch(serviceObject(q.Service), replace(plan.Field("spec", "selector"), q.Service.Selector, selector))
	p := plan.Plan{Summary: "select the pods of " + home.String(), Changes: c, Lasting: lasting(q.Service.Meta)}
	if name := q.ownPortName(home); name != "" {
		var c changes
		c.patch(serviceObject(q.Service), targetEdit(q.Service, q.Service.PortIndex(q.Ref.Port), name))
		p = either(p, plan.Plan{Summary: fmt.Sprintf("set the targetPort to the name %s, which only the pods of %s have", name, home), Changes: c, Lasting: p.Lasting})
	}
	return f.repairedBy(p)
}

// ownPortName is a name for the target port that, of the selected pods, only those of
// one workload declare, or "". A pod that lacks a named port gets none of its traffic.
func (q *inquiry) ownPortName(home *snapshot.Workload) string {
	target, ok := q.TargetPort()
	if !ok || !slices.Contains(q.Workloads, home) {
		return ""
	}
	port := home.Template.Target(target)
	for _, name := range home.Template.PortNames(port) {
		declares := func(pod *snapshot.Pod) bool { return pod.Spec.Target(intstr.FromString(name)) != 0 }
		if name != "" && home.Template.Target(intstr.FromString(name)) == port &&
			!slices.ContainsFunc(q.Pods, func(pod *snapshot.Pod) bool { return declares(pod) != (q.Namespace.WorkloadOf(pod) == home) }) {
			return name
		}
	}
	return ""
}
