package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/kubeconfig"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/replay"
)

type upOptions struct {
	*app
	format *string
	seed   *int64
	out    string
	detach bool

	backend harness.Backend
	version string
	// scenario is nil for an empty cluster.
	scenario *scenarios.Scenario
	// replay is set for a bundle, and scenario then only says what it needs.
	replay *replay.Replay
}

// upReport is the JSON document of a cluster that is ready.
type upReport struct {
	Name       string `json:"name"`
	Backend    string `json:"backend"`
	Kubernetes string `json:"kubernetes"`
	Kubeconfig string `json:"kubeconfig"`
	Scenario   string `json:"scenario,omitempty"`
	Request    string `json:"request,omitempty"`
	Symptom    string `json:"symptom,omitempty"`

	Replay *replay.Report `json:"replay,omitempty"`
}

func newUp(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "up [NAME|BUNDLE]",
		Short:   "Start a cluster and leave it broken, to look around in",
		GroupID: groupScenarios,
		Long: `Start a throw-away cluster, break it as a scenario does, and print the request
that shows the failure. With no name the cluster is empty, and can run the
fixture images. Given a file from 'tenterhook capture', it rebuilds that failure
and shows the captured error beside the replayed one.

It runs until interrupted or, with --detach, until 'tenterhook down'.`,
		Example: `  tenterhook up node-ip-cert --detach --kubeconfig-out k
  kubectl --kubeconfig k get pods -A
  tenterhook fix --kubeconfig k
  tenterhook down`,
		Args:              atMost(1),
		ValidArgsFunction: completeScenarios,
	}
	o := &upOptions{app: a, format: outputFlag(cmd), seed: seedFlag(cmd)}
	backends := backendFlags(cmd, backendLocal, backendKind, backendExisting)
	cmd.Flags().StringVar(&o.out, "kubeconfig-out", "", "write the cluster's kubeconfig to this new `file` when it is ready")
	cmd.Flags().BoolVarP(&o.detach, "detach", "d", false, "return when it is ready, and leave it running")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if err := o.complete(ctx, backends, args); err != nil {
			return err
		}
		if o.detach {
			return a.inBackground(ctx, o.start)
		}
		leases, err := o.start(ctx)
		if err != nil {
			return err
		}
		<-ctx.Done()
		a.progress.say("Removing " + leases[0].name)
		return leases[0].release()
	}
	return cmd
}

// complete checks all that can be checked before anything is started.
func (o *upOptions) complete(ctx context.Context, backends *backendOptions, args []string) (err error) {
	if err := backends.admit(args); err != nil {
		return err
	}
	switch {
	case len(args) == 0:
	case meansBundle(args[0]):
		if o.replay, err = replay.Open(args[0]); err != nil {
			return err
		}
		o.scenario = new(o.replay.Requirements())
	default:
		s, err := scenarioFor(args[0])
		if err != nil {
			return err
		}
		o.scenario = &s
	}
	if o.version, err = backends.version(); err != nil {
		return err
	}
	if o.out != "" {
		if err := kubeconfig.Check(o.out); err != nil {
			return fmt.Errorf("%w; give --kubeconfig-out a new file", err)
		}
		if err := checkWritable("--kubeconfig-out", filepath.Dir(o.out)); err != nil {
			return err
		}
		if o.out, err = filepath.Abs(o.out); err != nil {
			return err
		}
	}
	if o.backend, err = backends.backend(ctx); err != nil || o.scenario == nil {
		return err
	}
	if reason := (harness.Runner{Backend: o.backend}).Skips(*o.scenario); reason != "" {
		return fmt.Errorf("%s %s; choose another --backend", o.scenario.Name, reason)
	}
	return nil
}

// start returns the cluster once it is broken and announced.
func (o *upOptions) start(ctx context.Context) ([]lease, error) {
	spec := harness.ClusterSpec{Kubernetes: o.version, Progress: o.progress.say}
	if o.scenario != nil {
		spec.APIServerFlags = o.scenario.APIServerFlags
	}
	o.progress.sayOnTerminal(lookingForKubernetes)
	cluster, err := harness.Start(ctx, o.backend, spec)
	if err != nil {
		return nil, err
	}
	name := clusterName(cluster)
	release := func() error { return errors.Join(kubeconfig.Remove(o.out, name), harness.Close(ctx, cluster)) }
	if err := o.prepare(ctx, cluster); err != nil {
		if ctx.Err() != nil {
			return nil, cmp.Or(release(), ctx.Err())
		}
		return nil, errors.Join(err, release())
	}
	return []lease{{name, release}}, nil
}

func (o *upOptions) prepare(ctx context.Context, cluster harness.Cluster) error {
	ready := upReport{Name: clusterName(cluster), Backend: o.backend.Name(), Kubernetes: cluster.Version(), Kubeconfig: cluster.Kubeconfig()}
	switch s := o.scenario; {
	case o.replay != nil:
		o.progress.say("Replaying " + s.Name)
		limited, cancel := context.WithTimeout(ctx, harness.DefaultTimeout)
		defer cancel()
		replayed, err := o.replay.Reproduce(limited, cluster)
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("replay %s: %w", s.Name, err))
		}
		ready.Scenario, ready.Request, ready.Symptom, ready.Replay = s.Name, replayed.Request, replayed.Errors[0].Replayed, replayed
	case s != nil:
		o.progress.say("Reproducing " + s.Name)
		stage, symptom, err := harness.Reproduce(ctx, cluster, *s, *o.seed)
		if err != nil {
			return err
		}
		ready.Scenario, ready.Request, ready.Symptom = s.Name, stage.Request(), symptom
	}
	if o.out != "" {
		if err := kubeconfig.Write(o.out, cluster.Kubeconfig(), ready.Name); err != nil {
			return fmt.Errorf("write the kubeconfig: %w", err)
		}
		ready.Kubeconfig = o.out
	}
	if *o.format == formatJSON {
		return o.printJSON(ready)
	}
	o.progress.clear()
	_, err := io.WriteString(o.Out, o.text(report.For(o.Out), ready))
	return err
}

func (o *upOptions) text(t report.Text, ready upReport) string {
	out := t.Good("✓") + " " + t.Bold(ready.Name) + " is up   " + t.Dim("Kubernetes "+ready.Kubernetes) + "\n\n"
	if ready.Replay != nil {
		out += t.Field("Bundle", ready.Scenario+": "+o.scenario.Summary) + ready.Replay.Text(t) + "\n"
	} else if o.scenario != nil {
		out += t.Field("Scenario", ready.Scenario+": "+o.scenario.Summary) + t.Field("Error", ready.Symptom) + "\n"
	}
	out += t.Verbatim("Use", exportCommand(ready.Kubeconfig))
	if o.scenario != nil {
		out += t.Verbatim("Try", ready.Request) + t.Verbatim("Then", t.Command("diagnose"))
	}
	if o.detach {
		return out + t.Verbatim("Stop", t.Command("down", ready.Name))
	}
	return out + t.Field("Stop", "Ctrl-C")
}
