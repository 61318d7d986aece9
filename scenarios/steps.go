package scenarios

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// set is the cure that needs a person's knowledge.
func set(key, value string) Cure {
	return Cure{Answers: plan.Answers{Set: map[string]string{key: value}}}
}

// allow is the cure that needs a person's consent.
func allow(consent string) Cure {
	return Cure{Answers: plan.Answers{Allow: []string{consent}}}
}

// removeArgs is the cure by hand for a fault that lies in [fixtures.App.Args].
func removeArgs(summary string) Cure {
	return Cure{Summary: summary, ByHand: func(ctx context.Context, s *Stage) error { return s.dropArgs(ctx) }}
}

// Inject is the step that aims faults at the fixture, in order.
func Inject(all ...faults.Fault) Step {
	return func(ctx context.Context, s *Stage) error {
		backend := target(s.Fixture)
		for _, fault := range all {
			if err := fault.Inject(ctx, s.Client, backend); err != nil {
				return err
			}
		}
		return nil
	}
}

func target(install *fixtures.Install) *faults.Target {
	app := install.App
	t := &faults.Target{Namespace: app.Namespace, Service: app.Service, Workload: app.Name, Secret: app.Secret}
	if install.Validating != nil {
		t.Hooks = append(t.Hooks, faults.Registration{Kind: kube.ValidatingConfiguration, Name: install.Validating.Name})
	}
	if install.Mutating != nil {
		t.Hooks = append(t.Hooks, faults.Registration{Kind: kube.MutatingConfiguration, Name: install.Mutating.Name})
	}
	for _, crd := range install.CRDs {
		t.Hooks = append(t.Hooks, faults.Registration{Kind: kube.CRD, Name: crd.Name})
	}
	if install.APIService != nil {
		t.Hooks = append(t.Hooks, faults.Registration{Kind: kube.APIService, Name: install.APIService.Name})
	}
	return t
}

// editDeployment lets edit change the fixture's Deployment, freshly read.
func (s *Stage) editDeployment(ctx context.Context, edit func()) error {
	return s.Client.Update(ctx, s.Fixture.Deployment, func() error {
		edit()
		return nil
	})
}

func (s *Stage) dropArgs(ctx context.Context) error {
	return s.editDeployment(ctx, func() {
		c := s.Fixture.Container()
		c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return slices.Contains(s.Fixture.App.Args, arg) })
	})
}

// setTimeouts changes the timeoutSeconds of the fixture's admission hooks.
func (s *Stage) setTimeouts(ctx context.Context, seconds int64) error {
	return target(s.Fixture).EditHooks(ctx, s.Client, func(hook kube.Hook) { hook.Webhook["timeoutSeconds"] = seconds })
}

// pods returns the fixture's pods, of which there is at least one.
func (s *Stage) pods(ctx context.Context) ([]corev1.Pod, error) {
	app := s.Fixture.App
	pods, err := s.Client.Pods(ctx, app.Namespace, labels.SelectorFromSet(app.Labels()))
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("the Deployment %s/%s has no pod", app.Namespace, app.Name)
	}
	return pods, err
}
