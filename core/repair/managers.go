package repair

import (
	"bytes"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// managers is an object's metadata.managedFields.
type managers []metav1.ManagedFieldsEntry

func isOurs(m metav1.ManagedFieldsEntry) bool { return m.Manager == fieldManager }

// installers returns those that use server-side apply. Owning a field gives any
// other manager nothing, and only makes an installer's next apply conflict.
func (ms managers) installers() managers {
	return slices.DeleteFunc(slices.Clone(ms), func(m metav1.ManagedFieldsEntry) bool {
		return m.Operation != metav1.ManagedFieldsOperationApply || m.Subresource != ""
	})
}

// handedBack returns the managers without us, and with each earlier installer owning
// again what it has lost and nobody else has taken. That includes what we removed, so
// that an undo which restores a field knows whose it is.
func (ms managers) handedBack(earlier managers) (managers, error) {
	rest := slices.DeleteFunc(slices.Clone(ms), isOurs)
	all, err := ms.fields()
	if err != nil {
		return nil, err
	}
	taken, err := rest.fields()
	if err != nil {
		return nil, err
	}
	ours := all.Difference(taken)
	for _, installer := range earlier {
		i := slices.IndexFunc(rest, func(m metav1.ManagedFieldsEntry) bool {
			return m.Manager == installer.Manager && m.Operation == installer.Operation && m.Subresource == ""
		})
		had, err := managers{installer}.fields()
		if err != nil {
			return nil, err
		}
		lost := had.Difference(taken)
		if lost.Empty() {
			continue
		}
		if i < 0 {
			installer.FieldsV1 = nil
			i, rest = len(rest), append(rest, installer)
		}
		has, err := rest[i : i+1].fields()
		if err != nil {
			return nil, err
		}
		raw, err := has.Union(lost).Union(replacements(lost.Difference(ours), ours)).ToJSON()
		if err != nil {
			return nil, err
		}
		rest[i].FieldsV1 = metav1.NewFieldsV1(string(raw))
	}
	return rest, nil
}

// replacements returns those of our fields that are in a list from which an item was
// removed. A port with a new number is a new item, and an installer that did not own it
// would apply the old one beside it, under the same name.
func replacements(removed, ours *fieldpath.Set) *fieldpath.Set {
	found := fieldpath.NewSet()
	for item := range removed.All() {
		last := len(item) - 1
		if item[last].Key == nil {
			continue
		}
		for added := range ours.All() {
			if len(added) > last && added[:last].Equals(item[:last]) && ours.Has(added[:last+1]) {
				found.Insert(added.Copy())
			}
		}
	}
	return found
}

func (ms managers) fields() (*fieldpath.Set, error) {
	all := fieldpath.NewSet()
	var errs []error
	for _, m := range ms {
		if m.FieldsV1 != nil {
			var set fieldpath.Set
			errs = append(errs, set.FromJSON(bytes.NewReader(m.FieldsV1.GetRawBytes())))
			all = all.Union(&set)
		}
	}
	return all, errors.Join(errs...)
}

// placeholder is an entry of ours for an annotation that does not exist.
func placeholder(apiVersion, name string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion, FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + fieldManager + "-" + name + `":{}}}}`),
	}
}
