package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const (
	// startingTime is how long a pod with nothing against it may take to get ready.
	startingTime = 5 * time.Minute
	// ListeningTime is how long a program may take to open its port.
	ListeningTime = 10 * time.Second
	// rootCATime is how long it may wait for its namespace's root CA.
	rootCATime = 30 * time.Second
)

var backendStarting = &Cause{
	ID: BackendStarting, Family: Backend,
	Title:       "The backend is still starting",
	Explanation: "An install registers its hooks and creates the first objects before the webhook's pod is ready.",
	Tell:        "The pods are young, have not restarted, and the error goes away by itself.",
	Repair:      "Wait. In scripts, run tenterhook diagnose --wait 2m between the install and its first use.",
	Symptoms:    Weights{symptom.NoEndpoints: 8, symptom.ConnectionRefused: 9, symptom.DiscoveryFailed: 4},
	Clues:       []symptom.Clue{symptom.FreshInstall},
	check: func(q *inquiry) *Finding {
		var f *Finding
		switch starting, early := q.startingPod(), q.earlyEndpoint(); {
		// The aggregator's complaint may as well be of a bad answer.
		case q.Working && q.Trailing(q.Snapshot.Taken) && q.CallError.Symptom != symptom.DiscoveryFailed:
			f = found("%s has just become ready, and its Service does not lead there yet.", q.Subject()).
				because("%s answers when it is reached directly", q.Answers[0].Who())
		case starting != nil && q.NoEndpoints():
			f = found("%s is starting, and has no ready pod yet.", q.Subject()).
				because("pod %s is %s old, and nothing has gone wrong with it", starting.Name, q.age(starting))
		case early != nil:
			f = found("%s is starting, and gets traffic before it listens.", q.Subject()).
				because("pod %s has just started, and no readiness probe waits for its port %d", early.Name, q.Target(early))
			f.premature = true
		default:
			return nil
		}
		return f.repairedBy(byHand("wait for it: tenterhook diagnose --wait 2m"))
	},
}

func (q *inquiry) age(pod *snapshot.Pod) string {
	return duration.HumanDuration(max(0, q.Snapshot.Taken.Sub(pod.Created)))
}

func (q *inquiry) startingPod() *snapshot.Pod {
	for _, pod := range q.Pods {
		if !pod.Ready && q.Snapshot.Taken.Sub(pod.Created) < startingTime && q.trouble(pod) == "" {
			return pod
		}
	}
	return nil
}

// earlyEndpoint returns a pod that refuses connections, if all that do so have
// just started and were taken for ready without a probe.
func (q *inquiry) earlyEndpoint() *snapshot.Pod {
	closed := prose.Map(snapshot.Filter(q.Answers, func(a backend.Answer) bool { return a.Outcome == snapshot.Closed }), func(a backend.Answer) *snapshot.Pod { return a.Pod })
	if len(closed) == 0 && q.Route() == snapshot.Closed && !q.CallPassed() {
		closed = q.Endpoints
	}
	settled := func(pod *snapshot.Pod) bool { return !mayYetListen(pod, q.Snapshot.Taken) || q.trouble(pod) != "" }
	if len(closed) == 0 || slices.ContainsFunc(closed, settled) {
		return nil
	}
	return closed[0]
}

// mayYetListen reports whether a pod has just been taken for ready without a probe.
func mayYetListen(pod *snapshot.Pod, now time.Time) bool {
	return !pod.Spec.Gated() && now.Sub(pod.ReadySince) <= ListeningTime
}

var mountFailure = regexp.MustCompile(`^MountVolume.*(not found|non-existent)`)

// trouble says what keeps a pod from running, if anything does.
func (q *inquiry) trouble(pod *snapshot.Pod) string {
	if pod.Unschedulable != "" {
		return "cannot be scheduled (" + pod.Unschedulable + ")"
	}
	for _, status := range pod.Statuses {
		switch {
		case status.ExitCode != nil:
			return fmt.Sprintf("has a container %s that exits with status %d (restarts: %d)", status.Name, *status.ExitCode, status.Restarts)
		case !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, status.Reason):
			return fmt.Sprintf("has a container %s that waits in %s", status.Name, status.Reason)
		}
	}
	for _, notice := range pod.Notices {
		// Events outlive their cause, and a new namespace gets its root CA a moment late.
		secret := q.Namespace.Secret(notice.Secret)
		passing := secret != nil && !secret.Absent || notice.Symptom == symptom.RootCAMissing && q.Snapshot.Taken.Sub(pod.Created) < rootCATime &&
			!q.mayBlock(rootCAWrite, &snapshot.Workload{Meta: pod.Meta})
		if !pod.Running() && mountFailure.MatchString(notice.Text) && !passing {
			return "cannot mount a volume: " + notice.Text
		}
	}
	return ""
}

