// Package parity_test keeps the local back end honest. Where the two differ, kind
// is right.
package parity_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

func TestEveryScenarioRunsSomewhere(t *testing.T) {
	for _, s := range scenarios.All() {
		onLocal, onKind := harness.Runner{Backend: local.Backend{}}.Skips(s), harness.Runner{Backend: kind.Backend{}}.Skips(s)
		if onLocal != "" && onKind != "" {
			t.Errorf("%s %s, and %s", s.Name, onLocal, onKind)
		}
	}
}

func TestBackEndsAgree(t *testing.T) {
	if !undertest.OnKind() {
		t.Skip("it needs Docker; set TENTERHOOK_BACKEND=kind")
	}
	reference := setting.Runner(t)
	model := reference
	model.Backend = local.Backend{}
	list := slices.DeleteFunc(scenarios.All(), func(s scenarios.Scenario) bool { return reference.Skips(s) != "" || model.Skips(s) != "" })

	onKind, err := reference.Run(t.Context(), list...)
	if err != nil {
		t.Fatal(err)
	}
	model.Kubernetes = onKind[0].Kubernetes
	onLocal, err := model.Run(t.Context(), list...)
	if err != nil {
		t.Fatal(err)
	}
	for n, want := range onKind {
		t.Run(want.Scenario, func(t *testing.T) {
			got := onLocal[n]
			if want.Status != harness.Passed || got.Status != harness.Passed || got.Cause != want.Cause {
				t.Fatalf("on kind:\n%s\non local:\n%s", want, got)
			}
			if got, want := essence(got.Symptom), essence(want.Symptom); got != want {
				t.Errorf("the symptoms differ\n kind: %s\nlocal: %s", want, got)
			}
		})
	}
}

// accidents are all that may differ. The rest must match to the letter.
var accidents = []struct {
	pattern *regexp.Regexp
	becomes string
}{
	// The local API server dials through a proxy, and says so.
	{regexp.MustCompile(`proxy error from \S+ while dialing \S+, code 503: 503 `), ""},
	{regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`), "ADDRESS"},
	{regexp.MustCompile(`from ADDRESS:\d+`), "from CLIENT"},
	{regexp.MustCompile(`kube-api-access-\w+`), "VOLUME"},
	{regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\dZ?`), "TIME"},
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UID"},
	{regexp.MustCompile(`tenterhook(-kind-\w+)?-control-plane`), "NODE"},
}

func essence(symptom string) string {
	for _, accident := range accidents {
		symptom = accident.pattern.ReplaceAllString(symptom, accident.becomes)
	}
	return symptom
}
