package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

const (
	knativeNamespace = "knative-serving"
	// appsNamespace is apart, because the webhook tries out a pod for each Service.
	appsNamespace = "knative-apps"
	knativeImage  = "tenterhook.local/knative.dev/serving/cmd/webhook:dev"
	siblingImage  = "tenterhook.local/sibling/cmd/webhook:dev"

	siblingAnswers = "x509: certificate is valid for net-istio-webhook, net-istio-webhook.knative-serving, " +
		"net-istio-webhook.knative-serving.svc, net-istio-webhook.knative-serving.svc.cluster.local, not webhook.knative-serving.svc"
	overrideField = "KnativeServing knative-serving, spec.registry.override.webhook"
	ownerManager  = "stand-in-operator"
)

// knative is Knative Serving's webhook, beside a sibling. Knative's operator is
// not run: a resource of ours owns the Deployments and lists their images.
type knative struct {
	*operator
	owner *unstructured.Unstructured
}

// installKnative installs it as it was reported, with the sibling's image in both
// Deployments.
func installKnative(t *testing.T, cluster harness.Cluster) *knative {
	g := NewWithT(t)
	k := &knative{operator: newOperator(t, cluster, "Knative", faults.Target{
		Namespace: knativeNamespace, Service: "webhook", Workload: "webhook", Secret: "webhook-certs",
	})}
	k.works, k.ownedBy = k.createService, "KnativeServing knative-serving"
	serving, networking := source(t, "knative", "knative.dev/serving"), source(t, "knative", "knative.dev/networking")
	k.install(t, manifests(t, files(serving, "config/core/100-namespace.yaml")), nil)

	crd := fixtures.App{Group: "operator.tenterhook.local"}.CRD("KnativeServing", "v1beta1")
	k.owner = kube.Named(schema.GroupVersionKind{Group: crd.Spec.Group, Version: "v1beta1", Kind: "KnativeServing"}, k.Namespace, "knative-serving")
	k.owner.Object["spec"] = overrides(siblingImage)
	g.Expect(k.client.Create(t.Context(), crd, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: appsNamespace}})).To(Succeed())
	g.Expect(k.client.Store(t.Context(), k.owner)).To(Succeed())

	k.install(t, slices.Concat(
		manifests(t, files(networking, "config")),
		manifests(t, files(serving+"/config/core", "200-roles", "200-serviceaccount.yaml", "300-resources", "configmaps", "webhooks", "deployments/webhook.yaml")),
		manifests(t, files("testdata/knative/sibling", "install.yaml")),
	), func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Image = siblingImage
		d.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(k.owner, k.owner.GroupVersionKind())}
	})
	return k
}

func overrides(image string) map[string]any {
	return map[string]any{"registry": map[string]any{"override": map[string]any{"webhook": image, "net-istio-webhook/webhook": siblingImage}}}
}

// override changes the owner's image for the webhook, and rolls it out.
func (k *knative) override(t *testing.T, image string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(k.client.Update(t.Context(), k.owner, func() error { k.owner.Object["spec"] = overrides(image); return nil })).To(Succeed())
	g.Expect(k.setImage(t.Context(), image)).To(Succeed())
	await(t, "the image is rolled out", func(ctx context.Context) error { return k.client.RolledOut(ctx, k.Namespace) })
}

