package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/core/bundle"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/explain"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

func newExplain(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [TEXT|FILE|-]",
		Short: "Rank the causes of a pasted error or log, with no cluster",
		Long: `Find the webhook errors in a text, and rank what could have caused each.

The text may be command output, logs, events or a whole bug report, as it was
copied. With no argument it is read from standard input.

Exit status: 1 the text shows a failing hook; 0 it shows none, or only denials.`,
		Example: `  kubectl apply -f app.yaml 2>&1 | tenterhook explain
  tenterhook explain operator.log
  tenterhook explain 'x509: certificate signed by unknown authority'`,
		GroupID: groupCluster,
	}
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := a.explain(cmd.Context(), args)
		if err != nil {
			return err
		}
		nameScenarios(result, scenarios.All())
		if *format == formatJSON {
			err = a.printJSON(result)
		} else {
			_, err = io.WriteString(a.Out, report.For(a.Out).Explanation(result))
		}
		return status(err, result.Failed(), false)
	}
	return cmd
}

// explain reads what the arguments name or, where they name nothing, the
// arguments themselves: an error pasted without quotes arrives as many.
func (a *app) explain(ctx context.Context, args []string) (*explain.Explanation, error) {
	var text io.Reader
	switch {
	case len(args) == 0 || len(args) == 1 && args[0] == "-":
		if isTerminal(a.In) {
			fmt.Fprintln(a.ErrOut, "Paste the error, then press Ctrl-D on a line of its own.")
		}
		text = a.input(ctx)
	case len(args) == 1 && namesFile(args[0]):
		file, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		defer file.Close()
		defer context.AfterFunc(ctx, func() { file.Close() })()
		text = file
	case !slices.ContainsFunc(args, func(arg string) bool { return !namesFile(arg) }):
		return nil, errors.New("explain reads one file; for several, use: cat FILE... | tenterhook explain")
	default:
		text = strings.NewReader(strings.Join(args, " "))
	}
	buffered := bufio.NewReaderSize(text, bundle.SniffSize)
	switch start, err := buffered.Peek(bundle.SniffSize); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(start) == 0:
		return nil, errors.New("the text is empty; to pipe a command's errors, put 2>&1 before the |")
	case bundle.Is(start):
		return nil, errors.New("this is a bundle, which holds the evidence for the cause itself; give it to 'tenterhook diagnose -f'")
	}
	result, err := explain.Read(buffered)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return result, err
}

// namesFile reports whether an argument is a file, or a mistyped one. No error
// that explain knows is a single word.
func namesFile(arg string) bool {
	if _, err := os.Stat(arg); err == nil {
		return true
	}
	return !strings.ContainsAny(arg, " \t\n") && (filepath.Ext(arg) != "" || strings.ContainsRune(arg, filepath.Separator))
}

// nameScenarios gives each candidate the scenarios with its cause, first those
// that show the same symptom.
func nameScenarios(result *explain.Explanation, catalogue []scenarios.Scenario) {
	for _, m := range result.Matches {
		for i, c := range m.Candidates {
			m.Candidates[i].Scenarios = reproducing(catalogue, c.Cause, m.Symptom)
		}
	}
}

func reproducing(catalogue []scenarios.Scenario, cause diagnose.ID, seen symptom.ID) []string {
	var alike, others []string
	for _, s := range catalogue {
		switch {
		case s.Cause != cause:
		case slices.ContainsFunc(s.Symptoms, func(shown scenarios.Symptom) bool { return shown.ID == seen }):
			alike = append(alike, s.Name)
		default:
			others = append(others, s.Name)
		}
	}
	return append(alike, others...)
}
