package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/internal/report"
)

func newUndo(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo",
		Short: "Reverse the last fix",
		Long: `Reverse the last fix that was made to this cluster from this machine. It
refuses, and changes nothing, if a field that the fix wrote has changed since.
Run it again to reverse the fix before that one.`,
		Example: "  tenterhook undo\n  tenterhook undo --context staging --yes",
		GroupID: groupCluster,
		Args:    atMost(0),
	}
	conn, format, consent := connectionFlags(cmd), outputFlag(cmd), a.yesFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := conn.connect(cmd.Context())
		if err != nil {
			return err
		}
		changes := a.textOutput(*format)
		reversal, err := core.Undo(cmd.Context(), config, core.UndoOptions{
			Progress: a.progress.say,
			Confirm: func(ctx context.Context, fixed time.Time, undo []plan.Change) (bool, error) {
				a.progress.clear()
				diff := report.For(changes).Diff(plan.Plan{Changes: undo})
				if _, err := fmt.Fprintf(changes, "To undo the fix of %s:\n\n%s\n", fixed.Local().Format(time.DateTime), diff); err != nil {
					return false, err
				}
				if !consent.canConfirm() {
					return false, errors.New("nothing was changed, as there is no terminal to ask on; pass --yes to undo")
				}
				return consent.ask(ctx, "Undo it?")
			},
		})
		if err != nil {
			return err
		}
		a.progress.clear()
		if *format == formatJSON {
			err = report.ReversalJSON(a.Out, reversal)
		} else {
			_, err = fmt.Fprint(a.Out, report.For(a.Out).Reversal(reversal))
		}
		return status(err, len(reversal.Kept) > 0, reversal.Record != "" && !reversal.Done)
	}
	return cmd
}