var backendDown = &Cause{
	ID: BackendDown, Family: Backend,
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

func checkBackendDown(q *inquiry) *Finding {
	if q.External() && q.OnlyErrorSays(symptom.ConnectionRefused) && !q.NoEndpoints() {
		return found("Nothing listens at %s.", q.Name).repairedBy(byHand("start the server there, or correct the hook's address"))
	}
	// A crashing container without a readiness probe is ready between crashes.
	crashing := len(q.Answers) > 0 && !slices.ContainsFunc(q.Answers, func(a backend.Answer) bool {
		return a.Pod == nil || a.Outcome != snapshot.Closed || !a.Pod.Flapping(q.Snapshot.Taken)
	})
	if !q.NoEndpoints() && !crashing {
		return nil
	}
	if len(q.Pods) > 0 {
		f := found("%s has no pod that is ready to serve.", q.Subject())
		for _, pod := range q.Pods[:min(len(q.Pods), 3)] {
			if trouble := q.trouble(pod); trouble != "" {
				f.because("pod %s %s", pod.Name, trouble)
			} else {
				f.because("pod %s is still not ready after %s", pod.Name, q.age(pod))
			}
			for _, notice := range pod.Notices {
				if !mountFailure.MatchString(notice.Text) && notice.Symptom != symptom.PeerRejectedCert {
					f.because("pod %s reports: %s", pod.Name, notice.Text)
				}
			}
		}
		// The Secret may be that of another backend in the same pod.
		_, waiting := q.Notice(symptom.SecretNotFound)
		f.victim = waiting != nil
		pod := q.Pods[0]
		return f.repairedBy(byHand("fix the pod: kubectl describe pod %s -n %s, and its logs, say more", pod.Name, pod.Namespace))
	}
	if len(q.Workloads) == 0 {
		if !q.External() && !q.Namespace.Explored {
			return nil
		}
		return found("Service %s has no ready endpoint.", q.Name).repairedBy(byHand("start what should be behind Service %s", q.Name))
	}
	return q.podless(slices.MaxFunc(q.Workloads, func(a, b *snapshot.Workload) int { return int(a.Replicas - b.Replicas) }))
}

func (q *inquiry) podless(w *snapshot.Workload) *Finding {
	f := found("%s has no pod.", w)
	f.Source = w.Source
	var c changes
	switch {
	case w.Replicas == 0 && w.Kind == "DaemonSet":
		return f.because("no node is eligible for it").repairedBy(byHand("correct the nodeSelector or tolerations of %s", w))
	case w.Replicas == 0:
		f.Summary = fmt.Sprintf("%s is scaled to zero.", w)
		q.exempt(&c, w, q.blockers(w))
		c.patch(workloadObject(w), replace(plan.Field("spec", "replicas"), 0, 1))
		return f.because("its replicas field is 0").
			repairedBy(plan.Plan{Summary: "scale " + w.String() + " to 1", Changes: c, Lasting: lastingFor(w)})
	case w.Blocked == nil:
		return f.because("it wants %d, and its controller has made none", w.Replicas).
			repairedBy(byHand("see why: kubectl describe %s %s -n %s", w.Kind, w.Name, w.Namespace))
	}
	f.because("the API server refuses its pods: %s", w.Blocked.Text)
	if w.Blocked.Hook == "" || w.Blocked.Symptom == symptom.Denied {
		return f.repairedBy(byHand("make the pods of %s acceptable, or lift what refuses them", w))
	}
	f.victim = true
	q.wake(&c, w)
	return f.repairedBy(plan.Plan{Summary: fmt.Sprintf("once hook %s works, have the pods of %s created again", w.Blocked.Hook, w), Changes: c})
}

var notListening = &Cause{
	ID: NotListening, Family: Backend,
	Title:       "The program runs without its webhook",
	Explanation: "The pods are ready, but the webhook is switched off or bound to localhost, while its registration was installed all the same. For conversion, nothing shows until an object exists.",
	Tell:        "The endpoints are ready, and kubectl port-forward finds no port that serves the certificate.",
	Repair:      "Switch the webhook on. Failing that, --allow disable-conversion (where the schemas agree, after saving the objects) or --allow delete-registration.",
	Symptoms:    Weights{symptom.ConnectionRefused: 5},
	Clues:       []symptom.Clue{symptom.Conversion, symptom.ReadyEndpoint},
	check: func(q *inquiry) *Finding {
		switch closed := q.HandshakeWith(snapshot.Closed); {
		case closed != nil:
			ports := prose.Map(closed.Pod.Handshakes, func(h snapshot.Handshake) int32 { return h.Port })
			return found("%s runs, but serves the webhook on no port.", q.Subject()).
				because("%s", describe(*closed)).
				because("none of the ports %s serves a certificate for %s", prose.List(ports), q.Host).
				repairedBy(q.withdraw("switch the webhook on in the program's settings"))
		case q.Route() == snapshot.Closed && q.Served != nil && !q.CallPassed():
			return found("%s serves the webhook on localhost only.", q.Subject()).
				because("port-forward reaches %s, but its own address refuses the API server", q.Answers[0].Who()).
				repairedBy(byHand("make the program listen on every address of the pod"))
		case q.Route() == snapshot.Closed && len(q.Answers) == 0 && len(q.Pods) > 0 && !q.CallPassed():
			return found("%s runs, but the webhook's port is closed.", q.Subject()).
				because("the API server's proxy finds it so: %s", q.Hooks[0].Probes.Route.Detail).
				repairedBy(byHand("switch the webhook on, or correct the targetPort of Service %s", q.Name))
		}
		return nil
	},
}

var slowWebhook = &Cause{
	ID: SlowWebhook, Family: Backend,
	Title:       "The backend answers too slowly",
	Explanation: "The program is starved or waits on something else. A fail-open hook is then skipped after its timeout, and a few of those in a row use up the time of the whole request.",
	Tell:        "The handshake succeeds, and a review sent through kubectl port-forward takes as long as it does for the API server.",
	Repair:      "Find what the program waits for, or give it more CPU. Lower timeoutSeconds on fail-open hooks.",
	Symptoms:    Weights{symptom.Timeout: 5},
	check: func(q *inquiry) *Finding {
		f := found("%s is reached, but does not answer in time.", q.Subject()).
			repairedBy(byHand("find what the program waits for, or give it more CPU; its log and its metrics will say"))
		if silent := q.HandshakeWith(snapshot.Silent); silent != nil {
			return f.because("%s", describe(*silent))
		}
		hooks := snapshot.Filter(q.Hooks, func(h *snapshot.Hook) bool { return h.Probes.Review.Slow(h) })
		overdue := false
		for _, hook := range hooks {
			review := hook.Probes.Review
			overdue = overdue || review.Took >= hook.Timeout() || hook.Probes.Call.Failed()
			if review.Outcome == snapshot.Silent {
				f.because("%s gave no answer in %s; its timeout is %s", hook.Name, review.Took, hook.Timeout())
			} else {
				f.because("%s answered in %s; its timeout is %s", hook.Name, review.Took, hook.Timeout())
			}
		}
		if len(hooks) > 0 {
			if !overdue {
				f.Summary = q.Subject() + " is slow to answer, though still within its timeout."
			}
			return f.breaking(hooks).warningIf(!overdue)
		}
		if hooks = q.FailingWith(symptom.Timeout); len(hooks) > 0 && q.Route() == snapshot.OK {
			// Our review is of a kind that the program need not think about, and the proxy
			// dials a pod. Neither goes the whole way of a call.
			return f.because("the API server's proxy reaches it at once").breaking(hooks).
				repairedBy(byHand("if the program's log shows the call, find what it waits for; if not, check that the control plane can reach ClusterIPs, as through kube-proxy"))
		}
		return nil
	},
}
