package scenarios

import (
	"context"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
)

// NodeIPCert is a report against cert-manager, whose webhook listens on 10250
// because cloud firewalls allow that port. In a pod that has its node's address
// the port is the kubelet's, so the kubelet answers, and passes the readiness
// probe too. The report itself is [NodeIPCertOnFargate]; hostNetwork has the
// same effect on any cluster.
var NodeIPCert = Scenario{
	Name:    "node-ip-cert",
	Summary: "A hostNetwork webhook listens on 10250, so the kubelet answers",
	Labels:  []string{Reported, Impostor},
	Needs:   []Feature{HostNetwork},

	Fixture: certManager("cert-manager"),
	Prepare: func(s *Stage) error {
		s.Fixture.Pod().HostNetwork = true
		return nil
	},
	Install: installOnNode,

	Symptoms: []Symptom{kubeletAnswers},

	Cause:    diagnose.KubeletPortClash,
	Mentions: []string{"10250"},
}

var kubeletAnswers = Symptom{ID: symptom.WrongName, Text: "x509: certificate is valid for {node}, not {host}"}

func certManager(namespace string) fixtures.App {
	return fixtures.App{
		Namespace: namespace,
		Name:      "cert-manager-webhook",
		Hooks:     fixtures.Mutating | fixtures.Validating,
		Layout:    fixtures.Layout{Port: 10250, HealthPort: fixtures.NoPort},
	}
}

// installOnNode also defines {node}.
func installOnNode(ctx context.Context, s *Stage) error {
	if err := InstallFixtures(ctx, s); err != nil {
		return err
	}
	pods, err := s.pods(ctx)
	if err != nil {
		return err
	}
	s.Define("node", pods[0].Spec.NodeName)
	return nil
}
