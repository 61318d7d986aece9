package cause

import (
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
)

var kubeletPortClash = &Cause{
	ID: "kubelet-port-clash", Family: Impostor,
	Title:       "The kubelet answers on the webhook's port",
	Explanation: "Charts choose port 10250 because cloud firewalls allow it. A pod that has its node's address, through hostNetwork or on Fargate, loses that port to the kubelet.",
	Tell:        "kubectl get pod -o wide shows the node's own address for the pod, and the targetPort is 10250.",
	Repair:      "Moves the listener, the container port, the probes and the targetPort together to a free port.",
	Symptoms:    Weights{symptom.WrongName: 4, symptom.UnknownAuthority: 1, symptom.PathNotFound: 1},
	Clues:       []symptom.Clue{symptom.NodeName, symptom.HostNetwork},
	check: func(q *input) *Finding {
		pod := q.BehindKubelet()
		if pod == nil {
			return nil
		}
		f := found("%s shares its node's address, so the kubelet answers on its port %d.", q.Subject(), backend.KubeletPort)
		if pod.Spec.HostNetwork {
			f.because("pod %s runs with hostNetwork", pod.Name)
		} else {
			f.because("pod %s has the address of node %s, without hostNetwork", pod.Name, pod.Node)
		}
		if handshake := q.Answer(pod); handshake != nil {
			f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: pod}))
		}
		if pod, port := q.rightPort(); pod != nil {
			return f.because("port %d serves the webhook's certificate", port).repairedBy(q.remedy.Reach(pod, port))
		}
		return f.repairedBy(q.remedy.LeaveKubeletPort(q.Namespace.WorkloadOf(pod)))
	},
	inFiles: manifestCheck.kubeletPort,
}

func (q manifestCheck) kubeletPort() *Finding {
	target, _ := q.TargetPort()
	for _, w := range q.Workloads {
		if w.Template.HostNetwork && w.Template.Target(target) == backend.KubeletPort {
			return found("%s will share its node's address, so the kubelet will answer on its port %d.", w, backend.KubeletPort).at(w.Source).
				because("its pods run with hostNetwork").
				repairedBy(remedy.ByHand("move the listener, containerPort, probes and targetPort to a free port such as %d", remedy.FirstFreePort))
		}
	}
	return nil
}
