package cause

import (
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
	check: func(in *input) *Finding {
		pod := in.BehindKubelet()
		if pod == nil {
			return nil
		}
		f := found("%s shares its node's address, so the kubelet answers on its port %d.", in.Subject(), backend.KubeletPort).at(pod.Source)
		if pod.Spec.HostNetwork {
			f.because("pod %s runs with hostNetwork", pod.Name)
		} else {
			f.because("pod %s has the address of node %s, without hostNetwork", pod.Name, pod.Node)
		}
		if handshake := in.Answer(pod); handshake != nil {
			f.because("%s", describe(backend.Answer{Handshake: handshake, Pod: pod}))
		}
		if pod, port := in.rightPort(); pod != nil {
			return f.because("port %d serves the webhook's certificate", port).repairedBy(in.remedy.Reach(pod, port))
		}
		return f.repairedBy(in.remedy.LeaveKubeletPort(backend.WorkloadOf(in.Namespace, pod)))
	},
}
