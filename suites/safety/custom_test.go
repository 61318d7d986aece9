package safety

import (
	"context"
	"strings"
	"testing"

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

// define adds a namespaced kind that takes anything and has no controller.
func (c *cluster) define(ctx context.Context, g *WithT, group, kind string) {
	plural := strings.ToLower(kind) + "s"
	c.create(ctx, g, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: `+plural+`.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: `+kind+`, plural: `+plural+`}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	g.Expect(kube.Await(ctx, func(ctx context.Context) error {
		_, err := c.client.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}).List(ctx, metav1.ListOptions{})
		return err
	})).To(Succeed())
}

func TestStopgapIsIssuedWhereCertManagerIsOfNoUse(t *testing.T) {
	t.Parallel()
	// The CRDs would change the plans of every other test.
	c := private(t, nil)
	ctx, g := begin(t)
	c.define(ctx, g, "cert-manager.io", "Issuer")
	c.define(ctx, g, "cert-manager.io", "Certificate")

	// cert-manager writes no other keys.
	missing := scenarios.MissingCertSecret
	missing.Fixture.CertKey, missing.Fixture.KeyKey = corev1.TLSCertKey, corev1.TLSPrivateKeyKey

	handOver := func(t *testing.T, seed int64) (b *broken, issuer plan.Object) {
		t.Parallel()
		b = breakOne(t, c, missing, seed)
		result, err := core.Diagnose(b.ctx, c.RESTConfig(), b.options.Options)
		b.Expect(err).NotTo(HaveOccurred())
		issuer = result.Findings[0].Plan.Changes[0].Object
		b.Expect(issuer.Kind).To(Equal("Issuer"))
		return b, issuer
	}
	stopgap := func(b *broken, why string) (writes []string) {
		original := b.state()
		var w wire
		b.Expect(b.fix(w.to(c.RESTConfig())).Attempts).To(HaveExactElements(And(
			HaveField("Status", repair.Repaired),
			HaveField("Notes", ContainElement(ContainSubstring("stopgap"))),
			HaveField("Finding.Evidence", ContainElement(ContainSubstring(why))),
		)))
		b.works()
		b.undoTo(c.RESTConfig(), original)
		return w.changed()
	}

	t.Run("no controller runs", func(t *testing.T) {
		b, _ := handOver(t, 1)
		writes := stopgap(b, "no controller")
		b.Expect(writes[:2]).To(HaveExactElements(MatchRegexp("^POST .*/issuers$"), MatchRegexp("^DELETE .*/issuers/")), "the hand-over went on")
	})
	t.Run("the Secret that it owns is not issued again", func(t *testing.T) {
		t.Parallel()
		expired := scenarios.ExpiredCert
		expired.Fixture.CertKey, expired.Fixture.KeyKey = corev1.TLSCertKey, corev1.TLSPrivateKeyKey
		b := breakOne(t, c, expired, 3)
		app := b.stage.Fixture.App
		c.create(b.ctx, b.WithT, "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {namespace: "+app.Namespace+", name: owner}, "+
			"spec: {secretName: "+app.Secret+", dnsNames: ["+app.Host()+"], issuerRef: {name: any}}}")
		secret := b.stage.Fixture.Secret.DeepCopy()
		b.Expect(c.client.Get(b.ctx, secret)).To(Succeed())
		before := secret.DeepCopy()

		outcome, err := core.Fix(b.ctx, c.RESTConfig(), b.options)
		b.Expect(err).NotTo(HaveOccurred())
		b.Expect(outcome.Attempts).To(HaveExactElements(And(
			HaveField("Finding.Plan.Summary", HavePrefix("delete Secret")), HaveField("Status", repair.RolledBack),
		)))
		b.Expect(c.client.Get(b.ctx, secret)).To(Succeed())
		b.Expect(secret.Data).To(Equal(before.Data))
	})
	t.Run("another Issuer has the name", func(t *testing.T) {
		b, issuer := handOver(t, 2)
		c.create(b.ctx, b.WithT, "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {namespace: "+issuer.Namespace+", name: "+issuer.Name+"}, spec: {ca: {secretName: theirs}}}")
		b.Expect(stopgap(b, "exists already")).NotTo(ContainElement(ContainSubstring("cert-manager.io")))
	})
}

// gadget stores a custom resource whose controller has seen it, and then stopped.
func (s *script) gadget() plan.Object {
	shared.define(s.ctx, s.WithT, s.namespace+".example.com", "Gadget")
	s.create(`{apiVersion: NS.example.com/v1, kind: Gadget, metadata: {namespace: NS, name: a}, spec: {selfSigned: {}},
		status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}`)
	return plan.Object{APIVersion: s.namespace + ".example.com/v1", Kind: "Gadget", Namespace: s.namespace, Name: "a"}
}

func TestCustomResourceThatIsAlreadyAsPlannedIsUsedAndKept(t *testing.T) {
	s := newScript(t)
	a, gadget := s.setting("a"), s.gadget()
	create := plan.Change{Action: plan.Create, Object: gadget, Edits: []plan.Edit{{Path: plan.Field("spec", "selfSigned"), To: map[string]any{}}}}
	s.fault("a", diagnose.CertSecretMissing, a.is("old"), create, a.change("old", "new"))

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(s.wire.written()).To(HaveEach(HaveSuffix("/configmaps/a")))
}

func TestPlanStopsAtAChangeThatNoControllerTakesUp(t *testing.T) {
	s := newScript(t)
	a, gadget := s.setting("a"), s.gadget()
	s.fault("a", diagnose.CertNameMismatch, always, patch(gadget, plan.Edit{Path: plan.Field("spec", "name"), To: "new"}), a.change("old", "new"))
	s.options.Timeout = brief

	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.Failed))
	s.Expect(outcome.Attempts[0].Detail).To(ContainSubstring("no controller"))
	s.Expect(s.text(gadget, "spec", "name")).To(BeEmpty())
	s.Expect(s.wire.written()).To(HaveEach(HaveSuffix("/gadgets/a")))
}
