package scenarios

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// NamespaceStuckTerminating is usually met with advice to strip the namespace's
// finalizer, which leaves the objects in etcd. The namespace controller cannot
// delete what it cannot convert.
var NamespaceStuckTerminating = Scenario{
	Name:    "namespace-stuck-terminating",
	Summary: "An orphaned converter keeps a namespace in Terminating",
	Labels:  []string{Routing, Conversion},
	// Any other scenario's dead converter or APIService would keep it there too.
	Alone: true,

	Fixture: fixtures.App{Name: "widget-operator", Hooks: fixtures.Conversion},
	Break: func(ctx context.Context, s *Stage) error {
		if err := Inject(faults.Uninstalled)(ctx, s); err != nil {
			return err
		}
		s.Fixture.Stored = nil // The user wants them gone.
		return s.Client.Delete(ctx, s.Fixture.Namespace)
	},

	Request: awaitNamespaceGone,
	Symptoms: []Symptom{{
		ID:   symptom.ServiceNotFound,
		Text: "Failed to delete all resource types, 1 remaining: " + converterNotFound,
		Since: map[string]string{
			"1.37": "Failed to delete all resource types, 1 remaining: Internal error occurred: StorageError: corrupt object, ...: " + converterNotFound,
		},
	}},

	Cause: diagnose.OrphanedRegistration,
	Cure:  allow(plan.AllowDisableConversion),
}

const converterNotFound = `conversion webhook for {group}/v1beta1, Kind=Widget failed: ...service "{service}" not found`

func awaitNamespaceGone(s *Stage) Request {
	name := s.Fixture.App.Namespace
	return Request{
		Command: "kubectl describe namespace " + name,
		Try: func(ctx context.Context) error {
			namespace, err := s.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			}
			if err != nil {
				return err
			}
			for _, condition := range namespace.Status.Conditions {
				if condition.Type == corev1.NamespaceDeletionContentFailure && condition.Status == corev1.ConditionTrue {
					return errors.New(condition.Message)
				}
			}
			return fmt.Errorf("namespace %s is %s", name, namespace.Status.Phase)
		},
	}
}
