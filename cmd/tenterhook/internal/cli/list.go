package cli

import (
	"cmp"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/internal/report"
)

type listedScenario struct {
	Name    string      `json:"name"`
	Summary string      `json:"summary"`
	Cause   diagnose.ID `json:"cause"`
	Labels  []string    `json:"labels"`
}

func newList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the scenarios, with the cause and labels of each",
		GroupID: groupScenarios,
		Example: `  tenterhook list --label reported
  tenterhook list -o json | jq -r '.scenarios[].name'`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	labels, format := labelFlag(cmd), outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		list, err := selectScenarios(nil, *labels)
		if err != nil {
			return err
		}
		if *format == formatJSON {
			var document struct {
				Scenarios []listedScenario `json:"scenarios"`
			}
			for _, s := range list {
				document.Scenarios = append(document.Scenarios, listedScenario{s.Name, s.Summary, s.Cause, append([]string{}, s.Labels...)})
			}
			return a.printJSON(document)
		}

		t := report.For(a.Out)
		var entries []string
		for _, s := range list {
			entries = append(entries, t.Bold(s.Name)+"\n"+t.Wrap(2, s.Summary)+
				"  "+t.Dim("cause")+" "+cmp.Or(string(s.Cause), "none")+"   "+t.Dim("labels")+" "+strings.Join(s.Labels, ",")+"\n")
		}
		_, err = io.WriteString(a.Out, strings.Join(entries, "\n"))
		return err
	}
	return cmd
}
