package safety

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

var _ = Describe("the installer", Label("installer"), func() {
	It("applies after a rollback, a fix and an undo", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.installed()
		change := a.change("old", "new")
		change.Edits = append(change.Edits,
			plan.Edit{Path: plan.Field("data", "spare"), From: "old"}, plan.Edit{Path: plan.Field("data", "filled"), To: "ours"})
		s.fault("a", diagnose.WrongPath, always, change)

		s.options.Timeout = brief
		Expect(s.fix()).To(ended(repair.RolledBack))
		a.belongsToInstaller()

		s.options.Timeout, s.faults[0].present = 0, a.is("old")
		Expect(s.fix()).To(ended(repair.Repaired))
		a.belongsToInstaller()
		Expect(s.install(a.Object, "data: {value: next}", metav1.DryRunAll)["data"]).To(HaveKey("filled"), "the installer pruned what it never had")

		Expect(s.undo()).To(HaveField("Done", true))
		a.belongsToInstaller()
	})

	It("applies over a field that was broken by hand", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.installed()
		s.overwrite(a.Object, `{"data": {"value": "typo"}}`)
		s.fault("a", diagnose.WrongPath, a.is("typo"), a.change("typo", "new"))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.install(a.Object, "data: {value: next}")["data"]).To(HaveKeyWithValue("value", "next"))
	})

	It("applies over a port that was moved", func(ctx SpecContext) {
		s := newScript(ctx)
		service := plan.Object{APIVersion: "v1", Kind: "Service", Namespace: s.namespace, Name: "a"}
		s.install(service, "spec: {ports: [{name: https, port: 10250}]}")
		s.fault("a", diagnose.WrongPath, func() bool { return len(s.wire.written()) == 0 },
			patch(service, plan.Edit{Path: plan.Field("spec", "ports").At(0).Field("port"), From: 10250, To: 10260}))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.install(service, "spec: {ports: [{name: https, port: 443}]}")["spec"]).To(HaveKeyWithValue("ports", HaveLen(1)))
	})

	It("applies over what was created, or created again", func(ctx SpecContext) {
		s := newScript(ctx)
		made := plan.Object{APIVersion: "v1", Kind: "Secret", Namespace: s.namespace, Name: "made"}
		own := plan.Object{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration", Name: s.hook("a").Object}
		registration := func(path string) string {
			return "webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: a, name: a, path: " + path + "}}}]"
		}
		s.install(own, registration("/old"))
		s.fault("a", diagnose.OrphanedRegistration, func() bool { return len(s.wire.written()) == 0 },
			plan.Change{Action: plan.Create, Object: made, Edits: []plan.Edit{{Path: plan.Field("data", "key"), To: encoded("ours")}}},
			plan.Change{Action: plan.Delete, Object: own})

		Expect(s.fix()).To(ended(repair.Repaired))
		s.install(made, "data: {key: "+encoded("theirs")+"}", metav1.DryRunAll)

		Expect(s.undo()).To(HaveField("Done", true))
		Expect(s.managers(own)).To(ConsistOf("helm"))
		s.install(own, registration("/next"))
	})

	DescribeTable("gets back the fields of a killed fix", func(ctx SpecContext, next func(*script)) {
		s := newScript(ctx)
		a := s.installed()
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.killFix()
		Expect(s.managers(a.Object)).To(ContainElement("tenterhook"))

		next(s)
		a.belongsToInstaller()
	},
		Entry("from the next fix", func(s *script) { s.fix() }),
		Entry("from an undo", func(s *script) { Expect(s.undo()).To(HaveField("Done", true)) }),
	)

	It("gets its fields back past the backend's own dead hook", func(ctx SpecContext) {
		s := newScript(ctx)
		a, own := s.installed(), s.deadHook("a", "a")
		s.fault("a", diagnose.CertExpired, a.is("old"), a.change("old", "new"))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.managers(a.Object)).To(ConsistOf("helm"))
		Expect(s.managers(own)).NotTo(ContainElement("tenterhook"))
	})

	It("gets its fields back later if another hook blocks that, which is reported", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.installed()
		s.deadHook("other", "b")
		blocked := s.tryCreate("b")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.wire.around = func(n int, send sender) (*http.Response, error) {
			if s.wire.followUp[n-1] && strings.HasSuffix(s.wire.writes[n-1], "/a") {
				return refuse(apierrors.NewInternalError(blocked))
			}
			return send()
		}

		outcome, err := repair.Fix(s.ctx, s.wire.to(shared.RESTConfig()), s.options)
		Expect(outcome).To(ended(repair.Repaired))
		Expect(err).To(MatchError(And(ContainSubstring("run fix or undo again"), ContainSubstring(s.hook("other").Name))))

		s.wire.around = nil
		s.fix()
		a.belongsToInstaller()
	})
})

// install applies an object as Helm 4 does, without force, and returns what results.
func (s *script) install(object plan.Object, fields string, dryRun ...string) map[string]any {
	GinkgoHelper()
	u := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte(fields), &u.Object)).To(Succeed())
	u.SetAPIVersion(object.APIVersion)
	u.SetKind(object.Kind)
	u.SetName(object.Name)
	stored, err := shared.client.Dynamic.Resource(object.Resource()).Namespace(object.Namespace).
		Apply(s.ctx, object.Name, u, metav1.ApplyOptions{FieldManager: "helm", DryRun: dryRun})
	Expect(err).NotTo(HaveOccurred())
	return stored.Object
}

func (s *script) managers(object plan.Object) (names []string) {
	for _, entry := range s.read(object).GetManagedFields() {
		names = append(names, entry.Manager)
	}
	return names
}

// installed is a setting that an installer has applied, with a second key.
func (s *script) installed() setting {
	a := setting{s, plan.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.namespace, Name: "a"}}
	s.install(a.Object, "data: {value: old, spare: old}")
	return a
}

// belongsToInstaller holds if the installer can both change a value and drop it.
func (v setting) belongsToInstaller() {
	GinkgoHelper()
	Expect(v.s.managers(v.Object)).To(ConsistOf("helm"))
	Expect(v.s.install(v.Object, "data: {value: next, spare: next}", metav1.DryRunAll)["data"]).To(HaveKeyWithValue("value", "next"))
	Expect(v.s.install(v.Object, "data: {other: next}", metav1.DryRunAll)["data"]).NotTo(Or(HaveKey("value"), HaveKey("spare")))
}
