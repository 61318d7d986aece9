package upstream

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

const kueueImage = "tenterhook.local/sigs.k8s.io/kueue/cmd/kueue:dev"

// installKueue applies its default kustomization: admission and conversion
// webhooks, and two APIServices on a second Service.
func installKueue(t *testing.T, cluster harness.Cluster) *operator {
	o := newOperator(t, cluster, "Kueue", faults.Target{
		Namespace: "kueue-system", Service: "kueue-webhook-service", Workload: "kueue-controller-manager", Secret: "kueue-webhook-server-cert",
	})
	objects := manifests(t, resource.FilenameOptions{Kustomize: filepath.Join(source(t, "kueue", "sigs.k8s.io/kueue"), "config", "default")})
	for _, object := range objects {
		for _, hook := range kube.Hooks(object) {
			spare(hook, knativeNamespace, appsNamespace)
		}
	}
	o.install(t, objects, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = kueueImage })

	o.works = func(ctx context.Context) error {
		admitted, err := o.client.DryRun(ctx, queuedJob("main"))
		if err != nil {
			return err
		}
		if suspended, _, _ := unstructured.NestedBool(admitted.Object, "spec", "suspend"); !suspended {
			return errors.New("a queued Job was not suspended")
		}
		if err := expectDenied(ctx, o.client, queuedJob("Not_A_Name")); err != nil {
			return err
		}
		return o.client.Get(ctx, cohort("v1beta1"))
	}
	// With an object stored, reading the older version calls the converter.
	await(t, "Kueue admits a Cohort", func(ctx context.Context) error { return o.client.Store(ctx, cohort("v1beta2")) })
	NewWithT(t).Expect(o.others).To(HaveLen(2))
	return o
}

// spare adds namespaces to those that a hook leaves out. A broken Kueue blocks
// every other namespace's pods and Deployments.
func spare(hook kube.Hook, namespaces ...any) {
	expressions, _, _ := unstructured.NestedFieldNoCopy(hook.Webhook, "namespaceSelector", "matchExpressions")
	list, _ := expressions.([]any)
	for _, item := range list {
		if expression := item.(map[string]any); expression["key"] == corev1.LabelMetadataName && expression["operator"] == "NotIn" {
			expression["values"] = append(expression["values"].([]any), namespaces...)
		}
	}
}

func cohort(version string) *unstructured.Unstructured {
	return kube.Named(schema.GroupVersionKind{Group: "kueue.x-k8s.io", Version: version, Kind: "Cohort"}, "", "example")
}

func queuedJob(queue string) *unstructured.Unstructured {
	job := kube.Named(batchv1.SchemeGroupVersion.WithKind("Job"), "default", "example")
	job.SetLabels(map[string]string{"kueue.x-k8s.io/queue-name": queue})
	job.Object["spec"] = map[string]any{"template": map[string]any{"spec": map[string]any{
		"restartPolicy": "Never", "containers": []any{map[string]any{"name": "work", "image": "tenterhook.local/example"}},
	}}}
	return job
}
