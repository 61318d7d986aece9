package handwritten

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

// Each install is testdata/NAME.yaml, in namespace NAME, with a configuration NAME
// that guards ConfigMaps. An object of kind Pause waits for the namespace's root
// CA and its workloads. An object that comes again is an upgrade of its spec.
var installs = map[string]diagnose.ID{
	"statefulset":       diagnose.CertSecretMissing,
	"daemonset":         diagnose.CertSecretInvalid,
	"bare-pod":          diagnose.CertSecretMissing,
	"host-network":      diagnose.KubeletPortClash,
	"guards-all":        diagnose.SelfDeadlock,
	"guards-itself":     diagnose.CertNameMismatch,
	"two-services":      diagnose.CertNameMismatch,
	"mounted-twice":     diagnose.CertSecretMissing,
	"partitioned":       diagnose.CertNameMismatch,
	"swapped-daemonset": diagnose.SwappedImage,
	"no-account":        diagnose.SelfDeadlock,
}

// TestInstalls runs on the back end that TENTERHOOK_BACKEND names.
func TestInstalls(t *testing.T) {
	runner := setting.Runner(t)
	cluster := harnesstest.Cluster(t, runner.Backend, runner.Kubernetes)
	client, err := kube.New(cluster.RESTConfig())
	if err != nil {
		t.Fatal(err)
	}
	var side sync.WaitGroup
	side.Go(func() {
		t.Run("unprobed", func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
			defer cancel()
			must(t, install(ctx, client, "unprobed"))
			// The first answer must not be that the pod is still starting.
			result, err := core.Diagnose(ctx, cluster.RESTConfig(), core.Options{Hooks: []string{"unprobed"}})
			must(t, err)
			if len(result.Findings) != 1 || result.Findings[0].Cause != diagnose.NotListening {
				t.Errorf("want %s, got:\n%s", diagnose.NotListening, report.Text{}.Result(result))
			}
		})
	})
	repairs := func(name string, cause diagnose.ID) {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
			defer cancel()
			options := core.Options{Hooks: []string{name}}
			shows := func(ctx context.Context) error {
				result, err := core.Diagnose(ctx, cluster.RESTConfig(), options)
				if err == nil && (len(result.Findings) != 1 || result.Findings[0].Cause != cause || !result.Broken()) {
					err = fmt.Errorf("want %s, got:\n%s", cause, report.Text{}.Result(result))
				}
				return err
			}
			must(t, install(ctx, client, name))
			must(t, kube.Await(ctx, shows))

			state := t.TempDir()
			outcome, err := core.Fix(ctx, cluster.RESTConfig(), core.FixOptions{Options: options, Settings: repair.Settings{StateDir: state, Timeout: 2 * time.Minute}})
			must(t, err)
			if len(outcome.Findings) > 0 {
				t.Fatalf("after %+v:\n%s", outcome.Attempts, report.Text{}.Result(&outcome.Result))
			}
			must(t, kube.Await(ctx, func(ctx context.Context) error {
				return fixtures.CheckDenied(ctx, client, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "try"}})
			}))
			reversal, err := core.Undo(ctx, cluster.RESTConfig(), core.UndoOptions{StateDir: state})
			must(t, err)
			if !reversal.Done {
				t.Error("undo found no fix on record")
			}
		})
	}
	for name, cause := range installs {
		// t.Parallel would allow only one for each core, and they mostly wait.
		side.Go(func() { repairs(name, cause) })
	}
	side.Wait()
	// This hook covers a kind that has no namespace, and would block the others' repairs.
	repairs("guards-any-kind", diagnose.CertNameMismatch)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func install(ctx context.Context, client *kube.Client, name string) error {
	text, err := render(name)
	if err != nil {
		return err
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(text, 4096); ; {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if kind := object.GetKind(); kind != "Namespace" && !strings.HasSuffix(kind, "Configuration") {
			object.SetNamespace(name)
		}
		step := func(ctx context.Context) error {
			spec := object.Object["spec"]
			if err := client.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return client.Update(ctx, object, func() error { return unstructured.SetNestedField(object.Object, spec, "spec") })
		}
		if object.GetKind() == "Pause" {
			step = func(ctx context.Context) error {
				return errors.Join(client.AwaitRootCA(ctx, name), client.RolledOut(ctx, name), setsStarted(ctx, client, name))
			}
		}
		// A bare pod is refused until its namespace has a ServiceAccount.
		if err := kube.Await(ctx, step); err != nil {
			return err
		}
	}
}

// setsStarted returns nil once the controllers have made the pods of a namespace's
// DaemonSets and StatefulSets.
func setsStarted(ctx context.Context, client *kube.Client, namespace string) error {
	daemons, err := client.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, set := range daemons.Items {
		if set.Status.ObservedGeneration < set.Generation {
			return fmt.Errorf("the controller has yet to see DaemonSet %s", set.Name)
		}
	}
	stateful, err := client.AppsV1().StatefulSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, set := range stateful.Items {
		if set.Status.Replicas < *set.Spec.Replicas {
			return fmt.Errorf("the controller has yet to make the pods of StatefulSet %s", set.Name)
		}
	}
	return nil
}

func render(name string) (io.Reader, error) {
	ca, err := pki.Issue(pki.Authority("by hand"), nil)
	if err != nil {
		return nil, err
	}
	file, err := template.New(name+".yaml").Funcs(template.FuncMap{
		"b64":   base64.StdEncoding.EncodeToString,
		"issue": func(hosts ...string) (*pki.Pair, error) { return pki.Issue(pki.Server(hosts...), ca) },
	}).ParseFiles(filepath.Join("testdata", name+".yaml"), filepath.Join("testdata", "parts.tmpl"))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	return &text, file.Execute(&text, struct {
		Name string
		CA   *pki.Pair
	}{name, ca})
}
