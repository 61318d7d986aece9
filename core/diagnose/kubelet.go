package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

const (
	kubeletPort = backend.KubeletPort
	// firstFreePort follows the ports that Kubernetes' own components take.
	firstFreePort = 10261
)

var kubeletPortClash = &Cause{
	ID: KubeletPortClash, Family: Impostor,
	Title:       "The kubelet answers on the webhook's port",
	Explanation: "Charts choose port 10250 because cloud firewalls allow it. A pod that has its node's address, through hostNetwork or on Fargate, loses that port to the kubelet.",
	Tell:        "kubectl get pod -o wide shows the node's own address for the pod, and the targetPort is 10250.",
	Repair:      "Moves the listener, the container port, the probes and the targetPort together to a free port.",
	Symptoms:    Weights{symptom.WrongName: 4, symptom.UnknownAuthority: 1, symptom.PathNotFound: 1},
	Clues:       []symptom.Clue{symptom.NodeName, symptom.HostNetwork},
	check: func(q *inquiry) *Finding {
		i := slices.IndexFunc(q.Pods, func(p *snapshot.Pod) bool {
			return p.NodeAddress && q.Target(p) == kubeletPort && (!q.AnswersToName(p) || q.CallError.Symptom == symptom.WrongName)
		})
		if i < 0 || q.CallPassed() && len(q.Answers) == 0 {
			return nil
		}
		pod := q.Pods[i]
		f := found("%s shares its node's address, so the kubelet answers on its port %d.", q.Subject(), kubeletPort)
		if pod.Spec.HostNetwork {
			f.because("pod %s runs with hostNetwork", pod.Name)
		} else {
			f.because("pod %s has the address of node %s, without hostNetwork", pod.Name, pod.Node)
		}
		if handshake := q.Answer(pod); handshake != nil {
			f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: pod}))
		}
		if pod, port := q.rightPort(); pod != nil {
			return f.because("port %d serves the webhook's certificate", port).repairedBy(q.reach(pod, port, q.retarget(port)))
		}
		return f.repairedBy(q.vacateKubeletPort(q.Namespace.WorkloadOf(pod)))
	},
}

func (q *inquiry) vacateKubeletPort(w *snapshot.Workload) plan.Plan {
	port := q.freePort(w)
	var edits []plan.Edit
	listens := false
	if w != nil {
		for _, container := range w.Template.Containers {
			listens = listens || slices.ContainsFunc(container.Listeners, func(l snapshot.Listener) bool { return l.Port == kubeletPort })
			edits = append(edits, movePort(&w.Template, &container, kubeletPort, port)...)
		}
	}
	if !listens {
		return byHand("make the program listen on a free port such as %d, and move its containerPort, probes and the Service's targetPort there", port)
	}
	var c changes
	q.roll(&c, w, edits...)
	for _, service := range q.Namespace.Services {
		for i, servicePort := range service.Ports {
			if service.Selects(w.PodLabels) && w.Template.Target(servicePort.TargetPort) == kubeletPort {
				c.patch(serviceObject(service), targetEdit(service, i, port))
			}
		}
	}
	return plan.Plan{
		Summary: fmt.Sprintf("move the listener, container port, probes and targetPort from %d to %d; a firewall must allow the new port", kubeletPort, port),
		Changes: c, Lasting: lastingFor(w),
	}
}

// freePort finds a port that no pod takes on the nodes, and that the repair of no
// other workload with the same clash will pick.
func (q *inquiry) freePort(w *snapshot.Workload) int32 {
	taken, ahead := slices.Clone(q.Snapshot.NodePorts), map[string]bool{}
	for _, namespace := range q.Snapshot.Namespaces {
		for _, pod := range snapshot.Filter(namespace.Pods, func(p *snapshot.Pod) bool { return p.NodeAddress }) {
			taken = append(taken, pod.Spec.Ports()...)
			if other := namespace.WorkloadOf(pod); w != nil && other != nil && slices.Contains(pod.Spec.Ports(), kubeletPort) &&
				other.Namespace+"/"+other.Name < w.Namespace+"/"+w.Name {
				ahead[other.Namespace+"/"+other.Name] = true
			}
		}
	}
	for port, skip := int32(firstFreePort), len(ahead); ; port++ {
		if !slices.Contains(taken, port) {
			if skip == 0 {
				return port
			}
			skip--
		}
	}
}

// movePort edits every place where a container refers to a port. The new one gets no
// name: an installer merges ports by number, so its next apply brings the old one back
// beside it, and two of one name are invalid.
func movePort(spec *snapshot.PodSpec, container *snapshot.Container, from, to int32) []plan.Edit {
	var edits []plan.Edit
	at := containerPath(container)
	for _, listener := range container.Listeners {
		if listener.Port != from {
			continue
		}
		path := at.Field(listener.Field).At(listener.Index)
		if listener.Field == "env" {
			path = at.Field("env").Named(listener.Name).Field("value")
		}
		edits = append(edits, replace(path, listener.Text, strings.TrimSuffix(listener.Text, strconv.Itoa(int(from)))+strconv.Itoa(int(to))))
	}
	for i, port := range container.Ports {
		if port.ContainerPort == from {
			edits = append(edits, replace(at.Field("ports").At(i).Field("containerPort"), from, to))
			if port.Name != "" {
				edits = append(edits, replace(at.Field("ports").At(i).Field("name"), port.Name, nil))
			}
		}
		if port.HostPort == from {
			edits = append(edits, replace(at.Field("ports").At(i).Field("hostPort"), from, to))
		}
	}
	for _, check := range container.Checks {
		if spec.Target(check.Port) == from {
			edits = append(edits, replace(at.Field(check.Probe, check.Handler, "port"), check.Port, to))
		}
	}
	return edits
}
