package collect

import (
	"bytes"
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// anchors are kinds that objects refer to only in order to be deleted with them.
var anchors = []string{"Namespace", "ClusterRole", string(snapshot.Conversion)}

func ownerOf(object metav1.Object) *snapshot.Owner {
	owners := lists.Filter(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return !slices.Contains(anchors, o.Kind) })
	if len(owners) > 0 {
		owner := ptr.Deref(metav1.GetControllerOfNoCopy(object), owners[0])
		return &snapshot.Owner{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}
	}
	// A cluster-wide object cannot refer to an owner in a namespace, so OLM labels it.
	if labels := object.GetLabels(); labels["olm.owner"] != "" && labels["olm.owner.kind"] != "" {
		return &snapshot.Owner{APIVersion: "operators.coreos.com/v1alpha1", Kind: labels["olm.owner.kind"], Name: labels["olm.owner"]}
	}
	return nil
}

// managersOf also returns the manager that keeps a field without having created the
// object. Whoever did has one of the founding fields.
func managersOf(object metav1.Object, field string, founding ...string) (managers snapshot.Managers, writer string) {
	for _, entry := range object.GetManagedFields() {
		owns := func(field string) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
		}
		created := slices.ContainsFunc(founding, owns)
		if created {
			managers.Creator = cmp.Or(managers.Creator, entry.Manager)
		} else if owns(field) {
			writer = cmp.Or(writer, entry.Manager)
		}
		if owns(field) && entry.Operation == metav1.ManagedFieldsOperationApply && (created || field == "data") {
			managers.Applier = entry.Manager
		}
	}
	return managers, writer
}

var keptAnnotations = []string{
	snapshot.InjectFromCertificate, snapshot.InjectFromSecret, snapshot.InjectAPIServerCA, snapshot.AllowInjection,
	snapshot.OpenShiftInject, snapshot.OpenShiftInjectAlpha, snapshot.OpenShiftSecret, snapshot.OpenShiftSecretAlpha,
	snapshot.HelmRelease, snapshot.HelmNamespace, snapshot.ArgoTracking,
}

func metaOf(object metav1.Object, source *snapshot.Source) snapshot.Meta {
	meta := snapshot.Meta{
		Namespace:       object.GetNamespace(),
		Name:            object.GetName(),
		UID:             object.GetUID(),
		ResourceVersion: object.GetResourceVersion(),
		Labels:          object.GetLabels(),
		Source:          source,
	}
	for _, key := range keptAnnotations {
		if value, ok := object.GetAnnotations()[key]; ok {
			if meta.Annotations == nil {
				meta.Annotations = map[string]string{}
			}
			meta.Annotations[key] = value
		}
	}
	return meta
}
