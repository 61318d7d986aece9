// Package rollout is the one answer to "has this rolled out, or is it stuck".
//
// kubectl's answer would add some 370 packages to every importer of core. kstatus is
// light, but knows neither a paused Deployment nor refused pods, and cannot tell that
// the old pods are gone until the new ones are all available.
package rollout

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
)

// Workload is what the kinds of the apps group say of a rollout. The counts of the other
// kinds are all zero.
type Workload struct {
	Kind              string `json:"kind"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       int64                 `json:"replicas"`
		Selector       *metav1.LabelSelector `json:"selector"`
		Paused         bool                  `json:"paused"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int64 `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		Replicas               int64              `json:"replicas"`
		UpdatedReplicas        int64              `json:"updatedReplicas"`
		ReadyReplicas          int64              `json:"readyReplicas"`
		DesiredNumberScheduled int64              `json:"desiredNumberScheduled"`
		CurrentNumberScheduled int64              `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int64              `json:"updatedNumberScheduled"`
		NumberReady            int64              `json:"numberReady"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Of reads the unstructured form of a workload.
func Of(object map[string]any) (*Workload, error) {
	w := &Workload{}
	return w, runtime.DefaultUnstructuredConverter.FromUnstructured(object, w)
}

// List reads some resources of the apps group, as in "deployments".
func List(ctx context.Context, client dynamic.Interface, namespace string, resources ...string) ([]*Workload, error) {
	var workloads []*Workload
	for _, resource := range resources {
		list, err := client.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource, err)
		}
		for _, item := range list.Items {
			w, err := Of(item.Object)
			if err != nil {
				return nil, fmt.Errorf("read %s %s: %w", item.GetKind(), item.GetName(), err)
			}
			workloads = append(workloads, w)
		}
	}
	return workloads, nil
}

// Observed reports whether the controller has seen the present spec.
func (w *Workload) Observed() bool { return w.Status.ObservedGeneration >= w.Generation }

// Held reports whether a new template replaces no pod until somebody acts.
func (w *Workload) Held() bool { return w.Spec.Paused || w.onDelete() }

func (w *Workload) onDelete() bool {
	return w.Spec.UpdateStrategy.Type == string(appsv1.OnDeleteStatefulSetStrategyType)
}

// Replaced reports whether no old pod is left that the controller is to replace. The new
// ones need not be ready.
func (w *Workload) Replaced() bool {
	old := w.Status.Replicas - w.Status.UpdatedReplicas + w.Status.CurrentNumberScheduled - w.Status.UpdatedNumberScheduled
	return w.Observed() && (w.onDelete() || old <= w.Spec.UpdateStrategy.RollingUpdate.Partition)
}

// Complete reports whether the workload has just the pods that it asks for, replaced and
// ready. Terminating pods do not count.
func (w *Workload) Complete() bool {
	return w.Replaced() && w.Status.Replicas == w.Spec.Replicas && w.Status.ReadyReplicas == w.Spec.Replicas &&
		w.Status.NumberReady == w.Status.DesiredNumberScheduled
}

// Refusal is why the controller cannot create pods, or "".
func (w *Workload) Refusal() string {
	if c := meta.FindStatusCondition(w.Status.Conditions, string(appsv1.DeploymentReplicaFailure)); c != nil && c.Status == metav1.ConditionTrue {
		return c.Message
	}
	return ""
}
