package repair

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const format1 = "testdata/undo-format-1.json"

// Records outlive the release that wrote them. Never edit the file: add another.
func TestFormat1IsStillUndone(t *testing.T) {
	r, err := readRecord(format1)
	if err != nil {
		t.Fatal(err)
	}
	states := [][2]string{
		{`{"metadata": {"uid": "s-1"}, "data": {"tls.crt": "bmV3"}}`, `null`},
		{
			`{"metadata": {"annotations": {"restartedAt": "09:30"}}, "spec": {"containers": [{"name": "main", "ports": [{"containerPort": 10260}]}]}}`,
			`{"metadata": {"annotations": {}}, "spec": {"containers": [{"name": "main", "ports": [{"containerPort": 10250}]}]}}`,
		},
		{`null`, `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"}, "spec": {"versionPriority": 10}}`},
	}
	for i, state := range states {
		got, err := r.Writes[i].reverse(parse(t, state[0]), true)
		if err != nil || !reflect.DeepEqual(got, parse(t, state[1])) {
			t.Errorf("%s: got %v, %v", r.Writes[i].Object, got, err)
		}
	}
	if got := r.Exemptions[0].path().String(); got != "webhooks[check.example.com].matchConditions[tenterhook-temporary-0123456789ab]" {
		t.Errorf("the exemption is at %s", got)
	}
	if r.Cluster.UID == "" || r.Started.IsZero() || len(r.Writes[0].Hooks) != 1 {
		t.Errorf("fields were lost: %+v", r)
	}
}

func TestDamagedRecordIsNamedAndKept(t *testing.T) {
	data, err := os.ReadFile(format1)
	if err != nil {
		t.Fatal(err)
	}
	good := string(data)
	for name, test := range map[string][2]string{
		"empty":        {"", "is not the JSON that fix wrote"},
		"cut short":    {good[:len(good)/2], "is not the JSON that fix wrote"},
		"other JSON":   {`{"kind": "List"}`, "a field is missing"},
		"null write":   {`{"formatVersion": 1, "writes": [null]}`, "a field is missing"},
		"newer format": {`{"formatVersion": 2, "writes": {}}`, "use the newer tenterhook"},
	} {
		t.Run(name, func(t *testing.T) {
			j := &journal{dir: t.TempDir(), number: 1}
			path := j.path()
			if err := os.WriteFile(path, []byte(test[0]), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := j.load(); err == nil || !strings.Contains(err.Error(), test[1]) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want %q", err, test[1])
			}
			j.begin()
			if err := j.update(func(*record) {}); err != nil {
				t.Fatal(err)
			}
			if kept, err := os.ReadFile(path); err != nil || string(kept) != test[0] {
				t.Errorf("the next fix did not leave the file alone: %v", err)
			}
		})
	}
}

func FuzzRecord(f *testing.F) {
	data, err := os.ReadFile(format1)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "undo.json")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := readRecord(path)
		if err != nil {
			return
		}
		for _, e := range r.Writes {
			live := parse(t, deployment)
			_, _ = e.reverse(live, false)
			if !reflect.DeepEqual(live, parse(t, deployment)) {
				t.Error("reversing a write changed the object that was read")
			}
		}
	})
}
