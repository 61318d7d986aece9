package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/replay"
)

var looksLikeVersion = regexp.MustCompile(`^(v?1(\.\d+){1,2}|latest)$`)

// scenarioFor is the one place where an argument becomes a scenario.
func scenarioFor(arg string) (scenarios.Scenario, error) {
	if _, err := os.Stat(arg); err != nil && looksLikeVersion.MatchString(arg) {
		return scenarios.Scenario{}, fmt.Errorf("%s is no scenario; give versions to --kubernetes with commas, as in 1.33,1.34", arg)
	}
	if meansBundle(arg) {
		return replay.Scenario(arg)
	}
	for _, s := range scenarios.All() {
		if s.Name == arg {
			return s, nil
		}
	}
	if slices.Contains(knownLabels(), arg) {
		return scenarios.Scenario{}, fmt.Errorf("%q is a label, not a scenario; see 'tenterhook list --label %s'", arg, arg)
	}
	if near := nearScenarios(arg); len(near) > 0 && len(near) <= 3 {
		return scenarios.Scenario{}, fmt.Errorf("unknown scenario %q; did you mean %s? 'tenterhook list' shows them all", arg, strings.Join(near, " or "))
	}
	return scenarios.Scenario{}, fmt.Errorf("unknown scenario %q; 'tenterhook list' shows them all", arg)
}

// meansBundle tells the path of a bundle from the name of a scenario, which wins.
func meansBundle(arg string) bool {
	if slices.ContainsFunc(scenarios.All(), func(s scenarios.Scenario) bool { return s.Name == arg }) {
		return false
	}
	info, err := os.Stat(arg)
	return strings.ContainsAny(arg, "./") || err == nil && !info.IsDir()
}

// nearScenarios has cobra guess what was meant, as it does for commands. A cause
// stands for its scenarios.
func nearScenarios(arg string) []string {
	names := &cobra.Command{SuggestionsMinimumDistance: 3}
	for _, s := range scenarios.All() {
		names.AddCommand(&cobra.Command{Use: s.Name, SuggestFor: []string{string(s.Cause)}, Run: func(*cobra.Command, []string) {}})
	}
	return sets.List(sets.New(names.SuggestionsFor(arg)...))
}

// selectScenarios returns the scenarios named, or all, that have any of the labels.
func selectScenarios(args, labels []string) ([]scenarios.Scenario, error) {
	wanted := sets.New[string]()
	for _, label := range labels {
		label = strings.TrimSpace(label)
		if !slices.Contains(knownLabels(), label) {
			return nil, fmt.Errorf("unknown label %q; use one of %s", label, strings.Join(knownLabels(), ", "))
		}
		wanted.Insert(label)
	}
	var list []scenarios.Scenario
	for n, arg := range args {
		s, err := scenarioFor(arg)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(args[:n], arg) {
			list = append(list, s)
		}
	}
	if len(args) == 0 {
		list = scenarios.All()
	}
	list = slices.DeleteFunc(list, func(s scenarios.Scenario) bool { return wanted.Len() > 0 && !wanted.HasAny(s.Labels...) })
	if len(list) == 0 {
		return nil, fmt.Errorf("none of the scenarios named has the label %s; leave out the names or --label", strings.Join(sets.List(wanted), " or "))
	}
	return list, nil
}

func knownLabels() []string {
	labels := sets.New[string]()
	for _, s := range scenarios.All() {
		labels.Insert(s.Labels...)
	}
	return sets.List(labels)
}

func labelFlag(cmd *cobra.Command) *[]string {
	labels := cmd.Flags().StringSliceP("label", "l", nil, "only the scenarios with this `label`, or any of several")
	completeFlag(cmd, "label", knownLabels()...)
	return labels
}

// completeScenarios offers the scenarios that the command line does not name yet.
func completeScenarios(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	for _, s := range scenarios.All() {
		if strings.HasPrefix(s.Name, prefix) && !slices.Contains(args, s.Name) && cmd.ValidateArgs(append(args, s.Name)) == nil {
			names = append(names, cobra.CompletionWithDesc(s.Name, s.Summary))
		}
	}
	if len(names) == 0 && prefix != "" {
		return nil, cobra.ShellCompDirectiveDefault // It may be a bundle.
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
