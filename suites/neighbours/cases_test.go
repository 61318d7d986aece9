package neighbours

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("fix", Label("cases"), func() {
	bounded := SpecTimeout(patience)

	Describe("and a hook that works", func() {
		expiring := scenarios.Scenario{Prepare: validFor(-350, 15)}

		It("leaves a certificate that is near its end, and names the flag", func(ctx SpecContext) {
			s := given(ctx, "expiring", expiring)
			s.start(ctx)
			Expect(s.leaveToPerson(ctx).Findings).To(ConsistOf(And(
				HaveField("Cause", diagnose.CertExpiring), HaveField("Plan.Needs", ContainElement(plan.Need{Flag: "warnings"})))))
		}, bounded)

		It("replaces that certificate with --warnings", func(ctx SpecContext) {
			s := given(ctx, "expiring-renewed", expiring)
			s.start(ctx)
			s.cure(ctx, plan.Answers{Warnings: true})
			secret := s.secret()
			Expect(s.others.Get(ctx, secret)).To(Succeed())
			old := pki.Decode(s.Fixture.Secret.Data[s.app.CertKey])[0]
			Expect(pki.Decode(secret.Data[s.app.CertKey])).To(HaveEach(HaveField("NotAfter", BeTemporally(">", old.NotAfter))))
			Expect(s.trustsBackend(ctx, s.app.Host())).To(Succeed())
		}, bounded)

		It("sees no fault in a variable that is named like a certificate's", func(ctx SpecContext) {
			s := given(ctx, "variable-healthy", scenarios.Scenario{})
			s.Fixture.Container().Env = []corev1.EnvVar{certNameVariable}
			s.start(ctx)
			result, err := core.Diagnose(ctx, s.Cluster.RESTConfig(), core.Options{Hooks: s.Hooks()})
			Expect(err).NotTo(HaveOccurred())
			Expect(result.Findings).To(BeEmpty())
			Expect(result.Incomplete()).To(BeFalse(), "unchecked: %v", result.Unchecked)
			s.leaveAlone(ctx)
		}, bounded)
	})

	Describe("and the Secret", func() {
		It("is not misled by a variable that is named like a key's", func(ctx SpecContext) {
			s := given(ctx, "variable-expired", expired)
			s.Fixture.Container().Env = []corev1.EnvVar{keyNameVariable}
			s.start(ctx)
			s.cure(ctx, plain)
		}, bounded)

		It("keeps a password that is stored where a CA might be", func(ctx SpecContext) {
			s := given(ctx, "password", expired)
			delete(s.Fixture.Secret.Data, s.app.CAKey)
			s.start(ctx)
			Expect(s.addKeys(ctx, map[string][]byte{"mariadb-root-password": []byte("open sesame")})).To(Succeed())
			s.cure(ctx, plain)
		}, bounded)

		It("does not restart a database that mounts the CA", func(ctx SpecContext) {
			s := given(ctx, "database", expired)
			s.start(ctx)
			Expect(s.addConsumer(ctx, "database", (*site).runStatefulSet, (*site).mountCA)).To(Succeed())
			s.cure(ctx, plain)
		}, bounded)

		It("keeps the certificate that an Ingress serves, and names the Ingress", func(ctx SpecContext) {
			s := given(ctx, "public-site", scenarios.Scenario{Symptoms: seen("certificate is valid for")})
			Expect(s.Fixture.Issue(pki.Server(publicHost, s.app.Service+".default.svc"), s.Fixture.CA)).To(Succeed())
			s.start(ctx)
			Expect(s.addIngress(ctx)).To(Succeed())
			s.keepUnwritten(kube.Named(secretKind, s.app.Namespace, s.app.Secret))
			Expect(describe(s.cure(ctx, plain))).To(MatchRegexp(`Ingress \S*storefront`))
		}, bounded)

		It("keeps the certificate that a controller of another namespace names", func(ctx SpecContext) {
			s, edge := given(ctx, "default-certificate", expired), given(ctx, "edge", scenarios.Scenario{})
			edge.Fixture.Container().Env = []corev1.EnvVar{{Name: "DEFAULT_CERTIFICATE", Value: s.app.Namespace + "/" + s.app.Secret}}
			s.start(ctx)
			Expect(edge.Install(ctx)).To(Succeed())
			s.keepUnwritten(kube.Named(secretKind, s.app.Namespace, s.app.Secret))
			Expect(describe(s.cure(ctx, plain))).To(ContainSubstring("of namespace edge"))
		}, bounded)

		It("is not undone once a neighbour uses the Secret that it made", func(ctx SpecContext) {
			s := given(ctx, "borrowed", expired)
			s.start(ctx)
			Expect(s.addIngress(ctx)).To(Succeed())
			s.cure(ctx, plain)
			deployment := s.deployment()
			Expect(s.others.Get(ctx, deployment)).To(Succeed())
			Expect(s.others.Create(ctx, &corev1.Pod{ObjectMeta: s.meta("borrower"), Spec: deployment.Spec.Template.Spec})).To(Succeed())
			Expect(s.undo(ctx)).To(MatchError(ContainSubstring("nothing was undone: pod borrower has come to use")))
		}, bounded)

		It("cures a backend that has the rights to issue its certificate, and does not", func(ctx SpecContext) {
			s := given(ctx, "wide-rights", expired)
			s.Fixture.Extra = append(s.Fixture.Extra, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: s.app.Namespace},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + s.app.Namespace}},
			})
			s.start(ctx)
			patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`,
				base64.StdEncoding.EncodeToString(slices.Repeat(s.Fixture.CA.CertPEM, 2)))
			Expect(s.others.AdmissionregistrationV1().ValidatingWebhookConfigurations().
				Patch(ctx, s.Fixture.Validating.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "a-job"})).Error().NotTo(HaveOccurred())
			outcome, err := s.fix(ctx, plain)
			Expect(err).NotTo(HaveOccurred())
			Expect(outcome.Attempts).To(HaveExactElements(HaveField("Status", repair.RolledBack), HaveField("Status", repair.Repaired)), describe(outcome))
			Expect(s.Verify(ctx)).To(Succeed())
		}, bounded)

		It("leaves one that has an owner, and names the owner", func(ctx SpecContext) {
			s := given(ctx, "owned-secret", expired)
			s.start(ctx)
			Expect(s.addOwner(ctx, externalSecret, true, kube.Named(secretKind, s.app.Namespace, s.app.Secret))).To(Succeed())
			Expect(describe(s.leaveToPerson(ctx))).To(ContainSubstring(externalSecret.Kind))
		}, bounded)
	})

	Describe("and the Service", func() {
		It("does not send reviews to another team whose certificate has the same CA", func(ctx SpecContext) {
			team := scenarios.Scenario{Fixture: fixtures.App{Name: "doorman"}}
			s, other := given(ctx, "team-a", team), given(ctx, "team-b", team)
			other.Fixture.CA, other.Fixture.Validating = s.Fixture.CA, nil
			Expect(other.Fixture.Issue(other.Fixture.Template(), s.Fixture.CA)).To(Succeed())
			s.start(ctx)
			Expect(other.Install(ctx)).To(Succeed())
			Expect(s.others.Delete(ctx, s.service())).To(Succeed())

			s.fixHarmlessly(ctx, plain)
			Expect(s.others.Get(ctx, s.Fixture.Validating)).To(Succeed())
			Expect(s.Fixture.Validating.Webhooks).To(HaveEach(HaveField("ClientConfig.Service.Namespace", s.app.Namespace)))
		}, bounded)

		It("moves a hook that calls the port of the product's API, and not that port", func(ctx SpecContext) {
			s := given(ctx, "api-port", scenarios.Scenario{Symptoms: seen("failed calling webhook")})
			s.addSidecar()
			s.Fixture.Service.Spec.Ports[0].Port = s.app.Port
			Expect(s.Install(ctx)).To(Succeed())
			Expect(s.addPort(ctx, sidecar, s.app.ServicePort)).To(Succeed())
			Expect(s.breakDown(ctx)).To(Succeed())
			s.cure(ctx, plain)
		}, bounded)

		It("does not narrow a selector that another port's pods depend on", func(ctx SpecContext) {
			s := given(ctx, "shared-service", scenarios.Scenario{})
			delete(s.Fixture.Service.Spec.Selector, fixtures.NameLabel)
			selector := maps.Clone(s.Fixture.Service.Spec.Selector)
			s.start(ctx)
			Expect(s.addPodsBehindService(ctx)).To(Succeed())

			outcome := s.fixHarmlessly(ctx, plain)
			service := s.service()
			Expect(s.others.Get(ctx, service)).To(Succeed())
			Expect(service.Spec.Selector).To(Equal(selector))
			// The website's pods take the hook's calls too, unless its port goes by name.
			if service.Spec.Ports[0].TargetPort.Type == intstr.Int {
				Expect(outcome.Findings).To(HaveEach(Satisfy(advises)))
			}
		}, bounded)
	})

	Describe("and the workload", func() {
		It("replaces only the bad replica of three, while rollouts are paused", func(ctx SpecContext) {
			s := given(ctx, "bad-replica", scenarios.OneBadReplica)
			Expect(s.Install(ctx)).To(Succeed())
			original := s.backendPods(ctx)
			Expect(s.breakDown(ctx)).To(Succeed())
			Expect(s.pause(ctx, false)).To(Succeed())
			var good []string
			Expect(s.backendPods(ctx)).To(ContainElement(Not(BeElementOf(original)), &good))
			Expect(good).To(HaveLen(2))

			s.cure(ctx, plain)
			Expect(s.backendPods(ctx)).To(And(ContainElements(good), HaveEach(Not(BeElementOf(original)))))
		}, bounded)

		It("lets a second hook trust the restarted pods after undo too", func(ctx SpecContext) {
			s := given(ctx, "restart-undone", scenarios.HelmRegeneratesCA)
			Expect(s.Install(ctx)).To(Succeed())
			Expect(s.addSecondHook(ctx, s.app.Service, s.app.ServicePort, s.Fixture.CA.CertPEM)).To(Succeed())
			Expect(s.breakDown(ctx)).To(Succeed())
			s.cure(ctx, plain)
			Expect(s.undo(ctx)).To(Succeed())
			Expect(s.harms(ctx)).To(BeEmpty())
		}, bounded)

		It("does not wake one that was parked at zero behind a fail-open hook", func(ctx SpecContext) {
			s := given(ctx, "parked", scenarios.Scenario{})
			s.Fixture.Validating.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
			s.Fixture.Deployment.Spec.Replicas = new(int32(0))
			s.Fixture.Deployment.Annotations = map[string]string{"autoscaling.keda.sh/paused-replicas": "0"}
			Expect(s.Install(ctx)).To(Succeed())
			s.leaveToPerson(ctx)
		}, bounded)

		It("leaves a swapped image to the owner, and names the owner's field", func(ctx SpecContext) {
			upgrade := scenarios.SwappedImageOnUpgrade
			upgrade.Install = scenarios.SwappedWebhookImage.Install // By an operator.
			s := given(ctx, "owned-image", upgrade)
			Expect(s.Install(ctx)).To(Succeed())
			reference := metav1.GetControllerOf(s.Fixture.Deployment)
			owner := kube.Named(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), s.app.Namespace, reference.Name)
			Expect(s.Client.Update(ctx, owner, func() error {
				return unstructured.SetNestedField(owner.Object, s.Cluster.Image(server.NetIstioImage), "spec", "registry", "override", "webhook")
			})).To(Succeed())
			Expect(s.breakDown(ctx)).To(Succeed())
			Expect(describe(s.leaveToPerson(ctx))).To(And(ContainSubstring("KnativeServing"), ContainSubstring("spec.registry.override.webhook")))
		}, bounded)

		DescribeTable("stops no pod whose successor could not start", func(ctx SpecContext, namespace string, spoil func(context.Context, *site) error, why string) {
			s := given(ctx, namespace, expired)
			s.Fixture.Extra = append(s.Fixture.Extra, &corev1.ConfigMap{ObjectMeta: s.meta("settings"), Data: map[string]string{"mode": "strict"}})
			s.Fixture.Container().Env = []corev1.EnvVar{{Name: "MODE", ValueFrom: &corev1.EnvVarSource{
				ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}, Key: "mode"},
			}}}
			s.Fixture.Deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			s.Fixture.Pod().NodeSelector = map[string]string{"example.com/" + namespace: "true"}
			Expect(s.editNode(ctx, func(node *corev1.Node) { node.Labels["example.com/"+namespace] = "true" })).To(Succeed())
			s.Fixture.Validating.Webhooks[0].Rules[0].Operations = []admissionv1.OperationType{admissionv1.Create}
			s.start(ctx)
			Expect(spoil(ctx, s)).To(Succeed())
			pods := s.backendPods(ctx)
			Expect(describe(s.leaveToPerson(ctx))).To(ContainSubstring(why))
			Expect(s.backendPods(ctx)).To(Equal(pods))
		},
			Entry("for want of a ConfigMap", "lost-settings", func(ctx context.Context, s *site) error {
				return s.others.Delete(ctx, &corev1.ConfigMap{ObjectMeta: s.meta("settings")})
			}, "needs ConfigMap settings", bounded),
			Entry("for want of a key", "lost-key", func(ctx context.Context, s *site) error {
				return edit(ctx, s, &corev1.ConfigMap{ObjectMeta: s.meta("settings")}, func(c *corev1.ConfigMap) { c.Data = nil })
			}, "needs key mode", bounded),
			Entry("on a node that no longer has its label", "lost-node", func(ctx context.Context, s *site) error {
				return s.editNode(ctx, func(node *corev1.Node) { delete(node.Labels, "example.com/"+s.app.Namespace) })
			}, "no node that it may run on", bounded),
			Entry("under a policy that came later", "late-policy", func(ctx context.Context, s *site) error {
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.app.Namespace}}
				if err := edit(ctx, s, namespace, func(n *corev1.Namespace) { n.Labels["pod-security.kubernetes.io/enforce"] = "restricted" }); err != nil {
					return err
				}
				return kube.Await(ctx, func(ctx context.Context) error {
					if _, err := s.others.DryRun(ctx, &corev1.Pod{ObjectMeta: s.meta("trial"), Spec: *s.Fixture.Pod()}); !apierrors.IsForbidden(err) {
						return errors.New("the policy is not enforced yet")
					}
					return nil
				})
			}, "violates PodSecurity", bounded),
		)

		It("takes back a repair whose new pods cannot start", func(ctx SpecContext) {
			s := given(ctx, "no-room", expired)
			// The pod that runs stays, but its node takes no other once the label is gone.
			const pool = "example.com/no-room"
			s.Fixture.Pod().NodeSelector = map[string]string{pool: "true"}
			Expect(s.editNode(ctx, func(node *corev1.Node) { node.Labels[pool] = "true" })).To(Succeed())
			s.start(ctx)
			Expect(s.editNode(ctx, func(node *corev1.Node) { delete(node.Labels, pool) })).To(Succeed())
			pods := s.backendPods(ctx)
			s.keep("the Secret", s.secretValues())
			s.settings.Timeout = recovery

			outcome := s.fixHarmlessly(ctx, plain)
			Expect(outcome.Attempts).To(HaveEach(HaveField("Status", repair.RolledBack)))
			Expect(outcome.Findings).To(ConsistOf(HaveField("Cause", diagnose.CertExpired)))
			deployment, hooks := s.deployment(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.Fixture.Validating.Name}}
			Expect(errors.Join(s.others.Get(ctx, deployment), s.others.Get(ctx, hooks))).To(Succeed())
			Expect(deployment.Spec).To(BeComparableTo(s.Fixture.Deployment.Spec))
			Expect(hooks.Webhooks).To(BeComparableTo(s.Fixture.Validating.Webhooks))
			Eventually(ctx, s.backendPods).WithTimeout(recovery).Should(Equal(pods))
		}, bounded)
	})

	Describe("and the installer", func() {
		It("lets its next server-side apply succeed, and so does undo", func(ctx SpecContext) {
			s := given(ctx, "next-apply", expired)
			s.start(ctx)
			Expect(s.addInstaller(ctx)).To(Succeed())
			s.cure(ctx, plain)
			Expect(s.undo(ctx)).To(Succeed())
			Expect(s.harms(ctx)).To(BeEmpty())
		}, bounded)

		It("does not make a Secret that Helm has yet to create", func(ctx SpecContext) {
			s := given(ctx, "installing", scenarios.Scenario{Stuck: true, Symptoms: []scenarios.Symptom{{In: scenarios.Event, Text: "FailedMount"}}})
			f, secret := s.Fixture, s.Fixture.Secret
			f.Secret, f.CABundle = nil, nil
			for _, object := range []kube.Object{f.Deployment, f.Service, f.Validating} {
				object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
				object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": s.app.Namespace})
			}
			release := &corev1.Secret{ObjectMeta: s.meta("sh.helm.release.v1.shop.v1"), Type: "helm.sh/release.v1"}
			release.Labels = map[string]string{"owner": "helm", "name": "shop", "status": "pending-install"}
			f.Extra = append(f.Extra, release)
			s.start(ctx)

			s.leaveToPerson(ctx)
			Expect(s.others.Create(ctx, secret)).To(Succeed())
		}, bounded)
	})

	Describe("and a hook that covers its own pods", func() {
		It("ends the exemption that lets them restart", func(ctx SpecContext) {
			s := given(ctx, "own-pods", expired)
			hook := s.Fixture.Validating.Webhooks[0].DeepCopy()
			hook.Name, hook.Rules[0].Resources = "pods."+s.app.Group, []string{"pods"}
			hook.Rules[0].Operations = []admissionv1.OperationType{admissionv1.Create}
			s.Fixture.Validating.Webhooks = append(s.Fixture.Validating.Webhooks, *hook)
			s.start(ctx)
			s.keep("the match conditions", s.matchConditions)
			s.cure(ctx, plain)
			pod := &corev1.Pod{ObjectMeta: s.meta(fixtures.ExampleName), Spec: *s.Fixture.Pod()}
			Eventually(ctx, s.denies).WithArguments(pod).WithTimeout(recovery).Should(Succeed())
		}, bounded)

		It("ends the exemption that lifts a deadlock", func(ctx SpecContext) {
			s := given(ctx, "deadlock", scenarios.BlocksOwnPods)
			s.start(ctx)
			s.keep("the match conditions", s.matchConditions)
			s.cure(ctx, plain)
		}, bounded)

		It("keeps it with --allow exempt-own-pods, so that lost pods come back", func(ctx SpecContext) {
			s := given(ctx, "deadlock-exempt", scenarios.BlocksOwnPods)
			s.start(ctx)
			s.cure(ctx, plan.Answers{Allow: []string{plan.AllowExemptOwnPods}})
			Expect(s.matchConditions(ctx)).To(ContainSubstring("expression"))

			// Pods that are merely deleted may live long enough to admit their successors.
			for _, replicas := range []int32{0, 1} {
				Expect(edit(ctx, s, s.deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })).To(Succeed())
				s.awaitRolledOut(ctx)
			}
			Expect(s.Verify(ctx)).To(Succeed())
		}, bounded)
	})
})
