package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness/internal/evidence"
	"github.com/tenterhook/tenterhook/internal/report"
)

// save writes the present state of the cluster, and returns the directory.
func (r *run) save(ctx context.Context, check Check) (dir string, err error) {
	if r.Artifacts == "" {
		if r.Artifacts, err = os.MkdirTemp("", "tenterhook-artifacts-"); err != nil {
			return "", err
		}
	}
	// The number tells apart one fault in several backends.
	dir = filepath.Join(r.Artifacts, fmt.Sprintf("%02d-%s", len(r.result.Checks)+1, filepath.Base(check.Name)))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, evidence.Timeout)
	defer cancel()
	files := evidence.Files{}
	for _, finding := range check.Findings {
		files.Add("diagnosis.txt").WriteString(report.Text{}.Finding(finding))
	}
	// The release's failure is the news, and a gap in the evidence must not hide it.
	if err := r.env.gather(ctx, files); err != nil {
		fmt.Fprintln(files.Add("error.txt"), err)
	}
	return dir, files.Write(dir)
}

// gather adds the hooks' registrations, and the namespaces that they call or in
// which the release runs pods.
func (e *environment) gather(ctx context.Context, files evidence.Files) error {
	pods, err := e.client.Pods(ctx, "", labels.Everything())
	errs, objects, namespaces := []error{err}, evidence.Objects{}, sets.New(e.namespace)
	for _, pod := range pods {
		if pod.Namespace != "kube-system" {
			namespaces.Insert(pod.Namespace)
		}
	}
	if snap, err := core.Inspect(ctx, e.cluster.RESTConfig(), core.Options{NoProbe: true}); err != nil {
		errs = append(errs, err)
	} else {
		for _, hook := range snap.Hooks {
			if hook.Service != nil {
				namespaces.Insert(hook.Service.Namespace)
			}
			if object := kube.Named(registrationOf(hook).Kind, "", hook.Object); objects[kube.Describe(object)] == nil {
				objects[kube.Describe(object)] = object
				errs = append(errs, e.client.Get(ctx, object))
			}
		}
	}
	errs = append(errs, objects.List(ctx, e.client, sets.List(namespaces), slices.Concat(evidence.Declared, evidence.Derived)))
	return errors.Join(append(errs, files.AddObjects(objects), files.AddActivity(ctx, e.client, sets.List(namespaces)))...)
}
