package collect

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// slowReadTimeout bounds a read that a kubelet, a converter or an authorizer may hold up.
const slowReadTimeout = 20 * time.Second

// readHistory adds a workload's revisions, its owner, and why it lacks pods.
func (r *Reader) readHistory(ctx context.Context, workload *snapshot.Workload, pods []*snapshot.Pod) {
	if workload.Owner != nil {
		r.readOwner(ctx, workload)
	}
	if workload.Kind != "Deployment" {
		r.readControllerRevisions(ctx, workload)
		// Only ReplicaSets keep the refusal in their status.
		if len(pods) < int(workload.Replicas) {
			if events := r.readEvents(ctx, workload.Meta, "FailedCreate"); len(events) > 0 {
				workload.Blocked = &events[0]
			}
		}
		return
	}
	refusals := map[string]*snapshot.Event{}
	query := api.Query{
		Resource:  appsv1.SchemeGroupVersion.WithResource("replicasets"),
		Namespace: workload.Namespace,
		Labels:    metav1.FormatLabelSelector(workload.Selector),
	}
	_ = r.list(ctx, query, func(object metav1.Object) {
		set := object.(*appsv1.ReplicaSet)
		if owner := metav1.GetControllerOfNoCopy(set); owner == nil || owner.UID != workload.UID {
			return
		}
		number, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"])
		addRevision(workload, set.Name, number, &set.Spec.Template.Spec)
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				refusals[set.Name] = eventOf(condition.Message)
			}
		}
	})
	if len(workload.Revisions) > 0 {
		workload.Blocked = refusals[workload.Revisions[0].Name]
	}
}

// readControllerRevisions adds the history of a StatefulSet or a DaemonSet. It only
// saves a person naming an image, so it asks for no permission when it fails.
func (r *Reader) readControllerRevisions(ctx context.Context, workload *snapshot.Workload) {
	query := api.Query{
		Resource:  appsv1.SchemeGroupVersion.WithResource("controllerrevisions"),
		Namespace: workload.Namespace,
		Labels:    metav1.FormatLabelSelector(workload.Selector),
	}
	_ = r.api.List(ctx, query, func(object metav1.Object) {
		revision := object.(*appsv1.ControllerRevision)
		var then appsv1.DaemonSet // Both kinds keep their template in the same place.
		if owner := metav1.GetControllerOfNoCopy(revision); owner != nil && owner.UID == workload.UID && json.Unmarshal(revision.Data.Raw, &then) == nil {
			addRevision(workload, revision.Name, int(revision.Revision), &then.Spec.Template.Spec)
		}
	})
}

func addRevision(w *snapshot.Workload, name string, number int, spec *corev1.PodSpec) {
	revision := snapshot.Revision{Name: name, Number: number, Images: map[string]string{}}
	for _, container := range spec.Containers {
		revision.Images[container.Name] = container.Image
	}
	i, _ := slices.BinarySearchFunc(w.Revisions, number, func(r snapshot.Revision, number int) int { return number - r.Number })
	w.Revisions = slices.Insert(w.Revisions, i, revision)
}

// readOwner finds the fields of a workload's owner that name its images. It
// only improves advice, so it asks for no permission when it fails.
func (r *Reader) readOwner(ctx context.Context, workload *snapshot.Workload) {
	owner := workload.Owner
	gv, _ := schema.ParseGroupVersion(owner.APIVersion)
	if gv.Group == "" {
		return
	}
	resources, _ := r.api.Resources(ctx, gv)
	i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == owner.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return
	}
	query := api.Query{Resource: gv.WithResource(resources[i].Name), Custom: true, Once: true}
	if resources[i].Namespaced {
		query.Namespace = workload.Namespace
	}
	ctx, cancel := context.WithTimeout(ctx, slowReadTimeout)
	defer cancel()
	object, err := r.api.Get(ctx, query, owner.Name)
	if err != nil {
		return
	}
	owner.ImageFields = map[string][]string{}
	eachString(object.(*unstructured.Unstructured).Object["spec"], "spec", func(field, value string) {
		for _, container := range workload.Template.Containers {
			// An owner may hold the repository and leave the tag to its operator.
			rest, ok := strings.CutPrefix(container.Image, value)
			if ok && value != "" && (rest == "" || rest[0] == ':' || rest[0] == '@') {
				owner.ImageFields[container.Image] = append(owner.ImageFields[container.Image], field)
			}
		}
	})
	for _, fields := range owner.ImageFields {
		slices.Sort(fields)
	}
}

func eachString(value any, field string, visit func(field, value string)) {
	switch v := value.(type) {
	case string:
		visit(field, v)
	case map[string]any:
		for key, item := range v {
			eachString(item, field+"."+key, visit)
		}
	case []any:
		for i, item := range v {
			eachString(item, field+"["+strconv.Itoa(i)+"]", visit)
		}
	}
}
