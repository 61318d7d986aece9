package cause

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

var backendDown = &Cause{
	ID: "backend-down", Family: Backend, Traits: Passing,
	Title:       "The backend has no ready pod",
	Explanation: "The workload is scaled to zero, or its pods crash, cannot be pulled, cannot be scheduled or are refused.",
	Tell:        "kubectl get pods shows none of its pods ready, and describe says why.",
	Repair:      "Scales a workload at zero to one, unless it is parked, has an autoscaler or an owner, or its hooks fail open. Anything else is the pod's own problem, which the finding names.",
	Symptoms: Weights{
		symptom.NoEndpoints: 9, symptom.ConnectionRefused: 8, symptom.ConnectionClosed: 4, symptom.Timeout: 3,
		symptom.NoRoute: 3, symptom.DiscoveryFailed: 9, symptom.CallFailed: 6,
	},
	Clues: []symptom.Clue{symptom.PodsFailing},
	check: checkBackendDown,
}

func checkBackendDown(in *input) *Finding {
	if in.External() && in.OnlyErrorSays(symptom.ConnectionRefused) && !in.NoEndpoints() {
		return found("Nothing listens at %s.", in.Name).repairedBy(remedy.ByHand("start the server there, or correct the hook's address"))
	}
	if in.Snapshot.InFiles && len(in.Workloads) == 1 && !in.Service.PublishNotReady {
		if f := neverReady(in.Workloads[0]); f != nil {
			return f
		}
	}
	// A crashing container without a readiness probe is ready between crashes.
	crashing := len(in.Answers) > 0 && !slices.ContainsFunc(in.Answers, func(a backend.Answer) bool {
		return a.Pod == nil || a.Outcome != snapshot.Closed || !backend.Flapping(a.Pod, in.Snapshot.Taken)
	})
	if !in.NoEndpoints() && !crashing {
		return nil
	}
	if len(in.Pods) > 0 {
		f := found("%s has no pod that is ready to serve.", in.Subject())
		for _, pod := range lists.First(in.Pods, 3) {
			if obstacle := in.obstacle(pod); obstacle != "" {
				f.because("pod %s %s", pod.Name, obstacle)
			} else {
				f.because("pod %s is still not ready after %s", pod.Name, in.age(pod))
			}
			for _, event := range pod.Events {
				if !mountFailure.MatchString(event.Text) && event.Symptom != symptom.PeerRejectedCert {
					f.because("pod %s reports: %s", pod.Name, event.Text)
				}
			}
		}
		// The Secret may be that of another backend in the same pod.
		_, waiting := in.Event(symptom.SecretNotFound)
		f.Victim = waiting != nil
		pod := in.Pods[0]
		return f.repairedBy(remedy.ByHand("fix the pod: kubectl describe pod %s -n %s, and its logs, say more", pod.Name, pod.Namespace))
	}
	if len(in.Workloads) == 0 {
		if !in.External() && !in.Namespace.Explored {
			return nil
		}
		return found("Service %s has no ready endpoint.", in.Name).repairedBy(remedy.ByHand("start what should be behind Service %s", in.Name))
	}
	return in.withoutPods(slices.MaxFunc(in.Workloads, func(a, b *snapshot.Workload) int { return int(a.Replicas - b.Replicas) }))
}

// neverReady finds a probe that the kubelet cannot run: it looks a port's name up in the
// probe's own container.
func neverReady(w *snapshot.Workload) *Finding {
	for _, c := range w.Template.Containers {
		for _, check := range c.Checks {
			declared := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == check.Port.StrVal })
			if check.Probe != "livenessProbe" && check.Port.StrVal != "" && check.Port.IntValue() == 0 && !declared {
				return found("The pods of %s will never be ready.", w).at(w.Source).
					because("the %s of container %s names port %s, which that container does not declare", check.Probe, c.Name, check.Port.StrVal).
					orEdit("declare port %s in container %s, or give the probe its number", check.Port.StrVal, c.Name)
			}
		}
	}
	return nil
}

func (in *input) withoutPods(w *snapshot.Workload) *Finding {
	f := found("%s has no pod.", w)
	f.Source = w.Source
	switch {
	case w.Replicas == 0 && w.Kind == "DaemonSet":
		return f.because("no node is eligible for it").repairedBy(remedy.ByHand("correct the nodeSelector or tolerations of %s", w))
	case w.Replicas == 0:
		f.Summary = fmt.Sprintf("%s is scaled to zero.", w)
		if f.because("its replicas field is 0"); in.AnyoneMay(backend.Changing, backend.Deployments, w.Name) {
			f.because("a workload of the release has the right to scale it").given(backend.Likely)
		}
		return f.repairedBy(in.remedy.ScaleUp(w))
	case w.Blocked == nil:
		return f.because("it wants %d, and its controller has made none", w.Replicas).
			repairedBy(remedy.ByHand("see why: kubectl describe %s %s -n %s", w.Kind, w.Name, w.Namespace))
	}
	f.because("the API server refuses its pods: %s", w.Blocked.Text)
	if w.Blocked.Hook == "" || w.Blocked.Symptom == symptom.Denied {
		return f.repairedBy(remedy.ByHand("make the pods of %s acceptable, or lift what refuses them", w))
	}
	f.Victim = true
	return f.repairedBy(in.remedy.Wake(w))
}
