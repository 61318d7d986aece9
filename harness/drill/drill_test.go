package drill_test

import (
	"context"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness/drill"
	"github.com/tenterhook/tenterhook/harness/existing"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var converting = fixtures.App{
	Namespace: "shop", Hooks: fixtures.Validating | fixtures.Conversion,
	Layout: fixtures.Layout{CertKey: "cert", KeyKey: "key", CAKey: "ca"},
}

// needsConverter is an object that cannot be stored until the release's pod is ready.
func needsConverter(install *fixtures.Install) *unstructured.Unstructured {
	object := install.Stored[0].DeepCopy()
	object.SetName("shipped")
	object.SetAPIVersion(install.App.Group + "/" + fixtures.PreferredVersion)
	return object
}

// expectStored fails the test unless that object is there when a check ends.
func expectStored(t *testing.T, b *backend, object *unstructured.Unstructured, name string) func(drill.Check) {
	return func(check drill.Check) {
		if check.Name == name {
			client, err := kube.New(b.clusters[0].RESTConfig())
			if err == nil {
				err = client.Get(t.Context(), object.DeepCopy())
			}
			if err != nil {
				t.Error(err)
			}
		}
	}
}

func TestUpgradeAndDefaultFaults(t *testing.T) {
	t.Parallel()
	install, b := build(t, converting), &backend{}
	shipped := needsConverter(install)
	old := save(t, append([]kube.Object{shipped}, objectsOf(install)...)...)
	install.Deployment.Spec.Template.Annotations = map[string]string{"version": "2"}

	result := run(t, b, drill.Drill{
		With:    save(t, objectsOf(build(t, fixtures.App{Namespace: "prerequisite"}))...),
		From:    drill.Release{Manifests: old},
		Release: drill.Release{Manifests: save(t, objectsOf(install)...)},
		Objects: save(t, install.Stored[0]),
		Report:  expectStored(t, b, shipped, drill.CheckInstall),
	})
	expect(t, result, "prerequisites passed", "install passed", "objects passed", "upgrade passed",
		"pods-lost healed", "cabundle-reset fixed cabundle-missing", "ca-rotated fixed cabundle-stale",
		"secret-blanked fixed cert-secret-invalid", "secret-deleted fixed cert-secret-missing")
	if result.Failed() || len(b.clusters) != 1 {
		t.Errorf("failed: %t, in %d clusters; what fix cures should pass, in one", result.Failed(), len(b.clusters))
	}
}

func TestStartsOverAfterAFaultThatStays(t *testing.T) {
	t.Parallel()
	// This image mounts nothing, so only its contents give the Secret away.
	install, b := build(t, fixtures.App{Namespace: "shop", Image: server.ServingImage}), &backend{}
	const delay = time.Second
	injected := faults.Fault{Name: "injected-again", Act: func(ctx context.Context, c *kube.Client, target *faults.Target) error {
		defer time.AfterFunc(delay, func() {
			// If this fails, so does the outcome.
			_ = target.EditHooks(t.Context(), c, func(hook kube.Hook) {
				hook.ClientConfig["caBundle"] = base64.StdEncoding.EncodeToString(install.CABundle)
			})
		})
		return faults.CABundleReset.Inject(ctx, c, target)
	}}
	unfit := faults.Fault{Name: "unfit", Unfit: func(*faults.Target) string { return "it suits no backend" }}

	result := run(t, b, drill.Drill{
		Release: drill.Release{Manifests: save(t, objectsOf(install)...)},
		Faults:  []faults.Fault{faults.Uninstalled, injected, unfit, faults.CARotated},
		FailOn:  drill.FailOnFixed,
	})
	expect(t, result, "install passed", "uninstalled broken orphaned-registration", "injected-again healed", "unfit skipped", "ca-rotated fixed cabundle-stale")
	broken, healed, fixed := result.Checks[1], result.Checks[2], result.Checks[4]
	if !broken.Fails || healed.Fails || !fixed.Fails || len(b.clusters) != 2 {
		t.Errorf("want the broken and the fixed fault to fail, in two clusters; there were %d", len(b.clusters))
	}
	if healed.Duration < delay/2 {
		t.Errorf("healed in %s, before anything had healed it", healed.Duration)
	}
	if saved := read(t, filepath.Join(fixed.Artifacts, "objects.yaml")); !strings.Contains(saved, base64.StdEncoding.EncodeToString(install.CABundle)) {
		t.Error("the artifacts do not show the stale caBundle, as it was before the fix")
	}

	path := filepath.Join(t.TempDir(), "drill.xml")
	must(t, result.WriteJUnit(path))
	if xml := read(t, path); !strings.Contains(xml, `tests="5" failures="2" skipped="1"`) || !strings.Contains(xml, "stayed broken: orphaned-registration") {
		t.Errorf("unexpected JUnit:\n%s", xml)
	}
}

// The fix of a deadlock would spare the release the next one.
func TestHookThatGuardsItsOwnPods(t *testing.T) {
	t.Parallel()
	install := build(t, fixtures.App{Namespace: "shop"})
	install.Validating.Webhooks[0].Rules[0].Resources = []string{"pods"}
	objects := objectsOf(install)
	result := run(t, &backend{}, drill.Drill{
		// Registered at once, the hook might block the first pod too.
		From:    drill.Release{Manifests: save(t, objects[1:]...)},
		Release: drill.Release{Manifests: save(t, objects...)},
		Faults:  []faults.Fault{faults.PodsLost, faults.PodsLost},
	})
	expect(t, result, "install passed", "upgrade passed", "pods-lost fixed self-deadlock", "pods-lost fixed self-deadlock")
}

func TestFailsEarlyWithTheCause(t *testing.T) {
	t.Parallel()
	install := build(t, converting)
	install.Secret = nil
	result := run(t, &backend{}, drill.Drill{Release: drill.Release{Manifests: save(t, objectsOf(install)...)}, FailOn: drill.FailNever})
	expect(t, result, "install failed cert-secret-missing")
	check := result.Checks[0]
	if !result.Failed() || strings.Contains(check.Reason, "gave up") {
		t.Errorf("want a failure that did not wait for the timeout; the reason is %q", check.Reason)
	}
	if len(check.Pods) != 1 || !strings.Contains(check.Pods[0], "waits for Secret webhook-tls") {
		t.Errorf("the pods that cannot start are %q", check.Pods)
	}
	if events := read(t, filepath.Join(check.Artifacts, "events.txt")); !strings.Contains(events, "FailedMount") {
		t.Errorf("the saved events do not show the failure:\n%s", events)
	}
}

// In both, a diagnosis of the upgraded release finds no error.
func TestQuietlyBadUpgrades(t *testing.T) {
	for reason, spoil := range map[string]func(*fixtures.Install){
		"has lost or changed .spec.note": func(install *fixtures.Install) {
			for _, version := range install.CRDs[0].Spec.Versions {
				spec := version.Schema.OpenAPIV3Schema.Properties["spec"]
				spec.XPreserveUnknownFields = nil
				version.Schema.OpenAPIV3Schema.Properties["spec"] = spec
			}
		},
		"the rollout of Deployment/webhook has not finished": func(install *fixtures.Install) {
			install.Pod().NodeSelector = map[string]string{corev1.LabelOSStable: "plan9"}
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			install := build(t, converting)
			old := save(t, objectsOf(install)...)
			spoil(install)
			result := run(t, &backend{}, drill.Drill{
				From: drill.Release{Manifests: old}, Release: drill.Release{Manifests: save(t, objectsOf(install)...)},
				Objects: save(t, install.Stored[0]),
			})
			expect(t, result, "install passed", "objects passed", "upgrade failed")
			if got := result.Checks[2].Reason; !strings.Contains(got, reason) {
				t.Errorf("the reason is %q", got)
			}
		})
	}
}

