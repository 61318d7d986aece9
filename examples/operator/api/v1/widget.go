// Package v1 is the version in which Widgets are stored.
package v1

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "widgets.example.com", Version: "v1"}

// AddToScheme registers them.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Widget is a coloured rectangle.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   WidgetSpec   `json:"spec"`
	Status WidgetStatus `json:"status,omitzero"`
}

// WidgetSpec is what is asked for.
type WidgetSpec struct {
	// Size is the width and the height, as in "3x4".
	Size  string `json:"size"`
	Color string `json:"color,omitempty"`
}

// Dimensions parses the size.
func (s WidgetSpec) Dimensions() (width, height int64, err error) {
	if _, err := fmt.Sscanf(s.Size, "%dx%d", &width, &height); err != nil {
		return 0, 0, fmt.Errorf("size %q is not like 3x4", s.Size)
	}
	return width, height, nil
}

// WidgetStatus is what the controller has worked out.
type WidgetStatus struct {
	Area int64 `json:"area,omitempty"`
}

// WidgetList is a list of Widgets.
type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Widget `json:"items"`
}

// Hub marks the version that the others convert to and from.
func (*Widget) Hub() {}

// DeepCopyObject implements [runtime.Object].
func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements [runtime.Object].
func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i].ObjectMeta)
	}
	return out
}