func (k *knative) setImage(ctx context.Context, image string) error {
	patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"webhook","image":%q}]}}}}`, image)
	_, err := k.client.AppsV1().Deployments(k.Namespace).Patch(ctx, k.Workload, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: ownerManager})
	return err
}

// enforce keeps an image in the Deployment until stop is called, as the owner's
// controller would.
func (k *knative) enforce(t *testing.T, image string) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	changes, err := k.client.AppsV1().Deployments(k.Namespace).Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: k.Workload}))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	var controller sync.WaitGroup
	controller.Go(func() {
		for range changes.ResultChan() {
			if err := k.setImage(ctx, image); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
	})
	t.Cleanup(controller.Wait)
	return func() { cancel(); controller.Wait() }
}

// On a fresh install the real webhook has never run, so its Secret, caBundles and
// paths are empty, and nothing in the cluster names its image.
func (k *knative) swappedOnInstall(t *testing.T) {
	g := NewWithT(t)
	k.awaitFailure(t, siblingAnswers)
	finding := k.awaitCauses(t, diagnose.SwappedImage).Findings[0]
	g.Expect(finding.Plan.Needs).To(ConsistOf(plan.Need{Flag: "set", Value: "image=REF"}))
	g.Expect(finding.Plan.Lasting).To(Equal(overrideField))
	g.Expect(k.fix(t, plan.Answers{}).Changed()).To(BeFalse())
	expectReplayed(t, k.capture(t, "knative-swapped.bundle"), siblingAnswers, diagnose.SwappedImage)

	k.cure(t, plan.Answers{Set: map[string]string{plan.SetImage: knativeImage}})
	k.expectDocumented(t, "sibling's image, on install", diagnose.SwappedImage, "repaired")
}

func (k *knative) swappedOnUpgrade(t *testing.T) {
	g := NewWithT(t)
	k.awaitHealthy(t)
	k.override(t, siblingImage)
	k.awaitFailure(t, siblingAnswers)
	finding := k.awaitCauses(t, diagnose.SwappedImage).Findings[0]
	expectReplayed(t, k.capture(t, "knative-swapped-upgrade.bundle"), siblingAnswers, diagnose.SwappedImage)

	g.Expect(finding.Plan.Needs).To(ConsistOf(plan.Need{Flag: "set", Value: "image=" + knativeImage}))
	g.Expect(finding.Plan.Next).To(HaveSuffix(overrideField))
	g.Expect(k.fix(t, plan.Answers{}).Changed()).To(BeFalse())
	earlier := plan.Answers{Set: map[string]string{plan.SetImage: knativeImage}}

	stop := k.enforce(t, siblingImage)
	outcome := k.fix(t, earlier)
	stop()
	g.Expect(outcome.Faulty()).To(BeTrue())
	g.Expect(outcome.Attempts).To(HaveExactElements(And(
		HaveField("Status", repair.Reverted),
		HaveField("Detail", ContainSubstring(ownerManager)),
		HaveField("Notes", ContainElement(HaveSuffix(overrideField))),
	)))
	k.expectDocumented(t, "sibling's image, kept there by the owner", diagnose.SwappedImage, "reverted")

	await(t, "the image is rolled out again", func(ctx context.Context) error { return k.client.RolledOut(ctx, k.Namespace) })
	k.awaitFailure(t, siblingAnswers)
	k.cure(t, earlier)
	k.expectDocumented(t, "sibling's image, on upgrade", diagnose.SwappedImage, "repaired")
}

func (k *knative) createService(ctx context.Context) error {
	admitted, err := k.client.DryRun(ctx, knativeService(corev1.ProtocolTCP))
	if err != nil {
		return err
	}
	if _, defaulted, _ := unstructured.NestedInt64(admitted.Object, "spec", "template", "spec", "timeoutSeconds"); !defaulted {
		return errors.New("a Service was admitted without its defaults")
	}
	return expectDenied(ctx, k.client, knativeService(corev1.ProtocolUDP))
}

func knativeService(protocol corev1.Protocol) *unstructured.Unstructured {
	service := kube.Named(schema.GroupVersionKind{Group: "serving.knative.dev", Version: "v1", Kind: "Service"}, appsNamespace, "example")
	service.Object["spec"] = map[string]any{"template": map[string]any{"spec": map[string]any{"containers": []any{map[string]any{
		"image": "tenterhook.local/example", "ports": []any{map[string]any{"containerPort": int64(8080), "protocol": string(protocol)}},
	}}}}}
	return service
}