func TestChart(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on PATH")
	}
	// Helm must go to the drill's cluster, whatever the user has set.
	t.Setenv("HELM_KUBECONTEXT", "elsewhere")
	app := converting
	app.Namespace = drill.ChartNamespace
	install, b := build(t, app), &backend{}
	crd := install.CRDs[0]
	install.CRDs = nil
	shipped := needsConverter(install)
	shipped.SetAnnotations(map[string]string{"helm.sh/hook": "post-install"})
	install.Container().Image = "{{ .Values.image }}"
	install.Container().ReadinessProbe.InitialDelaySeconds = 2

	chart := func() drill.Release {
		dir := t.TempDir()
		// Helm 3 prints such files with nothing between them.
		for name, object := range map[string]kube.Object{"converted.yaml": crd, "plain.yaml": install.App.CRD("Gadget", "v1")} {
			path := saveAs(t, filepath.Join(dir, "crds", name), object)
			must(t, os.WriteFile(path, []byte(strings.TrimPrefix(read(t, path), "---\n")), 0o644))
		}
		saveAs(t, filepath.Join(dir, "templates", "all.yaml"), append(objectsOf(install), shipped)...)
		values := filepath.Join(t.TempDir(), "with, comma.yaml")
		must(t, os.WriteFile(values, []byte("image: "+server.Image), 0o644))
		must(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: shop, version: 1.0.0}"), 0o644))
		return drill.Release{Chart: dir, Values: []string{values}}
	}
	old := chart()
	crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace = "hard-coded"

	result := run(t, b, drill.Drill{From: old, Release: chart(), Report: expectStored(t, b, shipped, drill.CheckInstall)})
	expect(t, result, "install passed", "upgrade failed wrong-service-ref")
}

