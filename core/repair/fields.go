package repair

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/tenterhook/tenterhook/core/plan"
)

// manifest is an object in its JSON form. It is nil for one that does not exist.
type manifest map[string]any

func (m manifest) clone() manifest { return runtime.DeepCopyJSON(m) }

func (m manifest) meta() *unstructured.Unstructured { return &unstructured.Unstructured{Object: m} }

// get returns the value at a path, or nil.
func (m manifest) get(path plan.Path) any {
	var node any = map[string]any(m)
	for _, step := range path {
		node = child(node, step)
	}
	return node
}

// set stores a value at a path, making what is missing on the way. A nil value
// removes the field or list item.
func (m manifest) set(path plan.Path, value any) error {
	if len(path) == 0 {
		return errors.New("an edit has no path")
	}
	if value == nil && m.get(path) == nil {
		return nil
	}
	if _, err := assign(map[string]any(m), path, runtime.DeepCopyJSONValue(value)); err != nil {
		return fmt.Errorf("set %s: %w", path, err)
	}
	return nil
}

func isItem(step plan.Step) bool { return step.Index != nil || step.Name != "" }

// position finds a step's item in a list. It is past the end for an absent one.
func position(list []any, step plan.Step) int {
	if step.Index != nil {
		return *step.Index
	}
	for i, item := range list {
		if child(item, plan.Step{Key: "name"}) == step.Name {
			return i
		}
	}
	return len(list)
}

func child(node any, step plan.Step) any {
	if !isItem(step) {
		fields, _ := node.(map[string]any)
		return fields[step.Key]
	}
	list, _ := node.([]any)
	if i := position(list, step); i >= 0 && i < len(list) {
		return list[i]
	}
	return nil
}

// assign returns node with value at path.
func assign(node any, path plan.Path, value any) (any, error) {
	if len(path) == 0 {
		return value, nil
	}
	step := path[0]
	below := child(node, step)
	if below == nil && step.Name != "" {
		below = map[string]any{"name": step.Name}
	}
	below, err := assign(below, path[1:], value)
	if err != nil {
		return nil, err
	}
	if isItem(step) {
		return assignItem(node, step, below)
	}
	fields, ok := node.(map[string]any)
	switch {
	case node == nil:
		return map[string]any{step.Key: below}, nil
	case !ok:
		return nil, fmt.Errorf("what should hold %s is not a map", step.Key)
	case below == nil:
		delete(fields, step.Key)
	default:
		fields[step.Key] = below
	}
	return fields, nil
}

func assignItem(node any, step plan.Step, item any) (any, error) {
	list, ok := node.([]any)
	i := position(list, step)
	switch {
	case !ok && node != nil:
		return nil, fmt.Errorf("what should hold %s is not a list", plan.Path{step})
	case i < 0 || i > len(list):
		return nil, fmt.Errorf("the list has no item %d", i)
	case i == len(list):
		return append(list, item), nil
	case item == nil:
		return slices.Delete(list, i, i+1), nil
	default:
		list[i] = item
		return list, nil
	}
}

// sharedMaps hold the keys of many writers, so an undo takes back one key and
// never the map.
var sharedMaps = []string{"metadata", "annotations", "labels", "data"}

// anchor returns the path whose old value, put back, undoes an edit of m. That
// is above the edit's own path where the edit makes a parent, or moves the
// items of a list.
func (m manifest) anchor(edit plan.Edit) plan.Path {
	path := edit.Path
	for i, step := range path {
		last := i == len(path)-1
		present := m.get(path[:i+1]) != nil
		switch {
		case isItem(step) && last && present && edit.To == nil, step.Index != nil && !present:
			return path[:i]
		case present, !last && (slices.Contains(sharedMaps, step.Key) || path[i+1].Name != ""):
		default:
			return path[:i+1]
		}
	}
	return path
}

// plain returns a value in the types that decoding JSON gives.
func plain(value any) (any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var out any
	err = json.Unmarshal(data, &out)
	return out, err
}

// same compares plain values. The API server drops empty ones, so they equal
// an absent one.
func same(a, b any) bool { return empty(a) && empty(b) || reflect.DeepEqual(a, b) }

func empty(value any) bool {
	switch v := value.(type) {
	case string:
		return v == ""
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	default:
		return value == nil
	}
}
