package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var selectorMatchesForeignPods = &Cause{
	ID: "selector-matches-foreign-pods", Family: Impostor,
	Title:       "The Service selects another workload's pods",
	Explanation: "The selector is aimed at a sibling, or is so wide that it takes in other pods too. Those answer with their own certificate, or not at all, so a wide selector fails only some of the time.",
	Tell:        "kubectl get endpointslices for the Service lists pods of another workload.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.WrongName: 5, symptom.UnknownAuthority: 2, symptom.ConnectionRefused: 5, symptom.HTTPResponse: 2, symptom.PathNotFound: 3},
	Clues:       []symptom.Clue{symptom.SiblingName, symptom.ReadyEndpoint, symptom.Intermittent},
	check:       checkForeignPods,
	inFiles:     manifestCheck.selectsForeign,
}

func (q manifestCheck) selectsForeign() *Finding {
	target, _ := q.TargetPort()
	suspects := lists.Filter(q.Workloads, func(w *snapshot.Workload) bool {
		// A pod that lacks a named port gets none of its traffic.
		return w.Replicas != 0 && !q.holdsOurs(w) && (w.Template.Target(target) != 0 || q.fitness(q.Workloads[0]) < hasPort)
	})
	for _, foreign := range suspects {
		for _, home := range q.Namespace.Workloads {
			// One that is not selected may mount the Secret only to trust the backend,
			// while the backend reads it through the API.
			rival := slices.Contains(q.Workloads, home) ||
				home.Kind != "Job" && q.holdsOurs(home) && (len(foreign.Template.Mounts) > 0 || q.fitness(foreign) < hasPort)
			if !rival || q.fitness(home) < hasPort || q.fitness(home) <= q.fitness(foreign) {
				continue
			}
			f := found("Service %s will send the hook's traffic to %s, but %s serves it.", q.Service.Name, foreign, home).at(q.Service.Source).
				because("its selector %s matches the pods of %s", selectorText(q.Service.Selector), foreign)
			if q.holdsOurs(home) {
				f.because("only %s mounts the certificate for %s", home, q.Host)
			} else {
				f.because("only %s declares port %s", home, target.String()).warningIf(true)
			}
			return f.repairedBy(remedy.ByHand("set the selector of Service %s to labels that only the pods of %s have", q.Service.Name, home))
		}
	}
	return nil
}

func checkForeignPods(q *input) *Finding {
	home := q.Intended()
	// Another backend that runs this one's image by mistake has its certificate too.
	if home == nil || q.ServesAnother(home) && slices.ContainsFunc(q.Workloads, func(w *snapshot.Workload) bool {
		return w.Name == q.Service.Name && home.Template.Runs(w.Template.Containers[0].Image)
	}) {
		return nil
	}
	// So does a neighbour that shares the Secret, beside the workload that bears the name.
	if !slices.Contains(q.Workloads, home) && slices.ContainsFunc(q.Workloads, func(w *snapshot.Workload) bool {
		return q.Namesake(w) > q.Namesake(home) && len(lists.Filter(q.Namespace.Services, func(s *snapshot.Service) bool { return s.Selects(w.PodLabels) })) == 1
	}) {
		return nil
	}
	suspects := q.Endpoints
	if len(suspects) == 0 && !slices.Contains(q.Workloads, home) {
		suspects = q.Pods
	}
	foreign := lists.Filter(suspects, func(pod *snapshot.Pod) bool {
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
