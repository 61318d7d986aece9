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

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
)

// marker starts every value that must not reach a bundle. The rest of the value
// says where it was planted.
const marker = "hushhush"

const secretPIN = "48213"

// Two backends are broken, so that the deepest evidence is read, in a namespace where
// everything else is private.
var _ = It("a bundle holds nothing private", func(ctx SpecContext) {
	cluster := startCluster(ctx)
	client, err := kube.New(cluster.RESTConfig())
	Expect(err).NotTo(HaveOccurred())

	// One serves a certificate that is not trusted. The other logs a secret, and exits.
	untrusted := plant(cluster, fixtures.App{Name: "untrusted", Hooks: fixtures.Validating | fixtures.Conversion})
	crashing := plant(cluster, fixtures.App{Name: "crashing", Guards: "serviceaccounts", Args: []string{"postgres://admin:" + marker + "-log@db"}})
	untrusted.CABundle = slices.Concat(crashing.CA.CertPEM, crashing.CA.KeyPEM)
	untrusted.Stored[0].Object["spec"] = map[string]any{"password": marker + "-custom-resource"}
	crashing.Namespace = nil

	owner := kube.Named(schema.GroupVersionKind{Group: untrusted.App.Group, Version: "v1", Kind: "Operator"}, "private", "operator")
	owner.Object["spec"] = map[string]any{"image": untrusted.Container().Image, "licence": marker + "-owner", marker + "-owner-key": true}
	Expect(client.Create(ctx, untrusted.Namespace, untrusted.App.CRD("Operator", "v1"))).To(Succeed())
	Expect(client.Store(ctx, owner)).To(Succeed())
	untrusted.Namespace = nil
	untrusted.Deployment.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}

	neighbour, err := fixtures.App{Namespace: "private", Name: marker + "-neighbour"}.Build(cluster.Image)
	Expect(err).NotTo(HaveOccurred())
	neighbour.Namespace = nil
	Expect(client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "private", Name: "database"}, StringData: map[string]string{"password": marker + "-mounted-secret"},
	})).To(Succeed())
	for _, install := range []*fixtures.Install{neighbour, untrusted, crashing} {
		Expect(install.Start(ctx, client)).To(Succeed())
	}
	Expect(untrusted.Register(ctx, client)).To(Succeed())
	Expect(crashing.Register(ctx, client)).To(Succeed())
	Expect(client.Create(ctx, urlHook(ctx, client, untrusted))).To(Succeed())

	// The test is worth something only once the cluster itself shows these.
	var data []byte
	var found []string
	Expect(kube.Await(ctx, func(ctx context.Context) error {
		if err := logged(ctx, client, crashing); err != nil {
			return err
		}
		live, err := core.Inspect(ctx, cluster.RESTConfig(), core.Options{})
		if err != nil {
			return err
		}
		for _, seen := range []string{marker + "-url-path?timeout", marker + "-label", marker + "-neighbour", secretPIN} {
			if !strings.Contains(asJSON(live), seen) {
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
	})).To(Succeed())

	leak := regexp.MustCompile(`.*(` + marker + `|\b` + secretPIN + `\b|PRIVATE KEY).*`)
	Expect(leak.FindAllString(string(data), -1)).To(BeEmpty())
	for name, private := range map[string][]byte{
		"a Secret's value": untrusted.Secret.Data["token"], "a private key": untrusted.Secret.Data[corev1.TLSPrivateKeyKey], "a pasted key": untrusted.CABundle,
	} {
		Expect(data).NotTo(ContainSubstring(base64.StdEncoding.EncodeToString(private)), "%s, in base64", name)
	}
	for _, key := range [][]byte{untrusted.Secret.Data[corev1.TLSPrivateKeyKey], crashing.CA.KeyPEM} {
		Expect(data).NotTo(ContainSubstring(strings.Split(string(key), "\n")[1]), "a line of a private key")
	}
}, bounded)

// plant builds an app with a marker wherever a user can put text.
func plant(cluster scenarios.Cluster, app fixtures.App) *fixtures.Install {
	GinkgoHelper()
	app.Namespace, app.Group = "private", app.Name+".tenterhook.local"
	app.Args = append([]string{"--hang-up-on=" + marker + "-argument"}, app.Args...)
	install, err := app.Build(cluster.Image)
	Expect(err).NotTo(HaveOccurred())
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
func urlHook(ctx context.Context, client *kube.Client, install *fixtures.Install) kube.Object {
	GinkgoHelper()
	Expect(client.Get(ctx, install.Service)).To(Succeed())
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
