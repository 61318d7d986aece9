package safety

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

func TestUndoTakesBackOneFixAtATime(t *testing.T) {
	s := newScript(t)
	a, b := s.setting("a"), s.setting("b")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
	s.fix()
	s.fault("b", diagnose.WrongPath, b.is("old"), b.change("old", "new"))
	s.fix()
	s.Expect(s.fix().Attempts).To(BeEmpty())

	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect([]string{a.value(), b.value()}).To(HaveExactElements("new", "old"))
	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(a.value()).To(Equal("old"))
	s.Expect(s.undo()).To(Equal(&repair.Reversal{}))
}

func TestUndoRefusesWhereAPatchedFieldHasChanged(t *testing.T) {
	s := newScript(t)
	a, b := s.setting("a"), s.setting("b")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"), b.change("old", "new"))
	s.fix()

	// This is the object that an undo reaches last.
	s.overwrite(a.Object, `{"data": {"value": "theirs"}}`)
	s.Expect(s.undo()).Error().To(MatchError(ContainSubstring(`"gitops" has changed data.value`)))
	s.Expect(b.value()).To(Equal("new"))

	s.overwrite(a.Object, `{"data": {"value": "new", "other": "theirs"}}`)
	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(s.read(a.Object).Object["data"]).To(Equal(map[string]any{"value": "old", "other": "theirs"}))
}

func TestUndoRefusesAnotherCluster(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
	record := s.fix().Record
	other := private(t, nil).RESTConfig()
	options := repair.UndoOptions{StateDir: s.options.StateDir}

	s.Expect(repair.Undo(s.ctx, other, options)).Error().To(MatchError(ContainSubstring("another cluster, at " + shared.RESTConfig().Host)))

	// Nor does it help to move the record to where the other cluster's would be.
	dirs, _ := filepath.Glob(filepath.Join(options.StateDir, "*"))
	for _, dir := range dirs {
		if dir != filepath.Dir(record) {
			s.Expect(os.Rename(record, filepath.Join(dir, filepath.Base(record)))).To(Succeed())
		}
	}
	s.Expect(repair.Undo(s.ctx, other, options)).Error().To(MatchError(ContainSubstring("belongs to another cluster")))
}

// Exempting, writing and lifting the exemption make, with their follow-ups, eight
// writes of each change.
func TestKilledUndoIsFinishedByTheNext(t *testing.T) {
	s := newScript(t)
	a, b := s.setting("a1"), s.setting("a2")
	own := s.deadHook("a", "a")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"), b.change("old", "new"))

	for n := 1; n <= 16; n++ {
		s.Expect(s.fix()).To(ended(repair.Repaired))
		var killed bool
		s.options.StateDir, killed = killAfter(s.ctx, t, n, shared.RESTConfig(), s.options.StateDir, func(ctx context.Context, config *rest.Config) {
			_, _ = repair.Undo(ctx, config, repair.UndoOptions{StateDir: s.options.StateDir})
		})
		s.Expect(killed).To(BeTrue())
		s.Expect(s.undo()).To(HaveField("Done", true))
		s.Expect([]string{a.value(), b.value()}).To(HaveEach("old"))
		s.Expect(s.conditions(own)).To(HaveLen(1))
		s.Expect(records(s.options.StateDir)).To(BeEmpty())
		s.Expect([]plan.Object{a.Object, b.Object, own}).To(HaveEach(WithTransform(s.managers, Not(ContainElement("tenterhook")))))
	}
}

func TestUndoOpensARecordWithAPodDeletionAndAReloadCondition(t *testing.T) {
	s := newScript(t)
	a, own := s.setting("a"), s.deadHook("a", "b")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
	path := s.fix().Record
	const reload = "tenterhook-temporary-reload-abcdef"
	webhook := kube.Hooks(s.read(own))[0].Webhook
	webhook["matchConditions"] = append(s.conditions(own), map[string]any{"name": reload, "expression": "true"})
	lingering, err := json.Marshal(map[string]any{"webhooks": []any{webhook}})
	s.Expect(err).NotTo(HaveOccurred())
	s.overwrite(own, string(lingering))

	// Earlier releases recorded both.
	var record map[string]any
	data, err := os.ReadFile(path)
	s.Expect(errors.Join(err, json.Unmarshal(data, &record))).To(Succeed())
	pod := plan.Object{APIVersion: "v1", Kind: "Pod", Namespace: s.namespace, Name: "web-0", UID: "gone"}
	record["writes"] = append(record["writes"].([]any), map[string]any{"action": "delete", "object": pod, "deleted": map[string]any{"kind": "Pod"}})
	record["exemptions"] = []any{map[string]any{"hook": s.hook("a"), "condition": reload, "object": own}}
	data, err = json.Marshal(record)
	s.Expect(errors.Join(err, os.WriteFile(path, data, 0o600))).To(Succeed())

	s.Expect(s.undo()).To(And(HaveField("Done", true), HaveField("Kept", BeEmpty())))
	s.Expect(a.value()).To(Equal("old"))
	s.Expect(s.conditions(own)).To(HaveLen(1))
	s.Expect(records(s.options.StateDir)).To(BeEmpty())
}

func TestUndoSaysWhatTheAPIServerWillNotTakeBack(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	crd, widget := s.crd(encoded("placeholder"))
	s.fault("a", diagnose.CABundleInvalid, a.is("old"), a.change("old", "new"), patch(crd, plan.Edit{
		Path: plan.Field("spec", "conversion", "webhook", "clientConfig", "caBundle"), Unread: true, Issued: plan.CA,
	})).Issue = &plan.Issue{Hosts: []string{"a.example.com"}}
	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.store(widget) // The CRD is established now.

	s.Expect(s.undo()).To(HaveField("Kept", ConsistOf(MatchRegexp(crd.Name+" stays as the fix left it.*caBundle"))))
	s.Expect(a.value()).To(Equal("old"))
}

func TestUndoBringsBackADeletedRegistration(t *testing.T) {
	s := newScript(t)
	hook := s.deadHook("a", "a")
	before := kube.Hooks(s.read(hook))
	s.fault("a", diagnose.OrphanedRegistration, func() bool { return s.tryCreate("a") != nil }, plan.Change{Action: plan.Delete, Object: hook})

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.undo()).To(HaveField("Changes", ConsistOf(HaveField("Action", plan.Create))))
	s.Expect(kube.Hooks(s.read(hook))).To(Equal(before))
}
