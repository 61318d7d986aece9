package scenarios

import "github.com/tenterhook/tenterhook/core/diagnose"

// NodeIPCertOnFargate is [NodeIPCert] as it was reported. On EKS Fargate every
// pod has its node's address, and nothing in its spec says so.
var NodeIPCertOnFargate = Scenario{
	Name:    "node-ip-cert-on-fargate",
	Summary: "A pod has its node's address without hostNetwork, so the kubelet answers on 10250",
	Labels:  []string{Impostor},
	Needs:   []Feature{SharedAddress},
	// This also keeps it off the node whose ports NodeIPCert takes.
	APIServerFlags: endpointRouting,

	Fixture: certManager("cert-manager-fargate"),
	Prepare: func(s *Stage) error {
		s.Fixture.Deployment.Spec.Template.Annotations = map[string]string{SharedAddressAnnotation: "true"}
		return nil
	},
	Install: installOnNode,

	Symptoms: []Symptom{kubeletAnswers},

	Cause:    diagnose.KubeletPortClash,
	Mentions: []string{"10250"},
}
