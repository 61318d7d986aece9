// Package e2e drills the chart on kind. It needs Docker and helm.
package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness/drill"
	"github.com/tenterhook/tenterhook/harness/kind"

	"example.com/widget-operator/internal/image"
)

const chart = "../chart"

var (
	widgets = []string{"testdata/widgets.yaml"}
	// previous stands in for the last release, which had v1 only and no webhooks.
	previous = drill.Release{Chart: chart, Set: []string{"webhooks=false"}}
)

func TestDrill(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "operator.tar")
	if err := image.Write(t.Context(), archive); err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, d drill.Drill) *drill.Result {
		d.Backend, d.Images, d.Artifacts = kind.Backend{}, []string{archive}, t.ArtifactDir()
		result, err := d.Run(t.Context())
		t.Log("\n" + result.String())
		if err != nil {
			t.Fatal(err)
		}
		return result
	}

	// This is the test that a project of your own needs.
	t.Run("the chart upgrades and heals itself", func(t *testing.T) {
		result := run(t, drill.Drill{Release: drill.Release{Chart: chart}, From: previous, Objects: widgets, FailOn: drill.FailOnFixed})
		for _, check := range result.Checks {
			if check.Fails || check.Outcome == drill.Skipped {
				t.Errorf("%s: %s", check.Name, check.Outcome)
			}
		}
	})

	// These show what it would catch. Each mistake has been shipped by a real project.
	for _, mistake := range []struct {
		name  string
		drill drill.Drill
		check string
		cause diagnose.ID
	}{{
		name:  "a namespace hard-coded in the CRD",
		drill: drill.Drill{Release: drill.Release{Chart: editCRD(t, "{{ .Release.Namespace }}", "widget-system")}},
		check: drill.CheckInstall, cause: diagnose.WrongServiceRef,
	}, {
		name:  "a Secret that only OpenShift would make",
		drill: drill.Drill{Release: drill.Release{Chart: chart, Set: []string{"certificateFrom=openshift"}}},
		check: drill.CheckInstall, cause: diagnose.CertSecretMissing,
	}, {
		name: "an upgrade that turns conversion on with the webhook off",
		drill: drill.Drill{
			From: previous, Objects: widgets,
			Release: drill.Release{Chart: editCRD(t, "if .Values.webhooks", "if true"), Set: previous.Set},
		},
		check: drill.CheckUpgrade, cause: diagnose.NotListening,
	}} {
		t.Run(mistake.name, func(t *testing.T) {
			mistake.drill.Patience = 10 * time.Second
			result := run(t, mistake.drill)
			if last := result.Checks[len(result.Checks)-1]; !last.Fails || last.Name != mistake.check || last.Cause != mistake.cause {
				t.Errorf("want the %s to fail with %s", mistake.check, mistake.cause)
			}
		})
	}
}

// editCRD returns a copy of the chart with one change to its CRD.
func editCRD(t *testing.T, from, to string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "templates", "crd.yaml")
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Replace(string(text), from, to, 1)), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
