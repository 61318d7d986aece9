package safety

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("a custom resource in a plan", Label("custom-resources"), func() {
	It("is used and kept if it is already as planned", func(ctx SpecContext) {
		s := newScript(ctx)
		a, gadget := s.setting("a"), s.gadget()
		create := plan.Change{Action: plan.Create, Object: gadget, Edits: []plan.Edit{{Path: plan.Field("spec", "selfSigned"), To: map[string]any{}}}}
		s.fault("a", diagnose.CertSecretMissing, a.is("old"), create, a.change("old", "new"))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(s.wire.written()).To(HaveEach(HaveSuffix("/configmaps/a")))
	})

	It("stops the plan if no controller takes up its change", func(ctx SpecContext) {
		s := newScript(ctx)
		a, gadget := s.setting("a"), s.gadget()
		s.fault("a", diagnose.CertNameMismatch, always, patch(gadget, plan.Edit{Path: plan.Field("spec", "name"), To: "new"}), a.change("old", "new"))
		s.options.Timeout = brief

		outcome := s.fix()
		Expect(outcome).To(ended(repair.Failed))
		Expect(outcome.Attempts[0].Detail).To(ContainSubstring("no controller"))
		Expect(s.text(gadget, "spec", "name")).To(BeEmpty())
		Expect(s.wire.written()).To(HaveEach(HaveSuffix("/gadgets/a")))
	})
})

var _ = Describe("where cert-manager is of no use, fix", Label("custom-resources"), early, Ordered, ContinueOnFailure, func() {
	var c *cluster
	BeforeAll(func(ctx SpecContext) {
		// The CRDs would change the plans of every other spec.
		c = private(ctx, nil)
		c.define(ctx, "cert-manager.io", "Issuer")
		c.define(ctx, "cert-manager.io", "Certificate")
	}, NodeTimeout(patience))

	// cert-manager writes no other keys.
	withStandardKeys := func(sc scenarios.Scenario) scenarios.Scenario {
		sc.Fixture.CertKey, sc.Fixture.KeyKey = corev1.TLSCertKey, corev1.TLSPrivateKeyKey
		return sc
	}
	handOver := func(ctx context.Context) (b *broken, issuer plan.Object) {
		GinkgoHelper()
		b = breakOne(ctx, c, withStandardKeys(scenarios.MissingCertSecret))
		result, err := core.Diagnose(b.ctx, c.RESTConfig(), b.options.Options)
		Expect(err).NotTo(HaveOccurred())
		issuer = result.Findings[0].Plan.Changes[0].Object
		Expect(issuer.Kind).To(Equal("Issuer"))
		return b, issuer
	}
	stopgap := func(b *broken, why string) (writes []string) {
		GinkgoHelper()
		original := b.state()
		var w wire
		Expect(b.fix(w.to(c.RESTConfig())).Attempts).To(HaveExactElements(And(
			HaveField("Status", repair.Repaired),
			HaveField("Notes", ContainElement(ContainSubstring("stopgap"))),
			HaveField("Finding.Evidence", ContainElement(ContainSubstring(why))),
		)))
		b.works()
		b.undoTo(c.RESTConfig(), original)
		return w.changed()
	}

	It("issues a stopgap if no controller runs", func(ctx SpecContext) {
		b, _ := handOver(ctx)
		writes := stopgap(b, "no controller")
		Expect(writes[:2]).To(HaveExactElements(MatchRegexp("^POST .*/issuers$"), MatchRegexp("^DELETE .*/issuers/")), "the hand-over went on")
	})

	It("issues a stopgap if another Issuer has the name", func(ctx SpecContext) {
		b, issuer := handOver(ctx)
		c.create(b.ctx, "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {namespace: "+issuer.Namespace+", name: "+issuer.Name+"}, spec: {ca: {secretName: theirs}}}")
		Expect(stopgap(b, "exists already")).NotTo(ContainElement(ContainSubstring("cert-manager.io")))
	})

	It("puts back a Secret of cert-manager's that is not issued again", func(ctx SpecContext) {
		b := breakOne(ctx, c, withStandardKeys(scenarios.ExpiredCert))
		app := b.stage.Fixture.App
		c.create(b.ctx, "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {namespace: "+app.Namespace+", name: owner}, "+
			"spec: {secretName: "+app.Secret+", dnsNames: ["+app.Host()+"], issuerRef: {name: any}}}")
		secret := b.stage.Fixture.Secret.DeepCopy()
		Expect(c.client.Get(b.ctx, secret)).To(Succeed())
		before := secret.DeepCopy()

		outcome, err := core.Fix(b.ctx, c.RESTConfig(), b.options)
		Expect(err).NotTo(HaveOccurred())
		Expect(outcome.Attempts).To(HaveExactElements(And(
			HaveField("Finding.Plan.Summary", HavePrefix("delete Secret")), HaveField("Status", repair.RolledBack),
		)))
		Expect(c.client.Get(b.ctx, secret)).To(Succeed())
		Expect(secret.Data).To(Equal(before.Data))
	})
})

// define adds a namespaced kind that takes anything and has no controller.
func (c *cluster) define(ctx context.Context, group, kind string) {
	plural := strings.ToLower(kind) + "s"
	c.create(ctx, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: `+plural+`.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: `+kind+`, plural: `+plural+`}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	Expect(kube.Await(ctx, func(ctx context.Context) error {
		_, err := c.client.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}).List(ctx, metav1.ListOptions{})
		return err
	})).To(Succeed())
}

// gadget stores a custom resource whose controller has seen it, and then stopped.
func (s *script) gadget() plan.Object {
	shared.define(s.ctx, s.namespace+".example.com", "Gadget")
	s.create(`{apiVersion: NS.example.com/v1, kind: Gadget, metadata: {namespace: NS, name: a}, spec: {selfSigned: {}},
		status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}`)
	return plan.Object{APIVersion: s.namespace + ".example.com/v1", Kind: "Gadget", Namespace: s.namespace, Name: "a"}
}
