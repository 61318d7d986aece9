package manifest_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/internal/report"
)

func TestTickCoversOnlyWhatWasChecked(t *testing.T) {
	app, scaledDown := injected(bare), edit(managed, "replicas: 1", "replicas: 0")
	for name, test := range map[string]struct {
		// files has each name before its text.
		files      []string
		want, says string
		incomplete bool
	}{
		"equal copies":            {[]string{"a/app.yaml", managed, "b/app.yaml", managed}, "", "✓", false},
		"a broken copy first":     {[]string{"a/app.yaml", scaledDown, "b/app.yaml", managed}, "", "Deployment till in a/app.yaml", true},
		"a broken copy last":      {[]string{"a/app.yaml", managed, "b/app.yaml", scaledDown}, "backend-down", "Deployment till in a/app.yaml", true},
		"two copies in one file":  {[]string{"app.yaml", scaledDown + managed}, "", "skipped: Deployment till", false},
		"a file that is unlisted": {[]string{"app.yaml", app, "cert.yaml", issued, "kustomization.yaml", "resources: [app.yaml]"}, "", "without cert.yaml", true},
		"a folder that is unlisted": {[]string{"app.yaml", app, "kustomization.yaml", "resources: [app.yaml]",
			"certs/cert.yaml", issued, "certs/kustomization.yaml", "resources: [cert.yaml]"}, "", "without certs/cert.yaml", true},
		"a resource that is given": {[]string{"app/app.yaml", app, "app/kustomization.yaml", "resources: [./app.yaml, ../certs]",
			"certs/cert.yaml", issued, "certs/kustomization.yaml", "resources: [cert.yaml]"}, "", "✓", false},
		"a resource that is not": {[]string{"app/app.yaml", bare, "app/kustomization.yaml", "resources: [app.yaml, ../certs]"}, "cert-secret-missing?", "../certs", true},
		"a fault that no resource could mend": {[]string{"app.yaml", scaledDown, "kustomization.yaml", "resources: [app.yaml, 'https://a.example/in.yaml']"},
			"backend-down", "at a URL", true},
		"no hook": {[]string{"app.yaml", deployment}, "", "? there is no hook to check", false},
		"a URL": {[]string{"app.yaml", edit(configuration, "service: {namespace: shop, name: gate}", "url: 'https://hooks.example.com/'")},
			"", "baskets.example.com: no workload in the files serves hooks.example.com", false},
	} {
		var files []manifest.File
		for i := 0; i < len(test.files); i += 2 {
			files = append(files, manifest.File{Name: test.files[i], Data: []byte(test.files[i+1])})
		}
		result, err := core.DiagnoseFiles(t.Context(), files, manifest.Options{Namespace: "shop"})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if said := (report.Text{}).Result(result); verdict(result) != test.want || result.Incomplete() != test.incomplete || !strings.Contains(said, test.says) {
			t.Errorf("%s: want %q and %q, incomplete: %t; got\n%s", name, test.want, test.says, test.incomplete, said)
		}
	}
}

func TestLinkedDirectoryIsReadOnce(t *testing.T) {
	root, app := t.TempDir(), t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(app, "a.yaml"), nil, 0o600),
		os.Symlink(app, filepath.Join(root, "app")), os.Symlink(root, filepath.Join(app, "back"))); err != nil {
		t.Fatal(err)
	}
	files, err := manifest.Load(t.Context(), []string{root}, nil)
	if err != nil || len(files) != 1 || files[0].Name != filepath.Join(root, "app", "a.yaml") {
		t.Errorf("got %v, %v; want app/a.yaml alone", files, err)
	}
}
