package cause

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

var selectorMatchesNothing = &Cause{
	ID: "selector-matches-nothing", Family: Routing, Traits: Absence,
	Title:       "The Service selects no pod",
	Explanation: "The workload runs, but its labels and the Service's selector have drifted apart, often through a chart's name override or a kustomize label.",
	Tell:        "The pods are ready, and kubectl get endpointslices shows none for the Service.",
	Repair:      "Sets the selector to that of the workload that holds the Service's certificate.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.DiscoveryFailed: 2},
	check:       checkSelectsNothing,
}

func checkSelectsNothing(in *input) *Finding {
	if !in.SelectsNothing() || in.Service.Absent {
		return nil
	}
	f := found("Service %s selects no pod.", in.Service.Name).at(in.Service.Source).because("%s", in.whyUnserved())
	candidates := in.Candidates()
	if w := in.Misplaced(); w != nil && (len(candidates) == 0 || in.Claim(candidates[0]) < backend.FitsService) {
		return f.because("%s has those labels, but is in namespace %s", w, w.Namespace).orEdit("put %s and Service %s into one namespace", w, in.Service.Name)
	}
	if len(candidates) == 0 {
		return nil
	}
	best := in.Claim(candidates[0])
	if slices.ContainsFunc(candidates, func(w *snapshot.Workload) bool { return in.mayLabelItself(w) && in.Claim(w) == best }) {
		f.because("its workload has the right to label its own pods").given(backend.Likely)
	} else if best < backend.FitsService && in.AnyoneMay(backend.Creating, backend.Deployments, "") {
		f.because("a workload of the release has the right to create another").given(backend.Likely)
	}
	if target, _ := in.TargetPort(); best < backend.FitsService &&
		!slices.ContainsFunc(candidates, func(w *snapshot.Workload) bool { return podspec.HasPort(&w.Template, target) }) {
		return f.because("no workload of the release has its certificate or its port %s", target.String()).
			orEdit("add the workload that serves the webhook to the release or, if it is there, set the selector of Service %s to its labels", in.Service.Name)
	}
	if intended := in.Intended(); intended != nil {
		return in.reselect(f, intended)
	}
	return f.repairedBy(remedy.ByHand("set the selector of Service %s to the labels of the right one of %s", in.Name, prose.List(candidates)))
}

// mayLabelItself reports whether a workload may give its pods the labels that they lack,
// as one does that marks its leader.
func (in *input) mayLabelItself(w *snapshot.Workload) bool {
	return !labels.Conflicts(in.Service.Selector, w.PodLabels) && in.May(w, backend.Changing, backend.Pods, "") > backend.Forbidden
}
