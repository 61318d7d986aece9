// Package specs runs scenarios as Ginkgo specs, and has Gomega matchers for the
// health of any cluster's webhooks.
//
//	var _ = Describe("webhooks", func() {
//		specs.Scenarios(func() harness.Runner {
//			return harness.Runner{Backend: local.Backend{}}
//		}, scenarios.All()...)
//	})
//
// For "ginkgo -p", let the processes share a cluster: see [StartCluster].
package specs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/internal/batch"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Scenarios declares a spec for each scenario, with its name and its labels. Call
// it inside a container. The input is asked for when a spec runs, so it may use
// what a BeforeSuite has set up. Each step that ran is a Ginkgo step, as in
// "repair took 1.2s" or "repair failed after 30s".
//
// In one process, the first spec starts every scenario that the focus, skip and
// label filters select, and they run side by side.
func Scenarios(input func() harness.Runner, list ...scenarios.Scenario) {
	ginkgo.GinkgoHelper()
	if config, _ := ginkgo.GinkgoConfiguration(); config.ParallelTotal > 1 {
		ginkgo.Describe("scenario", func() {
			declare(list, func(ctx context.Context, s scenarios.Scenario) (harness.Result, error) {
				return runOne(ctx, input(), s)
			})
		})
		return
	}

	ginkgo.Describe("scenario", ginkgo.Ordered, ginkgo.ContinueOnFailure, func() {
		var run *batch.Batch
		var waiting map[string]bool
		ginkgo.BeforeAll(func() {
			chosen := selected(list)
			waiting = map[string]bool{}
			for _, s := range chosen {
				waiting[s.Name] = true
			}
			if len(chosen) == 0 {
				return
			}
			// The scenarios outlive the spec that starts them, and so its context.
			run = batch.Start(context.Background(), input(), chosen...)
			ginkgo.DeferCleanup(func() error {
				if len(waiting) > 0 {
					run.Cancel()
				}
				return run.Wait()
			})
		})
		declare(list, func(ctx context.Context, s scenarios.Scenario) (harness.Result, error) {
			if !waiting[s.Name] {
				return runOne(ctx, input(), s)
			}
			result, err := run.Result(ctx, s.Name)
			if ctx.Err() == nil {
				delete(waiting, s.Name)
			}
			return result, err
		})
	})
}

func declare(list []scenarios.Scenario, run func(context.Context, scenarios.Scenario) (harness.Result, error)) {
	for _, s := range list {
		ginkgo.It(s.Name, ginkgo.Label(s.Labels...), func(ctx ginkgo.SpecContext) {
			result, err := run(ctx, s)
			must(err)
			reportSteps(result)
			switch result.Status {
			case harness.Skipped:
				ginkgo.Skip(result.Reason)
			case harness.Failed:
				ginkgo.Fail(result.String())
			default:
				ginkgo.GinkgoWriter.Print(result)
			}
		})
	}
}

// reportSteps puts each duration in the step's text. Ginkgo cannot time the steps
// itself, since a scenario may have ended before its spec began.
func reportSteps(result harness.Result) {
	for _, taken := range result.Steps {
		verb := "took"
		if taken.Step == result.Step {
			verb = "failed after"
		}
		ginkgo.By(fmt.Sprintf("%s %s %s", taken.Step, verb, taken.Duration.Round(time.Millisecond)))
	}
}

func runOne(ctx context.Context, runner harness.Runner, s scenarios.Scenario) (harness.Result, error) {
	results, err := runner.Run(ctx, s)
	if err != nil {
		return harness.Result{}, err
	}
	return results[0], nil
}

// selected foresees which of the current spec's siblings will run, as Ginkgo does
// not tell. A scenario that it misses, because a filter names the suite itself,
// runs when its turn comes.
func selected(list []scenarios.Scenario) []scenarios.Scenario {
	config, _ := ginkgo.GinkgoConfiguration()
	current := ginkgo.CurrentSpecReport()
	inherited := slices.Concat(current.ContainerHierarchyLabels...)
	return slices.DeleteFunc(slices.Clone(list), func(s scenarios.Scenario) bool {
		text := strings.Join(current.ContainerHierarchyTexts, " ") + " " + s.Name
		matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
		return len(config.FocusStrings) > 0 && !slices.ContainsFunc(config.FocusStrings, matches) ||
			slices.ContainsFunc(config.SkipStrings, matches) ||
			!ginkgo.Label(slices.Concat(inherited, s.Labels)...).MatchesLabelFilter(config.LabelFilter)
	})
}

// must fails the running node on an error. It works in a suite that has no
// Gomega fail handler.
func must(err error) {
	ginkgo.GinkgoHelper()
	if err != nil {
		ginkgo.Fail(err.Error())
	}
}
