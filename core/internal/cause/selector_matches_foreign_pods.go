package cause

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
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
}

func checkForeignPods(in *input) *Finding {
	intended := in.Intended()
	// Another backend that runs this one's image by mistake has its certificate too.
	if intended == nil || in.ServesAnother(intended) && slices.ContainsFunc(in.Workloads, func(w *snapshot.Workload) bool {
		return w.Name == in.Service.Name && podspec.Runs(&intended.Template, w.Template.Containers[0].Image)
	}) {
		return nil
	}
	// So does a neighbour that shares the Secret, beside the workload that bears the name.
	if !slices.Contains(in.Workloads, intended) && slices.ContainsFunc(in.Workloads, func(w *snapshot.Workload) bool {
		return in.Namesake(w) > in.Namesake(intended) && len(lists.Filter(in.Namespace.Services, func(s *snapshot.Service) bool { return backend.Selects(s, w.PodLabels) })) == 1
	}) {
		return nil
	}
	suspects := in.Endpoints
	if len(suspects) == 0 && !slices.Contains(in.Workloads, intended) {
		suspects = in.Pods
	}
	foreign := lists.Filter(suspects, func(pod *snapshot.Pod) bool { return in.foreign(pod, intended) == backend.Proven })
	if len(foreign) == 0 {
		foreign = lists.Filter(suspects, func(pod *snapshot.Pod) bool { return in.foreign(pod, intended) == backend.Likely })
	}
	if len(foreign) == 0 {
		return nil
	}
	other := "pod " + foreign[0].Name
	if w := backend.WorkloadOf(in.Namespace, foreign[0]); w != nil {
		other = w.String()
	}
	f := found("Service %s sends the hook's traffic to %s, but %s serves it.", in.Service.Name, other, intended).
		because("its selector %s matches pod %s", selectorText(in.Service.Selector), foreign[0].Name)
	if handshake := in.Answer(foreign[0]); handshake != nil {
		f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: foreign[0]}))
	}
	return in.reselect(f, intended).given(in.foreign(foreign[0], intended))
}

// foreign is how sure it is that a pod which gets the traffic does another job than the
// workload that the Service is meant for.
func (in *input) foreign(pod *snapshot.Pod, intended *snapshot.Workload) backend.Certainty {
	w := backend.WorkloadOf(in.Namespace, pod)
	if w == intended || in.AnswersToName(pod) {
		return backend.Unknown
	}
	target, _ := in.TargetPort()
	claim, selected, inFiles := in.Claim(intended), slices.Contains(in.Workloads, intended), in.Snapshot.InFiles
	holder := w != nil && in.Claim(w) >= backend.HoldsCert
	mountsAnothers := slices.ContainsFunc(pod.Spec.Mounts, func(m snapshot.Mount) bool {
		secret := in.Namespace.Secret(m.Secret)
		return secret != nil && in.ForAnotherService(backend.CertificatesIn(secret))
	})
	switch {
	// A workload that holds the certificate is foreign only beside one that works.
	case in.Answer(pod) != nil && (!holder || selected && claim >= backend.ServesCert):
		return backend.Proven
	case holder:
	case mountsAnothers && (claim >= backend.HoldsCert || inFiles && selected && claim >= backend.FitsService):
		return backend.Proven
	// One that is not selected may mount the Secret only to trust the backend, while the
	// backend reads it through the API.
	case inFiles && !selected && (!podspec.HasPort(&intended.Template, target) || len(pod.Spec.Mounts) == 0 && podspec.HasPort(&pod.Spec, target)):
	// A call that passed may have been lucky in its endpoint.
	case claim >= backend.HoldsCert && !in.CallPassed():
		return backend.Proven
	case inFiles && selected && podspec.HasPort(&intended.Template, target) && !podspec.HasPort(&pod.Spec, target):
		return backend.Likely
	}
	return backend.Unknown
}
