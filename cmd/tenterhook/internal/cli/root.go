package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The headings under which help lists the commands.
const (
	groupCluster   = "cluster"
	groupScenarios = "scenarios"
)

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use: "tenterhook",
		Long: `Reproduce Kubernetes webhook failures on a real API server, name the root cause,
repair it, and prove the repair.

Exit status: 0 all is well; 1 a fault was found or remains, or a scenario
failed; 2 could not run, or could not make a check.`,
		Example: `  # Reproduce and repair every known failure in a throw-away cluster
  tenterhook run

  # Find out why a webhook of the current cluster fails, then fix it
  tenterhook diagnose
  tenterhook fix`,
		Args:                       unknownCommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
		Version:                    buildVersion(),
	}
	root.AddGroup(
		&cobra.Group{ID: groupCluster, Title: "Your own cluster and releases:"},
		&cobra.Group{ID: groupScenarios, Title: "Throw-away clusters:"},
	)
	root.AddCommand(
		newDiagnose(a),
		newFix(a),
		newUndo(a),
		newCapture(a),
		newDrill(a),
		newPushImages(a),
		newList(a),
		newRun(a),
		newUp(a),
		newDown(a),
		newExplain(a),
		newVersion(a),
	)

	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetVersionTemplate("tenterhook {{.Version}}\n")
	root.SetUsageTemplate(strings.NewReplacer(
		".FlagUsages", ".FlagUsagesWrapped 80",
		"{{if .Runnable}}", "{{if and .Runnable .HasParent}}",
	).Replace(root.UsageTemplate()))
	root.SetFlagErrorFunc(usageError)
	return root
}

// usageError adds where to look to a mistake in the command line.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

// atMost accepts up to n arguments.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[n]))
		}
		return nil
	}
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean '%s'?", args[0], strings.Join(near, "' or '"))
	}
	return usageError(root, fmt.Errorf("unknown command %q", args[0]))
}
