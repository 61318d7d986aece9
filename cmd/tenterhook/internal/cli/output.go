package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenterhook/tenterhook/internal/report"
)

// The values of -o that every command takes.
const (
	formatText = "text"
	formatJSON = "json"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// choiceFlag adds a flag that takes, and completes, one of the allowed values.
// The first is the default.
func choiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *string {
	c := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	completeFlag(cmd, name, allowed...)
	return &c.value
}

// completeFlag has the shell offer values for a flag.
func completeFlag(cmd *cobra.Command, name string, values ...string) {
	// This fails only for a flag that does not exist, which any test shows.
	if err := cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err)
	}
}

// outputFlag adds -o, which takes text, json and any other formats given.
func outputFlag(cmd *cobra.Command, others ...string) *string {
	return choiceFlag(cmd, "output", "o", "output `format`", append([]string{formatText, formatJSON}, others...)...)
}

// printJSON writes a struct to standard output as the command's one document,
// with formatVersion as its first field.
func (a *app) printJSON(document any) error {
	a.progress.clear()
	return report.JSON(a.Out, document)
}

// isTerminal reports whether a stream is a person's terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
