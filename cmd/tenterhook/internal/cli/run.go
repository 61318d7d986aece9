package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/junit"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

type runOptions struct {
	*app
	backends *backendOptions
	format   *string
	seed     *int64
	saved    *savedResults

	timeout time.Duration
	keep    bool
}

// runReport is the JSON document of a run.
type runReport struct {
	Backend string           `json:"backend"`
	Results []harness.Result `json:"results"`
	Kept    []keptCluster    `json:"kept,omitempty"`
	// Error says why there are fewer results than were asked for.
	Error string `json:"error,omitempty"`
}

type keptCluster struct {
	Name       string   `json:"name"`
	Kubernetes string   `json:"kubernetes"`
	Kubeconfig string   `json:"kubeconfig"`
	Scenarios  []string `json:"scenarios"`
}

func newRun(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run [NAME|BUNDLE...]",
		Short:   "Reproduce, diagnose, repair and verify scenarios",
		GroupID: groupScenarios,
		Long: `Run scenarios, by default all of them, side by side in a throw-away cluster.

Each installs a webhook, breaks it as it broke for someone, and shows the API
server's own error. It passes if the diagnosis names exactly the right cause and
the repair makes the hook work again. A file from 'tenterhook capture' runs as a
scenario too.`,
		Example: `  # The failures from five public bug reports; no Docker needed
  tenterhook run --label reported

  # One scenario on kind, keeping the cluster to look around in
  tenterhook run node-ip-cert --backend kind --keep

  # Does everything still behave on the new release?
  tenterhook run --kubernetes 1.33,1.34,latest --junit report.xml`,
		ValidArgsFunction: completeScenarios,
	}
	o := &runOptions{app: a, backends: backendFlags(cmd, backendLocal, backendKind, backendExisting), format: outputFlag(cmd), seed: seedFlag(cmd), saved: resultFlags(cmd)}
	labels := labelFlag(cmd)
	cmd.Flags().Lookup("kubernetes").Usage += "; several, with commas, are compared"
	cmd.Flags().DurationVar(&o.timeout, "timeout", harness.DefaultTimeout, "how long each step of a scenario may take")
	cmd.Flags().BoolVar(&o.keep, "keep", false, "leave the clusters running until 'tenterhook down'")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.backends.admit(args); err != nil {
			return err
		}
		list, err := selectScenarios(args, *labels)
		if err != nil {
			return err
		}
		if o.timeout <= 0 {
			return errors.New("--timeout must be positive, as in 90s")
		}
		backend, err := o.backends.backend(cmd.Context())
		if err != nil {
			return err
		}
		if err := o.saved.prepare(); err != nil {
			return err
		}
		work := func(ctx context.Context) ([]lease, error) { return o.run(ctx, backend, list) }
		if o.keep {
			return a.inBackground(cmd.Context(), work)
		}
		_, err = work(cmd.Context())
		return err
	}
	return cmd
}

func (o *runOptions) run(ctx context.Context, backend harness.Backend, list []scenarios.Scenario) ([]lease, error) {
	t, versions := report.For(o.Out), o.backends.versions()
	document := runReport{Backend: backend.Name()}
	var leases []lease
	runner := harness.Runner{Backend: backend, Seed: *o.seed, Timeout: o.timeout, Artifacts: o.saved.artifacts, Progress: o.progress.say}
	done := map[string]int{}
	runner.Report = func(result harness.Result) {
		done[result.Kubernetes]++
		o.progress.sayOnTerminal(fmt.Sprintf("Running on Kubernetes %s: %d of %d done", result.Kubernetes, done[result.Kubernetes], len(list)))
		switch {
		case *o.format == formatJSON, len(versions) > 1 && result.Status != harness.Failed:
			// These are left to the document or the table.
		default:
			o.progress.above(func() { fmt.Fprintln(o.Out, result.Text(t)) })
		}
	}
	if o.keep {
		runner.Keep = func(cluster harness.Cluster, results []harness.Result) {
			kept := keptCluster{Name: clusterName(cluster), Kubernetes: cluster.Version(), Kubeconfig: cluster.Kubeconfig()}
			for _, result := range results {
				kept.Scenarios = append(kept.Scenarios, result.Scenario)
			}
			document.Kept = append(document.Kept, kept)
			leases = append(leases, lease{kept.Name, func() error { return harness.Close(ctx, cluster) }})
		}
	}

	o.progress.sayOnTerminal(lookingForKubernetes)
	start := time.Now()
	results, err := runner.RunVersions(ctx, versions, list...)
	o.progress.clear()
	document.Results = results
	if err != nil {
		document.Error = errorText(ctx, err)
	}
	if ctx.Err() != nil {
		document.Kept = nil
	}
	if o.saved.junit != "" {
		err = errors.Join(err, junit.WriteFile(o.saved.junit, junitSuites(document)...))
	}
	switch {
	case document.Error != "" && !slices.ContainsFunc(results, func(r harness.Result) bool { return r.Status != harness.Skipped }):
		// Nothing ran, and the error is all there is to say.
	case *o.format == formatJSON:
		err = errors.Join(err, o.printJSON(document))
	default:
		summary := keptText(t, document.Kept) + verdict(t, document, time.Since(start))
		if len(versions) > 1 {
			summary = matrix(t, list, results) + "\n" + summary
		}
		_, printErr := fmt.Fprint(o.Out, summary)
		err = cmp.Or(err, printErr)
	}
	failed := slices.ContainsFunc(results, func(r harness.Result) bool { return r.Status == harness.Failed })
	return leases, status(err, failed, false)
}
