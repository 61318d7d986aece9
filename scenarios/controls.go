package scenarios

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures"
)

// Healthy installs, most of which look wrong to a careless check.

// HealthyAggregatedAPI is the control for APIServices.
var HealthyAggregatedAPI = Scenario{
	Name:    "healthy-aggregated-api",
	Summary: "An aggregated API that works",
	Labels:  []string{Control, Aggregated},
	Fixture: fixtures.App{Hooks: fixtures.Aggregated},
}

// HealthyURLHook is the control for hooks that name no Service.
var HealthyURLHook = Scenario{
	Name:    "healthy-url-hook",
	Summary: "A hook called by URL that works",
	Labels:  []string{Control, URL},
	Fixture: fixtures.App{Hooks: fixtures.Validating | fixtures.ByURL},
}

// TwoCABundle is a rotation done properly, and never tidied up.
var TwoCABundle = Scenario{
	Name:    "two-ca-bundle",
	Summary: "The caBundle holds an expired CA before the current one",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		template := pki.Authority(s.Fixture.CA.Cert.Subject.CommonName)
		template.NotBefore, template.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, -1)
		old, err := pki.Issue(template, nil)
		if err != nil {
			return err
		}
		s.Fixture.CABundle = pki.Encode(old.Cert, s.Fixture.CA.Cert)
		return nil
	},
}

// KubeletPortOnPodNetwork is [NodeIPCert] as it is meant to be.
var KubeletPortOnPodNetwork = Scenario{
	Name:    "kubelet-port-on-pod-network",
	Summary: "The webhook listens on 10250 at an address of its own",
	Labels:  []string{Control},
	Fixture: certManager("cert-manager-healthy"),
}

// WildcardCert names no Service at all.
var WildcardCert = Scenario{
	Name:    "wildcard-cert",
	Summary: "The certificate is for every Service of the namespace",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		return s.Fixture.Issue(pki.Server("*."+s.Fixture.App.Namespace+".svc"), s.Fixture.CA)
	},
}

// IntermediateServed has a certificate that the caBundle did not sign.
var IntermediateServed = Scenario{
	Name:    "intermediate-served",
	Summary: "The server presents its certificate with the intermediate that signed it",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		intermediate, err := pki.Issue(pki.Authority("issuing-ca"), s.Fixture.CA)
		if err != nil {
			return err
		}
		return s.Fixture.Issue(s.Fixture.Template(), intermediate, intermediate.Cert)
	},
}

// PinnedLeaf has no CA anywhere.
var PinnedLeaf = Scenario{
	Name:    "pinned-leaf",
	Summary: "The caBundle is the self-signed serving certificate itself",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		f := s.Fixture
		if err := f.Issue(f.Template(), nil); err != nil {
			return err
		}
		delete(f.Secret.Data, f.App.CAKey)
		f.CABundle = f.Secret.Data[f.App.CertKey]
		return nil
	},
}

// ShortLivedCert has as long left as [CertAboutToExpire].
var ShortLivedCert = Scenario{
	Name:    "short-lived-cert",
	Summary: "A one-week certificate has three days left",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		template := s.Fixture.Template()
		template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -4), time.Now().AddDate(0, 0, 3)
		return s.Fixture.Issue(template, s.Fixture.CA)
	},
}

// UndeclaredPort relies on containerPort being only a note.
var UndeclaredPort = Scenario{
	Name:    "undeclared-port",
	Summary: "The container declares no port",
	Labels:  []string{Control},
	Prepare: func(s *Stage) error {
		s.Fixture.Container().Ports = nil
		s.Fixture.Service.Spec.Ports[0].TargetPort = intstr.FromInt32(s.Fixture.App.Port)
		return nil
	},
}

// StaleFailedMount is how most installs that use cert-manager begin.
var StaleFailedMount = Scenario{
	Name:    "stale-failed-mount",
	Summary: "The Secret came after the pod, which left a FailedMount event",
	Labels:  []string{Control},
	Install: func(ctx context.Context, s *Stage) error {
		secret := s.Fixture.Secret
		s.Fixture.Secret = nil
		if err := s.start(ctx); err != nil {
			return err
		}
		if err := s.awaitSeen(ctx, secretNotMounted); err != nil {
			return err
		}
		if err := s.Client.Create(ctx, secret); err != nil {
			return err
		}
		return s.register(ctx)
	},
}

// RolloutInProgress has a pod that is not ready, beside one that serves.
var RolloutInProgress = Scenario{
	Name:    "rollout-in-progress",
	Summary: "A new pod is starting while the old one serves",
	Labels:  []string{Control},
	Break: func(ctx context.Context, s *Stage) error {
		err := s.editDeployment(ctx, func() { s.Fixture.Container().Args = append(s.Fixture.Container().Args, "--hold-readiness") })
		if err != nil {
			return err
		}
		return s.awaitSeen(ctx, notReady)
	},
	Stuck: true,
}
