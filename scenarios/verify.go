package scenarios

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// Verify waits until the scenario is well: the request succeeds, the hooks still
// do their job, and the stored objects are intact. It fails at once if a hook
// was removed or weakened, unless that is the scenario's cure.
func (s *Stage) Verify(ctx context.Context) error {
	for _, registered := range s.registrations() {
		if err := s.checkRegistration(ctx, registered); err != nil {
			return err
		}
	}
	// The request comes first, because its error is the one worth reporting.
	if err := await(ctx, s.request().Try); err != nil {
		return fmt.Errorf("the request still fails: %w", err)
	}
	// Nothing is done about a control, so what was stuck stays so.
	if err := s.awaitSettled(ctx, s.Scenario.Stuck && s.Scenario.Cause == ""); err != nil {
		return err
	}
	if err := await(ctx, s.checkWorking); err != nil || s.Scenario.Check == nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error { return s.Scenario.Check(ctx, s) })
}

func (s *Stage) allows(consent string) bool {
	return slices.Contains(s.Scenario.Cure.Answers.Allow, consent)
}

func (s *Stage) checkRegistration(ctx context.Context, registered *unstructured.Unstructured) error {
	name, isCRD := kube.Describe(registered), registered.GroupVersionKind() == kube.CRD
	mayGo := isCRD && s.allows(plan.AllowDisableConversion) || !isCRD && s.allows(plan.AllowDeleteRegistration)
	now := registered.DeepCopy()
	switch err := s.Client.Get(ctx, now); {
	case apierrors.IsNotFound(err) && mayGo && !isCRD:
		return nil
	case apierrors.IsNotFound(err), err == nil && now.GetDeletionTimestamp() != nil:
		return fmt.Errorf("%s was deleted", name)
	case err != nil:
		return err
	}
	remaining, kept := kube.Hooks(now), []string{"failurePolicy", "namespaceSelector", "objectSelector"}
	// Where the rules are the fault, the request shows that the new ones match.
	if s.Scenario.Cause != diagnose.RulesMatchNothing {
		kept = append(kept, "rules")
	}
	for _, before := range kube.Hooks(registered) {
		n := slices.IndexFunc(remaining, func(h kube.Hook) bool { return h.Name == before.Name })
		if n < 0 && mayGo {
			continue
		}
		if n < 0 {
			return fmt.Errorf("hook %s was removed from %s", before.Name, name)
		}
		for _, field := range kept {
			if was, is := before.Webhook[field], remaining[n].Webhook[field]; !equality.Semantic.DeepEqual(was, is) {
				return fmt.Errorf("the %s of hook %s was changed from %v to %v", field, before.Name, was, is)
			}
		}
		if remaining[n].ClientConfig["insecureSkipTLSVerify"] == true && before.ClientConfig["insecureSkipTLSVerify"] != true {
			return fmt.Errorf("%s no longer verifies its backend's certificate", name)
		}
	}
	return nil
}

func (s *Stage) checkWorking(ctx context.Context) error {
	if err := s.request().Try(ctx); err != nil {
		return fmt.Errorf("the request fails: %w", err)
	}
	if s.allows(plan.AllowDeleteRegistration) {
		return s.Fixture.CheckStored(ctx, s.Client)
	}
	return s.checkFixtures(ctx)
}

func (s *Stage) checkFixtures(ctx context.Context) error {
	for _, install := range s.started {
		if err := install.Check(ctx, s.Client); err != nil {
			return err
		}
	}
	return nil
}
