// Package v2 gives a Widget's width and height a field each.
package v2

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "example.com/widget-operator/api/v1"
)

// GroupVersion is that of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: v1.GroupVersion.Group, Version: "v2"}

// AddToScheme registers them.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Widget{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Widget is a coloured rectangle.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   WidgetSpec      `json:"spec"`
	Status v1.WidgetStatus `json:"status,omitzero"`
}

// WidgetSpec is what is asked for.
type WidgetSpec struct {
	Width  int64  `json:"width"`
	Height int64  `json:"height"`
	Color  string `json:"color,omitempty"`
}

// ConvertTo implements [conversion.Convertible].
func (w *Widget) ConvertTo(hub conversion.Hub) error {
	to := hub.(*v1.Widget)
	to.ObjectMeta, to.Status = w.ObjectMeta, w.Status
	to.Spec = v1.WidgetSpec{Size: fmt.Sprintf("%dx%d", w.Spec.Width, w.Spec.Height), Color: w.Spec.Color}
	return nil
}

// ConvertFrom implements [conversion.Convertible].
func (w *Widget) ConvertFrom(hub conversion.Hub) (err error) {
	from := hub.(*v1.Widget)
	w.ObjectMeta, w.Status, w.Spec.Color = from.ObjectMeta, from.Status, from.Spec.Color
	w.Spec.Width, w.Spec.Height, err = from.Spec.Dimensions()
	return err
}

// DeepCopyObject implements [runtime.Object].
func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	return &out
}
