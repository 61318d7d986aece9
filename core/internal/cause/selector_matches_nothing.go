package cause

import (
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var selectorMatchesNothing = &Cause{
	ID: "selector-matches-nothing", Family: Routing,
	Title:       "The Service selects no pod",
	Explanation: "The workload runs, but its labels and the Service's selector have drifted apart, often through a chart's name override or a kustomize label.",
	Tell:        "The pods are ready, and kubectl get endpointslices shows none for the Service.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.DiscoveryFailed: 2},
	check: func(q *input) *Finding {
		if !q.SelectsNothing() || q.Service.Absent || len(q.Candidates()) == 0 {
			return nil
		}
		f := found("Service %s selects no pod.", q.Service.Name).because("%s", q.vacancy())
		f.Source = q.Service.Source
		home := q.Intended()
		if home == nil {
			return f.repairedBy(remedy.ByHand("set the selector of Service %s to the labels of the right one of %s", q.Name, prose.List(q.Candidates())))
		}
		return q.reselect(f, home)
	},
	inFiles: manifestCheck.selectsNothing,
}

// maxCandidates is more workloads than a real release has in one namespace.
const maxCandidates = 64

// candidates lists the servers that the Service may be meant for. In a crowd, they are
// those that are nearest by name and those that share its Secrets.
func (q manifestCheck) candidates() []*snapshot.Workload {
	servers := q.releaseIndex.servers[q.Ref.Namespace]
	i, _ := slices.BinarySearchFunc(servers, "Deployment "+q.Ref.Name, func(w *snapshot.Workload, name string) int { return strings.Compare(w.String(), name) })
	from := max(0, min(i-maxCandidates/2, len(servers)-maxCandidates))
	return slices.Concat(servers[from:min(from+maxCandidates, len(servers))],
		lists.Filter(q.Namespace.Workloads, func(w *snapshot.Workload) bool { return w.Kind != "Job" }))
}

func (q manifestCheck) selectsNothing() *Finding {
	if !q.SelectsNothing() || q.Service.Absent || q.External() {
		return nil
	}
	f := found("Service %s selects no pod of the release.", q.Service.Name).at(q.Service.Source).because("%s", q.vacancy())
	servers := q.candidates()
	if len(servers) == 0 {
		for _, w := range q.Release.Labelled(backend.Anywhere, q.Service) {
			if w.Kind != "Job" && q.Service.Selects(w.PodLabels) {
				return f.because("%s has those labels, but is in namespace %s", w, w.Namespace).
					repairedBy(remedy.ByHand("put %s and Service %s into one namespace", w, q.Service.Name))
			}
		}
		return f.because("the release has no workload in that namespace").warningIf(true).
			repairedBy(remedy.ByHand("add the webhook's workload to the release, unless another brings it"))
	}
	home := slices.MaxFunc(servers, func(a, b *snapshot.Workload) int {
		return (q.fitness(a)-q.fitness(b))*backend.FitsService + q.Affinity(a) - q.Affinity(b)
	})
	f.because("%s has pods labelled %s", home, selectorText(home.PodLabels))
	contradicted := false
	for key, value := range q.Service.Selector {
		has, ok := home.PodLabels[key]
		contradicted = contradicted || ok && has != value
	}
	switch {
	case q.holdsOurs(home) && (contradicted || q.may(home, changing, pods, "") == backend.Forbidden):
	case !contradicted && q.may(home, changing, pods, "") > backend.Forbidden:
		f.because("it has the right to label its own pods").warningIf(true)
	case q.fitness(home) == 0 && q.anyoneMay(creating, deployments):
		f.because("a workload of the release has the right to create another").warningIf(true)
	}
	return f.repairedBy(remedy.ByHand("set the selector of Service %s to labels that the webhook's pods have", q.Service.Name))
}
