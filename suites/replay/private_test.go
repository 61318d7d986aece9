package replay_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

// marker starts every value that must not reach a bundle. The rest of the value
// says where it was planted.
const marker = "hushhush"

const secretPIN = "48213"

// TestBundleHoldsNothingPrivate breaks two backends, so that the deepest evidence
// is read, in a namespace where everything else is private.
func TestBundleHoldsNothingPrivate(t *testing.T) {
	runner := setting.Runner(t)
	cluster := harnesstest.Cluster(t, runner.Backend, runner.Kubernetes)
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	client, err := kube.New(cluster.RESTConfig())
	must(t, err)

	// One serves a certificate that is not trusted. The other logs a secret, and exits.
	untrusted := plant(t, cluster, fixtures.App{Name: "untrusted", Hooks: fixtures.Validating | fixtures.Conversion})
	crashing := plant(t, cluster, fixtures.App{Name: "crashing", Guards: "serviceaccounts", Args: []string{"postgres://admin:" + marker + "-log@db"}})
	untrusted.CABundle = slices.Concat(crashing.CA.CertPEM, crashing.CA.KeyPEM)
	untrusted.Stored[0].Object["spec"] = map[string]any{"password": marker + "-custom-resource"}
	crashing.Namespace = nil

	owner := kube.Named(schema.GroupVersionKind{Group: untrusted.App.Group, Version: "v1", Kind: "Operator"}, "private", "operator")
	owner.Object["spec"] = map[string]any{"image": untrusted.Container().Image, "licence": marker + "-owner", marker + "-owner-key": true}
	must(t, client.Create(ctx, untrusted.Namespace, untrusted.App.CRD("Operator", "v1")))
	must(t, client.Store(ctx, owner))
	untrusted.Namespace = nil
	untrusted.Deployment.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}

	neighbour, err := fixtures.App{Namespace: "private", Name: marker + "-neighbour"}.Build(cluster.Image)
	must(t, err)
	neighbour.Namespace = nil
	must(t, client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "private", Name: "database"}, StringData: map[string]string{"password": marker + "-mounted-secret"},
	}))
	for _, install := range []*fixtures.Install{neighbour, untrusted, crashing} {
		must(t, install.Start(ctx, client))
	}
	must(t, untrusted.Register(ctx, client))
	must(t, crashing.Register(ctx, client))
	must(t, client.Create(ctx, urlHook(ctx, t, client, untrusted)))

	// The test is worth something only once the cluster itself shows these.
	var data []byte
	var found []string
	must(t, kube.Await(ctx, func(ctx context.Context) error {
		if err := logged(ctx, client, crashing); err != nil {
			return err
		}
		live, err := core.Inspect(ctx, cluster.RESTConfig(), core.Options{})
		if err != nil {
			return err
		}
		for _, seen := range []string{marker + "-url-path?timeout", marker + "-label", marker + "-neighbour", secretPIN} {
			if !bytes.Contains(asJSON(t, live), []byte(seen)) {
				return fmt.Errorf("the snapshot does not have %s yet", seen)
			}
		}
		b, err := bundle.New(live)
		if err == nil {
			data, err = b.Encode()
			found = b.Found
		}
		if err == nil && len(found) != 3 {
			err = fmt.Errorf("found %v, want three broken backends", found)
		}
		return err
	}))

	for _, leak := range regexp.MustCompile(`.*(`+marker+`|\b`+secretPIN+`\b|PRIVATE KEY).*`).FindAll(data, -1) {
		t.Errorf("the bundle has: %s", bytes.TrimSpace(leak))
	}
	for name, private := range map[string][]byte{
		"a Secret's value": untrusted.Secret.Data["token"], "a private key": untrusted.Secret.Data[corev1.TLSPrivateKeyKey], "a pasted key": untrusted.CABundle,
	} {
		if bytes.Contains(data, []byte(base64.StdEncoding.EncodeToString(private))) {
			t.Errorf("the bundle has %s in base64", name)
		}
	}
	for _, key := range [][]byte{untrusted.Secret.Data[corev1.TLSPrivateKeyKey], crashing.CA.KeyPEM} {
		if line := strings.Split(string(key), "\n")[1]; bytes.Contains(data, []byte(line)) {
			t.Errorf("the bundle has a line of a private key")
		}
	}
}

// plant builds an app with a marker wherever a user can put text.
func plant(t *testing.T, cluster scenarios.Cluster, app fixtures.App) *fixtures.Install {
	t.Helper()
	app.Namespace, app.Group = "private", app.Name+".tenterhook.local"
	app.Args = append([]string{"--hang-up-on=" + marker + "-argument"}, app.Args...)
	install, err := app.Build(cluster.Image)
	must(t, err)
	install.Secret.Data["token"] = []byte(marker + "-secret")

	c, pod := install.Container(), install.Pod()
	c.Env = append(c.Env,
		corev1.EnvVar{Name: "API_TOKEN", Value: marker + "-variable"},
		corev1.EnvVar{Name: "PROXY_ADDR", Value: "https://user:" + marker + "-url-password@proxy:3128"},
		corev1.EnvVar{Name: "SUPPORT_PIN", Value: secretPIN})
	c.ReadinessProbe.HTTPGet.HTTPHeaders = []corev1.HTTPHeader{{Name: "Authorization", Value: marker + "-header"}}
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "database", MountPath: "/" + marker + "-mount"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "database", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "database"}}})

	objects := []metav1.Object{install.Namespace, install.Secret, install.Service, install.Deployment, &install.Deployment.Spec.Template, install.Validating}
	for _, crd := range install.CRDs {
		objects = append(objects, crd)
	}
	for _, object := range objects {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"customer": marker + "-label"}))
		object.SetAnnotations(map[string]string{"note": marker + "-annotation", corev1.LastAppliedConfigAnnotation: marker + "-last-applied"})
	}
	install.Validating.Webhooks[0].MatchConditions = []admissionv1.MatchCondition{{Name: "not-us", Expression: `request.name != "` + marker + `-expression"`}}
	return install
}

// urlHook calls an install's own Service by its address, with a token in the path.
// The API server itself refuses a URL with a password or a query.
func urlHook(ctx context.Context, t *testing.T, client *kube.Client, install *fixtures.Install) kube.Object {
	t.Helper()
	must(t, client.Get(ctx, install.Service))
	webhook := *install.Validating.Webhooks[0].DeepCopy()
	webhook.Name, webhook.Rules[0].Resources = "by-url.tenterhook.local", []string{"secrets"}
	webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://" + install.Service.Spec.ClusterIP + "/" + marker + "-url-path")}
	return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "by-url"}, Webhooks: []admissionv1.ValidatingWebhook{webhook}}
}

func logged(ctx context.Context, client *kube.Client, install *fixtures.Install) error {
	pods, err := client.Pods(ctx, install.App.Namespace, labels.SelectorFromSet(install.App.Labels()))
	for _, pod := range pods {
		if log, _ := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx); bytes.Contains(log, []byte(marker+"-log")) {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("no pod of %s has logged its marker", install.App.Name))
}
