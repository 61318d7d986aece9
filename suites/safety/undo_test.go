package safety

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

var _ = Describe("undo", Label("undo"), func() {
	It("takes back one fix at a time", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.fix()
		s.fault("b", diagnose.WrongPath, b.is("old"), b.change("old", "new"))
		s.fix()
		Expect(s.fix().Attempts).To(BeEmpty())

		Expect(s.undo()).To(HaveField("Done", true))
		Expect([]string{a.value(), b.value()}).To(HaveExactElements("new", "old"))
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(a.value()).To(Equal("old"))
		Expect(s.undo()).To(Equal(&repair.Reversal{}))
	})

	It("refuses where a patched field has changed", func(ctx SpecContext) {
		s := newScript(ctx)
		a, b := s.setting("a"), s.setting("b")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"), b.change("old", "new"))
		s.fix()

		// This is the object that an undo reaches last.
		s.overwrite(a.Object, `{"data": {"value": "theirs"}}`)
		Expect(s.undo()).Error().To(MatchError(ContainSubstring(`"gitops" has changed data.value`)))
		Expect(b.value()).To(Equal("new"))

		s.overwrite(a.Object, `{"data": {"value": "new", "other": "theirs"}}`)
		Expect(s.undo()).To(HaveField("Done", true))
		Expect(s.read(a.Object).Object["data"]).To(Equal(map[string]any{"value": "old", "other": "theirs"}))
	})

	It("refuses another cluster", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		record := s.fix().Record
		other := private(ctx, nil).RESTConfig()
		options := repair.UndoOptions{StateDir: s.options.StateDir}

		Expect(repair.Undo(s.ctx, other, options)).Error().To(MatchError(ContainSubstring("another cluster, at " + shared.RESTConfig().Host)))

		// Nor does it help to move the record to where the other cluster's would be.
		dirs, _ := filepath.Glob(filepath.Join(options.StateDir, "*"))
		for _, dir := range dirs {
			if dir != filepath.Dir(record) {
				Expect(os.Rename(record, filepath.Join(dir, filepath.Base(record)))).To(Succeed())
			}
		}
		Expect(repair.Undo(s.ctx, other, options)).Error().To(MatchError(ContainSubstring("belongs to another cluster")))
	})

	// Exempting, writing and lifting the exemption make, with their follow-ups, eight
	// writes of each change.
	for n := 1; n <= 16; n++ {
		It(fmt.Sprint("finishes an undo that was killed after write ", n), func(ctx SpecContext) {
			s := newScript(ctx)
			a, b := s.setting("a1"), s.setting("a2")
			own := s.deadHook("a", "a")
			s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"), b.change("old", "new"))
			Expect(s.fix()).To(ended(repair.Repaired))
			var killed bool
			s.options.StateDir, killed = killAfter(s.ctx, n, shared.RESTConfig(), s.options.StateDir, func(ctx context.Context, config *rest.Config) {
				_, _ = repair.Undo(ctx, config, repair.UndoOptions{StateDir: s.options.StateDir})
			})
			Expect(killed).To(BeTrue())

			Expect(s.undo()).To(HaveField("Done", true))
			Expect([]string{a.value(), b.value()}).To(HaveEach("old"))
			Expect(s.conditions(own)).To(HaveLen(1))
			Expect(records(s.options.StateDir)).To(BeEmpty())
			Expect([]plan.Object{a.Object, b.Object, own}).To(HaveEach(WithTransform(s.managers, Not(ContainElement("tenterhook")))))

			By("fixing again, with the state directory that the two undos left")
			Expect(s.fix()).To(ended(repair.Repaired))
		})
	}

	It("opens a record with a pod deletion and a reload condition", func(ctx SpecContext) {
		s := newScript(ctx)
		a, own := s.setting("a"), s.deadHook("a", "b")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		path := s.fix().Record
		const reload = "tenterhook-temporary-reload-abcdef"
		webhook := kube.Hooks(s.read(own))[0].Webhook
		webhook["matchConditions"] = append(s.conditions(own), map[string]any{"name": reload, "expression": "true"})
		lingering, err := json.Marshal(map[string]any{"webhooks": []any{webhook}})
		Expect(err).NotTo(HaveOccurred())
		s.overwrite(own, string(lingering))

		// Earlier releases recorded both.
		var record map[string]any
		data, err := os.ReadFile(path)
		Expect(errors.Join(err, json.Unmarshal(data, &record))).To(Succeed())
		pod := plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: s.namespace, Name: "web-0", UID: "gone"}
		record["writes"] = append(record["writes"].([]any), map[string]any{"action": "delete", "object": pod, "deleted": map[string]any{"kind": "Pod"}})
		record["exemptions"] = []any{map[string]any{"hook": s.hook("a"), "condition": reload, "object": own}}
		data, err = json.Marshal(record)
		Expect(errors.Join(err, os.WriteFile(path, data, 0o600))).To(Succeed())

		Expect(s.undo()).To(And(HaveField("Done", true), HaveField("Kept", BeEmpty())))
		Expect(a.value()).To(Equal("old"))
		Expect(s.conditions(own)).To(HaveLen(1))
		Expect(records(s.options.StateDir)).To(BeEmpty())
	})

	It("says what the API server will not take back", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		crd, widget := s.crd(encoded("placeholder"))
		s.fault("a", diagnose.CABundleInvalid, a.is("old"), a.change("old", "new"), patch(crd, plan.Edit{
			Path: plan.Field("spec", "conversion", "webhook", "clientConfig", "caBundle"), Unread: true, Issued: plan.CA,
		})).Issue = &plan.Issue{Hosts: []string{"a.example.com"}}
		Expect(s.fix()).To(ended(repair.Repaired))
		s.store(widget) // The CRD is established now.

		Expect(s.undo()).To(HaveField("Kept", ConsistOf(MatchRegexp(crd.Name+" stays as the fix left it.*caBundle"))))
		Expect(a.value()).To(Equal("old"))
	})

	It("brings back a deleted registration", func(ctx SpecContext) {
		s := newScript(ctx)
		hook := s.deadHook("a", "a")
		before := kube.Hooks(s.read(hook))
		s.fault("a", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("a") != nil }, plan.Change{Action: plan.Delete, Object: hook})

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(s.undo()).To(HaveField("Changes", ConsistOf(HaveField("Action", plan.Create))))
		Expect(kube.Hooks(s.read(hook))).To(Equal(before))
	})
})
