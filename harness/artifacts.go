package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/core/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

const (
	saveTimeout = time.Minute
	// logLines is how much of the end of a container's log is saved.
	logLines = 5000
)

// artifactRoot returns a function that names one version's directory of
// artifacts. Nothing is made until there is something to save.
func artifactRoot(dir, version string) func() (string, error) {
	return sync.OnceValues(func() (_ string, err error) {
		if dir == "" {
			dir, err = os.MkdirTemp("", "tenterhook-artifacts-")
		}
		return filepath.Join(dir, version), err
	})
}

// saveClusterLogs saves the logs of a cluster on which a scenario failed.
func (r *run) saveClusterLogs(ctx context.Context, cluster Cluster, first scenarios.Scenario, results []Result) error {
	if ctx.Err() != nil || !slices.ContainsFunc(results, func(result Result) bool { return result.Artifacts != "" }) {
		return nil
	}
	root, err := r.artifacts()
	if err != nil {
		return err
	}
	// No scenario's directory can have an underscore in its name.
	dir := filepath.Join(root, "_cluster")
	if !shares(first) {
		dir += "_" + first.Name
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := cluster.ExportLogs(ctx, dir); err != nil {
		// The scenario's failure is the news, and this must not hide it.
		return os.WriteFile(filepath.Join(dir, "error.txt"), []byte(err.Error()+"\n"), 0o644)
	}
	return nil
}

// save writes what a person needs to understand a failure.
func (t *trial) save(ctx context.Context, root func() (string, error)) error {
	dir, err := root()
	if err != nil {
		return err
	}
	dir = filepath.Join(dir, t.scenario.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	t.result.Artifacts = dir

	out := files{}
	out.add("result.txt").WriteString(t.result.String())
	var errs []error
	if t.stage != nil {
		ctx, cancel := context.WithTimeout(ctx, saveTimeout)
		defer cancel()
		errs = append(errs, out.addObjects(ctx, t.stage))
		for _, namespace := range t.stage.Namespaces() {
			errs = append(errs, out.addEvents(ctx, t.stage, namespace), out.addLogs(ctx, t.stage, namespace))
		}
		if t.first == nil && len(t.stage.Hooks()) > 0 {
			// An install that never came up is often explained by what core makes of it.
			t.first, err = t.diagnose(ctx, t.cluster.RESTConfig(), t.options())
			errs = append(errs, err)
		}
	}
	if t.first != nil {
		out.add("diagnosis.txt").WriteString(report.Text{}.Result(t.first))
		errs = append(errs, report.ResultJSON(out.add("diagnosis.json"), t.first))
	}
	if t.outcome != nil {
		errs = append(errs, report.JSON(out.add("repair.json"), t.outcome))
	}
	if t.second != nil {
		errs = append(errs, report.ResultJSON(out.add("diagnosis-after.json"), t.second))
	}
	for name, content := range out {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), content.Bytes(), 0o644))
	}
	return errors.Join(errs...)
}

// files holds the contents of a directory by name.
type files map[string]*bytes.Buffer

func (f files) add(name string) *bytes.Buffer {
	if f[name] == nil {
		f[name] = &bytes.Buffer{}
	}
	return f[name]
}

func (f files) addObjects(ctx context.Context, stage *scenarios.Stage) error {
	found, readErr := readObjects(ctx, stage, slices.Concat(declared, derived))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		object := found[name]
		object.SetManagedFields(nil)
		if object.GetKind() == "Secret" {
			redact(object)
		}
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return fmt.Errorf("encode %s: %w", name, err)
		}
		fmt.Fprintf(f.add("objects.yaml"), "---\n%s", document)
	}
	return readErr
}

// redact keeps a Secret's keys, and whether each is empty. Annotations go the
// same way, because tools such as kubectl apply copy the values into them.
func redact(secret *unstructured.Unstructured) {
	for _, path := range [][]string{{"data"}, {"metadata", "annotations"}} {
		field, _, _ := unstructured.NestedFieldNoCopy(secret.Object, path...)
		values, _ := field.(map[string]any)
		for key, value := range values {
			if value != nil && value != "" {
				values[key] = "(not saved)"
			}
		}
	}
}

func (f files) addEvents(ctx context.Context, stage *scenarios.Stage, namespace string) error {
	events, err := stage.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list events in %s: %w", namespace, err)
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	out := f.add("events.txt")
	for _, event := range events.Items {
		fmt.Fprintln(out, report.Safe(fmt.Sprintf("%s %s %s %s/%s %s: %s", event.CreationTimestamp.UTC().Format(time.RFC3339),
			event.Type, event.InvolvedObject.Kind, namespace, event.InvolvedObject.Name, event.Reason, event.Message)))
	}
	return nil
}

func (f files) addLogs(ctx context.Context, stage *scenarios.Stage, namespace string) error {
	pods, err := stage.Client.Pods(ctx, namespace, labels.Everything())
	if err != nil {
		return err
	}
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			for suffix, previous := range map[string]bool{".log": false, ".previous.log": true} {
				if previous && container.RestartCount == 0 {
					continue
				}
				options := &corev1.PodLogOptions{Container: container.Name, Previous: previous, TailLines: new(int64(logLines))}
				log, err := stage.Client.CoreV1().Pods(namespace).GetLogs(pod.Name, options).DoRaw(ctx)
				if err != nil {
					// A container that never started has no log, and that is worth knowing.
					log = []byte("no log: " + err.Error() + "\n")
				}
				f.add(namespace + "_" + pod.Name + "_" + container.Name + suffix).Write(log)
			}
		}
	}
	return nil
}
