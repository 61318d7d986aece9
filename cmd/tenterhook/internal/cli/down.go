package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/cmd/tenterhook/internal/held"
	"github.com/tenterhook/tenterhook/harness/existing"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/internal/rundir"
)

func newDown(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "down [CLUSTER...]",
		Short:   "Remove detached and kept clusters, and what killed runs left",
		GroupID: groupScenarios,
		Long: `Remove the clusters that 'up --detach' and 'run --keep' left running, by default
all of them, and whatever a killed run left behind.

A run in progress, an 'up' in the foreground and clusters that tenterhook did
not make are never touched.`,
		Example: `  tenterhook down
  tenterhook down tenterhook-local-x7k2p9qd`,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			names, _ := held.Names() // A shell has nowhere to show an error.
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	}
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		removed, err := a.down(cmd.Context(), names)
		a.progress.clear()
		switch {
		case err != nil && len(removed) == 0:
			return err
		case *format == formatJSON:
			return errors.Join(err, a.printJSON(struct {
				Removed []string `json:"removed"`
			}{append([]string{}, removed...)}))
		case len(removed) == 0:
			fmt.Fprintln(a.Out, "Nothing to remove")
		}
		t := report.For(a.Out)
		for _, name := range removed {
			fmt.Fprintln(a.Out, t.Good("✓"), "removed", report.Safe(name))
		}
		return err
	}
	return cmd
}

// down removes the clusters named, or all that are not in use, and lists them.
func (a *app) down(ctx context.Context, names []string) ([]string, error) {
	holding, err := held.Names()
	if err != nil {
		return nil, err
	}
	abandoned, err := rundir.Abandoned()
	if err != nil {
		return nil, err
	}
	known := slices.Clone(holding)
	for _, dir := range abandoned {
		known = append(known, dir.Name())
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, name := range names {
		if len(known) == 0 {
			return nil, fmt.Errorf("no cluster is detached or kept, so neither is %q; one in the foreground ends with Ctrl-C", name)
		}
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not a detached or kept cluster; name one of %s, or none for all", name, strings.Join(known, ", "))
		}
	}
	if len(names) > 0 {
		known = slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) })
	}
	if len(known) > 0 {
		a.progress.say("Removing " + strings.Join(known, ", "))
	}

	errs := make([]error, len(known))
	var removals sync.WaitGroup
	for n, name := range known {
		removals.Go(func() {
			if slices.Contains(holding, name) {
				errs[n] = held.Stop(ctx, name)
			}
			if i := slices.IndexFunc(abandoned, func(dir *rundir.Dir) bool { return dir.Name() == name }); i >= 0 {
				errs[n] = errors.Join(errs[n], removeAbandoned(ctx, abandoned[i]))
			}
		})
	}
	removals.Wait()

	var removed []string
	for n, name := range known {
		if errs[n] == nil {
			removed = append(removed, name)
		} else {
			errs[n] = fmt.Errorf("remove %s: %w", name, errs[n])
		}
	}
	return removed, errors.Join(errs...)
}

// removeAbandoned keeps the directory until the rest is gone, since it is the only
// record of what is ours.
func removeAbandoned(ctx context.Context, dir *rundir.Dir) (err error) {
	switch dir.Backend() {
	case backendKind:
		err = kind.Remove(ctx, dir.Name())
	case backendExisting:
		err = existing.Remove(ctx, dir.Path)
	}
	if err != nil {
		return err
	}
	return dir.Remove()
}
