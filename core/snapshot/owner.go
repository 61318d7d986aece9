package snapshot

import (
	"bytes"
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Owner is the object, most often a custom resource, whose controller keeps another.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// ImageFields maps each image of a workload to the owner's fields that name it.
	ImageFields map[string][]string `json:"imageFields,omitempty"`
}

func (o *Owner) String() string { return o.Kind + " " + o.Name }

// anchors are kinds that objects refer to only in order to be deleted with them.
var anchors = []string{"Namespace", "ClusterRole", string(Conversion)}

func ownerOf(object metav1.Object) *Owner {
	owners := Filter(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return !slices.Contains(anchors, o.Kind) })
	if len(owners) > 0 {
		owner := ptr.Deref(metav1.GetControllerOfNoCopy(object), owners[0])
		return &Owner{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}
	}
	// A cluster-wide object cannot refer to an owner in a namespace, so OLM labels it.
	if labels := object.GetLabels(); labels["olm.owner"] != "" && labels["olm.owner.kind"] != "" {
		return &Owner{APIVersion: "operators.coreos.com/v1alpha1", Kind: labels["olm.owner.kind"], Name: labels["olm.owner"]}
	}
	return nil
}

// Managers are the field managers of a registration or a Secret.
type Managers struct {
	// Creator made the object.
	Creator string `json:"creator,omitempty"`
	// Applier sets its caBundle or its data by server-side apply. Its next apply
	// fails once another controller has written those.
	Applier string `json:"applier,omitempty"`
}

// managersOf also returns the manager that keeps a field without having created the
// object. Whoever did has one of the founding fields.
func managersOf(object metav1.Object, field string, founding ...string) (managers Managers, keeper string) {
	for _, entry := range object.GetManagedFields() {
		owns := func(field string) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
		}
		created := slices.ContainsFunc(founding, owns)
		if created {
			managers.Creator = cmp.Or(managers.Creator, entry.Manager)
		} else if owns(field) {
			keeper = cmp.Or(keeper, entry.Manager)
		}
		if owns(field) && entry.Operation == metav1.ManagedFieldsOperationApply && (created || field == "data") {
			managers.Applier = entry.Manager
		}
	}
	return managers, keeper
}

// HelmRelease is the release that installed the object, as NAMESPACE/NAME, or "".
func (m Meta) HelmRelease() string {
	if name := m.Annotations[HelmRelease]; name != "" {
		return cmp.Or(m.Annotations[HelmNamespace], m.Namespace) + "/" + name
	}
	return ""
}
