// Package evidence gathers what a person needs to understand a failure, before
// its cluster is thrown away.
package evidence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/report"
)

const (
	// Timeout bounds the gathering.
	Timeout = time.Minute
	// logLines is how much of the end of a container's log is saved.
	logLines = 5000
)

// The resources behind a hook, listed by name because a dead APIService breaks
// discovery.
var (
	// Declared ones are what a repair might write.
	Declared = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"),
		appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		corev1.SchemeGroupVersion.WithResource("services"),
		corev1.SchemeGroupVersion.WithResource("secrets"),
		corev1.SchemeGroupVersion.WithResource("pods"),
	}
	// Derived ones are written by controllers.
	Derived = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("replicasets"),
		discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
	}
)

// Objects are keyed by [kube.Describe].
type Objects map[string]*unstructured.Unstructured

// List adds the resources of some namespaces. With an error, it has still added
// what it could read.
func (o Objects) List(ctx context.Context, client *kube.Client, namespaces []string, resources []schema.GroupVersionResource) error {
	var errs []error
	for _, namespace := range namespaces {
		for _, resource := range resources {
			list, err := client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				errs = append(errs, fmt.Errorf("list %s in %s: %w", resource.Resource, namespace, err))
				continue
			}
			for _, object := range list.Items {
				o[kube.Describe(&object)] = &object
			}
		}
	}
	return errors.Join(errs...)
}

// Files holds the contents of a directory by name.
type Files map[string]*bytes.Buffer

// Add returns a file to append to.
func (f Files) Add(name string) *bytes.Buffer {
	if f[name] == nil {
		f[name] = &bytes.Buffer{}
	}
	return f[name]
}

// Write puts the files into a directory that exists.
func (f Files) Write(dir string) error {
	var errs []error
	for name, content := range f {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), content.Bytes(), 0o644))
	}
	return errors.Join(errs...)
}

// AddObjects adds objects.yaml, with no Secret's values.
func (f Files) AddObjects(objects Objects) error {
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		object := objects[name]
		object.SetManagedFields(nil)
		if object.GetKind() == "Secret" {
			redact(object)
		}
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return fmt.Errorf("encode %s: %w", name, err)
		}
		fmt.Fprintf(f.Add("objects.yaml"), "---\n%s", document)
	}
	return nil
}

// AddActivity adds the events and the containers' logs of some namespaces.
func (f Files) AddActivity(ctx context.Context, client *kube.Client, namespaces []string) error {
	var errs []error
	for _, namespace := range namespaces {
		errs = append(errs, f.addEvents(ctx, client, namespace), f.addLogs(ctx, client, namespace))
	}
	return errors.Join(errs...)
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

func (f Files) addEvents(ctx context.Context, client *kube.Client, namespace string) error {
	events, err := client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list events in %s: %w", namespace, err)
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	out := f.Add("events.txt")
	for _, event := range events.Items {
		fmt.Fprintln(out, report.Safe(fmt.Sprintf("%s %s %s %s/%s %s: %s", event.CreationTimestamp.UTC().Format(time.RFC3339),
			event.Type, event.InvolvedObject.Kind, namespace, event.InvolvedObject.Name, event.Reason, event.Message)))
	}
	return nil
}

func (f Files) addLogs(ctx context.Context, client *kube.Client, namespace string) error {
	pods, err := client.Pods(ctx, namespace, labels.Everything())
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
				log, err := client.CoreV1().Pods(namespace).GetLogs(pod.Name, options).DoRaw(ctx)
				if err != nil {
					// A container that never started has no log, and that is worth knowing.
					log = []byte("no log: " + err.Error() + "\n")
				}
				f.Add(namespace + "_" + pod.Name + "_" + container.Name + suffix).Write(log)
			}
		}
	}
	return nil
}
