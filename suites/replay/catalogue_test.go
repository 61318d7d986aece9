package replay_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/replay"
)

// notInBundle lists the scenarios whose user saw something that a capture does not
// keep: a line of the program's own, or the answer to another request than a
// probe's. Their replays must show the captured error, but cannot show that. The
// guide to bug reports names the same ones.
var notInBundle = []string{"crash-loop", "dead-apiservice", "namespace-stuck-terminating", "rule-names-a-kind", "silently-skipped", "slow-fail-open-hooks"}

// capture is a scenario, left broken and saved as a file, and what became of that.
type capture struct {
	// err says why the fields below are not all set.
	err         error
	stage       *scenarios.Stage
	live, saved *snapshot.Snapshot
	// flags are those of the API server that it was captured from.
	flags  map[string]string
	replay scenarios.Scenario
	result harness.Result
}

var _ = Describe("the capture of a scenario is diagnosed alike, replayed and repaired:", Ordered, ContinueOnFailure, func() {
	originals := append(scenarios.All(), splitPair, wrongPlural)
	captures := map[string]*capture{}

	// The scenarios run side by side, which specs cannot.
	BeforeAll(func(ctx SpecContext) {
		chosen := lists.Filter(originals, func(s scenarios.Scenario) bool { return selected[s.Name] && runner.Skips(s) == "" })
		for _, s := range chosen {
			captures[s.Name] = &capture{}
		}
		for _, group := range byCluster(chosen) {
			captureAll(ctx, group, captures)
		}
		var replays []scenarios.Scenario
		for _, s := range chosen {
			if c := captures[s.Name]; c.err == nil {
				replays = append(replays, c.heldToOriginal())
			}
		}
		results, err := runner.Run(ctx, replays...)
		Expect(err).NotTo(HaveOccurred())
		for _, result := range results {
			captures[result.Scenario].result = result
		}
	})

	for _, original := range originals {
		It(original.Name, Label(original.Labels...), func() {
			if reason := runner.Skips(original); reason != "" {
				Skip(reason)
			}
			c := captures[original.Name]
			Expect(c.err).NotTo(HaveOccurred())

			By("diagnosing the file")
			findings := diagnose.Run(c.saved, plan.Answers{}).Findings
			Expect(lists.Map(findings, func(f diagnose.Finding) diagnose.ID { return f.Cause })).To(ConsistOf(original.Causes()))
			// With the answers too, since they lead to evidence that a plain diagnosis skips.
			for _, answers := range []plan.Answers{{}, c.stage.Cure().Answers} {
				want, got := asJSON(diagnose.Run(c.live, answers).Findings), asJSON(diagnose.Run(c.saved, answers).Findings)
				Expect(cutShort(want, got)).To(BeTrue(), "the bundle gives\n%s\nbut the cluster gave\n%s", got, want)
			}

			By("replaying it on another cluster")
			Expect(c.replay.Causes()).To(ConsistOf(original.Causes()))
			Expect(c.replay.APIServerFlags).To(Or(BeEmpty(), Equal(c.flags)))
			expectPassed(c.result)
			if len(original.Symptoms) > 0 && c.result.Symptom == "" {
				Expect(c.result.String()).To(ContainSubstring("proves less"))
			}
		})
	}
})

// byCluster parts scenarios into at most two clusters. Those that need flags or quiet
// are few, and do not disturb each other.
func byCluster(list []scenarios.Scenario) [][]scenarios.Scenario {
	var common, rest []scenarios.Scenario
	for _, s := range list {
		switch {
		case len(s.APIServerFlags) > 0:
			rest = slices.Insert(rest, 0, s)
		case s.Alone:
			rest = append(rest, s)
		default:
			common = append(common, s)
		}
	}
	return lists.Filter([][]scenarios.Scenario{common, rest}, func(group []scenarios.Scenario) bool { return len(group) > 0 })
}

func captureAll(ctx context.Context, group []scenarios.Scenario, captures map[string]*capture) {
	flags := group[0].APIServerFlags
	cluster, err := harness.Start(ctx, runner.Backend, harness.ClusterSpec{Kubernetes: runner.Kubernetes, APIServerFlags: flags})
	Expect(err).NotTo(HaveOccurred())
	dir := runner.Artifacts
	if dir == "" {
		dir = GinkgoT().TempDir()
	}
	workqueue.ParallelizeUntil(ctx, harness.SideBySide(cluster), len(group), func(i int) {
		c := captures[group[i].Name]
		c.flags, c.err = flags, c.take(ctx, cluster, group[i], filepath.Join(dir, group[i].Name+".bundle"))
	})
	Expect(harness.Close(ctx, cluster)).To(Succeed())
}

func (c *capture) take(ctx context.Context, cluster harness.Cluster, s scenarios.Scenario, path string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, harness.DefaultTimeout)
	defer cancel()
	seed := runner.Seed
	if s.Name == splitPair.Name {
		seed = 0 // Another would vary the keys and the volume.
	}
	if c.stage, _, err = harness.Reproduce(ctx, cluster, s, seed); err != nil {
		return err
	}
	if c.live, err = core.Inspect(ctx, cluster.RESTConfig(), core.Options{Hooks: c.stage.Hooks()}); err != nil {
		return err
	}
	b, err := bundle.New(c.live)
	if err != nil {
		return err
	}
	if err := b.WriteFile(path); err != nil {
		return err
	}
	if c.saved, err = bundle.Open(path); err != nil {
		return err
	}
	c.replay, err = replay.Scenario(path)
	return err
}

// cutShort reports whether two texts differ only in lines that a bundle has ended
// early, where they go on in a webhook's own words.
func cutShort(whole, cut string) bool {
	return slices.EqualFunc(strings.Split(whole, "\n"), strings.Split(cut, "\n"), func(a, b string) bool {
		start, _, wasCut := strings.Cut(b, "…")
		return a == b || wasCut && strings.HasPrefix(a, start)
	})
}

// heldToOriginal holds a replay to what its original was written to show, besides what
// it finds in its bundle.
func (c *capture) heldToOriginal() scenarios.Scenario {
	s, original := c.replay, c.stage.Scenario
	// The originals shared a cluster, so their names do not clash.
	s.Alone, s.APIServerFlags, s.Symptoms = false, c.flags, original.Symptoms
	if slices.Contains(notInBundle, s.Name) {
		s.Symptoms = lists.Filter(original.Symptoms, func(seen scenarios.Symptom) bool { return seen.In == scenarios.Log })
	}
	s.Prepare = func(stage *scenarios.Stage) error {
		app := c.stage.Fixture.App
		for word, value := range map[string]string{
			"namespace": app.Namespace, "service": app.Service, "host": app.Host(), "secret": app.Secret, "group": app.Group, "node": "...",
		} {
			stage.Define(word, value)
		}
		return nil
	}
	return s
}