func TestRefusesBeforeStarting(t *testing.T) {
	manifests := drill.Release{Manifests: []string{"-"}}
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"
	for want, d := range map[string]drill.Drill{
		"throw-away cluster":          {Backend: existing.Backend{}, Release: manifests},
		"needs a release":             {},
		"not both":                    {Release: drill.Release{Manifests: []string{"."}, Chart: "."}},
		"values need a chart":         {Release: drill.Release{Manifests: []string{"."}, Set: []string{"a=b"}}},
		"must both be charts":         {Release: manifests, From: drill.Release{Chart: "."}},
		"cannot read no/such-chart":   {Release: drill.Release{Chart: "no/such-chart"}},
		"cannot read absent.yaml":     {Release: manifests, Stdin: strings.NewReader(namespace), Objects: []string{"absent.yaml"}},
		"not the name of a namespace": {Release: manifests, Namespace: "Not One"},
		`cannot fail on "healed"`:     {Release: manifests, FailOn: "healed"},
		"nothing to install": {Release: manifests, Stdin: strings.NewReader(
			"{apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {helm.sh/hook: pre-delete}}}")},
	} {
		b := &backend{}
		if d.Backend == nil {
			d.Backend = b
		}
		result, err := d.Run(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || !result.Failed() || len(b.clusters) > 0 {
			t.Errorf("got %v after %d clusters, want %q and none", err, len(b.clusters), want)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// A plain fix leaves alone a hook that works, and the release would count as broken.
func TestFaultThatOnlyWarns(t *testing.T) {
	t.Parallel()
	result := run(t, &backend{}, drill.Drill{
		Release: drill.Release{Manifests: save(t, objectsOf(build(t, fixtures.App{Namespace: "shop"}))...)},
		Faults:  []faults.Fault{faults.CertExpiring},
	})
	expect(t, result, "install passed", "cert-expiring fixed cert-expiring")
	if notes := strings.Join(result.Checks[1].Notes, " "); !strings.Contains(notes, "--warnings") {
		t.Errorf("the notes are %q", notes)
	}
}
