package upstream

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios/replay"
	"github.com/tenterhook/tenterhook/suites/internal/setting"
)

// capture writes a bundle, among the artifacts if there is a place for those.
func (o *operator) capture(t *testing.T, name string) (path string) {
	t.Helper()
	g := NewWithT(t)
	snap, err := core.Inspect(t.Context(), o.cluster.RESTConfig(), o.options())
	g.Expect(err).NotTo(HaveOccurred())
	captured, err := bundle.New(snap)
	g.Expect(err).NotTo(HaveOccurred())
	dir := cmp.Or(setting.Runner(t).Artifacts, t.TempDir())
	g.Expect(os.MkdirAll(dir, 0o750)).To(Succeed())
	path = filepath.Join(dir, name)
	g.Expect(captured.WriteFile(path)).To(Succeed())
	return path
}

// expectReplayed rebuilds a bundle on the local back end, where none of the real
// programs run, and takes it through to its repair.
func expectReplayed(t *testing.T, path, failure string, cause diagnose.ID) {
	t.Helper()
	g := NewWithT(t)
	scenario, err := replay.Scenario(path)
	g.Expect(err).NotTo(HaveOccurred())
	results, err := harness.Runner{Backend: local.Backend{}, Artifacts: setting.Runner(t).Artifacts}.Run(t.Context(), scenario)
	g.Expect(err).NotTo(HaveOccurred())
	t.Logf("replay:\n%s", results[0])
	g.Expect(results[0].Status).To(Equal(harness.Passed))
	g.Expect(results[0].Symptom).To(ContainSubstring(failure))
	g.Expect(results[0].Cause).To(Equal(cause))
}
