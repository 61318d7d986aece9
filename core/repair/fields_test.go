package repair

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
)

func parse(t rapid.TB, text string) manifest {
	t.Helper()
	var m manifest
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

const deployment = `{"metadata": {"name": "web", "uid": "1", "resourceVersion": "7", "labels": {"a": "b"}}, "spec": {"replicas": 0, "containers": [
	{"name": "main", "args": ["--port", "10250", "-v"], "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]},
	{"name": "side"}]}}`

var (
	container = plan.Field("spec", "containers").Named("main")
	target    = plan.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "tools", Name: "web"}
)

func TestEditsThatCannotBeMade(t *testing.T) {
	replicas := plan.Edit{Path: plan.Field("spec", "replicas"), From: int64(0), To: int64(1)}
	with := func(change func(*plan.Object)) plan.Object {
		object := target
		change(&object)
		return object
	}
	for name, test := range map[string]struct {
		object plan.Object
		edit   plan.Edit
		want   string
	}{
		"another UID":       {with(func(o *plan.Object) { o.UID = "2" }), replicas, "changed since"},
		"another version":   {with(func(o *plan.Object) { o.ResourceVersion = "6" }), replicas, "changed since"},
		"another value":     {target, plan.Edit{Path: container.Field("args").At(1), From: "9443", To: "8443"}, "changed since"},
		"zero is not empty": {target, plan.Edit{Path: replicas.Path, To: int64(1)}, "changed since"},
		"past the end":      {target, plan.Edit{Path: container.Field("args").At(9), To: "x"}, "no item 9"},
		"not a list":        {target, plan.Edit{Path: plan.Field("metadata").At(0), To: "x"}, "not a list"},
		"not a map":         {target, plan.Edit{Path: replicas.Path.Field("x"), To: "x"}, "not a map"},
		"no path":           {target, plan.Edit{Unread: true, To: "x"}, "no path"},
	} {
		_, err := edited(parse(t, deployment), plan.Change{Action: plan.Patch, Object: test.object, Edits: []plan.Edit{test.edit}})
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestEditThatSomeoneElseMadeIsNoWrite(t *testing.T) {
	live := parse(t, deployment)
	got, err := edited(live, plan.Change{Action: plan.Patch, Object: target, Edits: []plan.Edit{{Path: container.Field("args").At(1), From: "9443", To: "10250"}}})
	if err != nil || !reflect.DeepEqual(got, live) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUndoKeepsACustomResourceThatWasPutToAnotherUse(t *testing.T) {
	change := plan.Change{
		Action: plan.Create, Object: plan.Object{APIVersion: "example.com/v1", Kind: "Issuer", Name: "a"},
		Edits: []plan.Edit{{Path: plan.Field("spec", "selfSigned"), To: map[string]any{}}},
	}
	created := parse(t, `{"spec": {"selfSigned": {}}}`)
	e := newEntry(change, diagnose.Finding{}, nil, created)
	if got, err := e.reverse(created, true); got != nil || err != nil {
		t.Errorf("as created: got %v, %v; want it deleted", got, err)
	}
	if _, err := e.reverse(parse(t, `{"spec": {"ca": {"secretName": "theirs"}}}`), true); err == nil {
		t.Error("changed since: it would be deleted")
	}
}

// withoutEmpties drops what the API server would.
func withoutEmpties(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			if empty(withoutEmpties(value)) {
				delete(node, key)
			}
		}
	case []any:
		for _, item := range node {
			withoutEmpties(item)
		}
	}
	return node
}

func TestAnyEditsAreUndoneExactly(t *testing.T) {
	edits := []plan.Edit{
		{Path: plan.Field("spec", "replicas"), To: int64(2)},
		{Path: plan.Field("metadata", "labels", "a")},
		{Path: plan.Field("metadata", "annotations", "example.com/x"), To: "y"},
		{Path: plan.Field("spec", "strategy", "rolling", "surge"), To: int64(1)},
		{Path: container.Field("args").At(1), To: "10260"},
		{Path: container.Field("args").At(0)},
		{Path: container.Field("args").At(3), To: "--new"},
		{Path: container.Field("env").Named("A")},
		{Path: container.Field("env").Named("B").Field("value"), To: "3"},
		{Path: container.Field("env").Named("C").Field("value"), To: "4"},
		{Path: plan.Field("spec", "containers").Named("side").Field("env").Named("D"), To: map[string]any{"name": "D"}},
		{Path: plan.Field("spec", "containers").Named("side").Field("args").At(0), To: "--first"},
	}
	rapid.Check(t, func(t *rapid.T) {
		change := plan.Change{Action: plan.Patch, Object: target}
		for _, i := range rapid.SliceOfDistinct(rapid.IntRange(0, len(edits)-1), rapid.ID).Draw(t, "edits") {
			edit := edits[i]
			edit.Unread = true
			change.Edits = append(change.Edits, edit)
		}
		before := parse(t, deployment)
		after, err := edited(before, change)
		if err != nil {
			t.Skip(err) // The list had become too short for an index.
		}
		e := newEntry(change, diagnose.Finding{}, before, after)
		// The second time stands for an undo that was killed and is run again.
		for range 2 {
			if after, err = e.reverse(after, true); err != nil {
				t.Fatal(err)
			}
			if got := withoutEmpties(map[string]any(after)); !reflect.DeepEqual(got, map[string]any(before)) {
				t.Fatalf("got  %v\nwant %v", got, before)
			}
		}
	})
}
