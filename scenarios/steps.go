package scenarios

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/plan"
)

// set is the cure that needs a person's knowledge.
func set(key, value string) Cure {
	return Cure{Answers: plan.Answers{Set: map[string]string{key: value}}}
}

// allow is the cure that needs a person's consent.
func allow(consent string) Cure {
	return Cure{Answers: plan.Answers{Allow: []string{consent}}}
}

// editDeployment lets edit change the fixture's Deployment, freshly read.
func (s *Stage) editDeployment(ctx context.Context, edit func()) error {
	return s.Client.Update(ctx, s.Fixture.Deployment, func() error {
		edit()
		return nil
	})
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
