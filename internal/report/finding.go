package report

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"charm.land/lipgloss/v2"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Result writes a whole diagnosis: the findings, what was not checked, and a
// closing line.
func (t Text) Result(result *diagnose.Result) string {
	var out strings.Builder
	for _, finding := range result.Findings {
		out.WriteString(t.Finding(finding) + "\n")
	}
	return out.String() + t.Unchecked(result.Unchecked) + t.verdict(result, "")
}

// verdict is the closing line. A caveat keeps it from being good news.
func (t Text) verdict(result *diagnose.Result, caveat string) string {
	faults := 0
	for _, finding := range result.Findings {
		if finding.Severity == diagnose.Error {
			faults++
		}
	}
	scope := " in " + prose.Count(result.Hooks, "hook") + " on " + prose.Count(result.Backends, "backend")
	if result.HooksUnchecked > 0 {
		scope = fmt.Sprintf(" in %s; %d could not be checked", prose.Count(result.Hooks-result.HooksUnchecked, "hook"), result.HooksUnchecked)
	}
	if warnings := len(result.Findings) - faults; warnings > 0 {
		scope += ", " + prose.Count(warnings, "warning")
	}
	switch {
	case faults > 0:
		return t.Bad("✗") + " " + prose.Count(faults, "fault") + scope + "\n"
	case caveat != "" && result.Incomplete():
		return t.Warn("?") + " no fault found" + scope + ", but " + caveat + ", and not every check could be made\n"
	case caveat != "":
		return t.Warn("?") + " no fault found" + scope + ", but " + caveat + "\n"
	case result.Incomplete():
		return t.Warn("?") + " no fault found" + scope + ", but not every check could be made\n"
	case result.HooksUnchecked > 0 && result.HooksUnchecked == result.Hooks:
		return t.Warn("?") + " " + prose.Count(result.Hooks, "hook") + " could not be checked\n"
	case result.Hooks == 0 && len(result.Unchecked) > 0:
		return t.Warn("?") + " there is no hook to check\n"
	default:
		return t.Good("✓") + " no fault" + scope + "\n"
	}
}

// Finding writes one finding, with the command that repairs it.
func (t Text) Finding(f diagnose.Finding) string {
	out := t.account(f) + t.Field("Repair", f.Plan.Summary)
	// A finding in a file is repaired by editing the file.
	if f.Source == nil && (f.Plan.Ready() || len(f.Plan.Needs) > 0) {
		out += t.Verbatim("Run", t.fixCommand(f))
	}
	next := "Next"
	if f.Plan.Summary != "" {
		next = "By hand"
	}
	return out + t.Field(next, f.Plan.Next) + t.Field("Lasting", f.Plan.Lasting)
}

// Proposal writes a finding with the changes that are about to repair it.
func (t Text) Proposal(f diagnose.Finding) string {
	return t.account(f) + t.Field("Repair", f.Plan.Summary) + t.Field("Effect", f.Plan.Effects...) +
		t.Field("By hand", f.Plan.Next) + t.Field("Lasting", f.Plan.Lasting) + "\n" + t.Diff(f.Plan)
}

// account says what is wrong and how that is known.
func (t Text) account(f diagnose.Finding) string {
	mark := t.Bad("✗")
	if f.Severity == diagnose.Warning {
		mark = t.Warn("!")
	}
	out := t.headline(mark, f, f.Impact) + "\n" + t.Wrap(2, f.Summary) + "\n"
	if f.Source != nil {
		out += t.Field("Source", fmt.Sprintf("%s:%d", f.Source.File, f.Source.Line))
	}
	return out + t.Field("Evidence", f.Evidence...) + t.Field("Hooks", hookLines(f.Hooks)...)
}

func (t Text) headline(mark string, f diagnose.Finding, aside string) string {
	line := mark + " " + t.Bold(string(f.Cause)) + "   " + Safe(f.Backend)
	switch {
	case aside == "":
		return line + "\n"
	case t.Width > 0 && lipgloss.Width(line+"   "+Safe(aside)) > t.Width:
		return line + "\n" + t.Wrap(2, aside)
	}
	return line + "   " + t.Dim(aside) + "\n"
}

// maxHooks bounds the list for an operator with dozens of CRDs. JSON has them all.
const maxHooks = 5

func abridged(hooks []string) []string {
	if len(hooks) <= maxHooks {
		return hooks
	}
	return append(slices.Clone(hooks[:maxHooks-1]), fmt.Sprintf("and %d more", len(hooks)-maxHooks+1))
}

// hookLines gives one line to each object that registers hooks.
func hookLines(hooks []snapshot.HookRef) []string {
	var lines []string
	names := map[string][]string{}
	for _, hook := range hooks {
		object := string(hook.Kind) + " " + hook.Object
		if names[object] == nil {
			lines = append(lines, object)
		}
		names[object] = append(names[object], hook.Name)
	}
	for i, object := range lines {
		if all := names[object]; len(all) > 1 {
			lines[i] += " (" + prose.Count(len(all), "webhook") + ")"
		} else if !strings.HasSuffix(object, " "+all[0]) {
			lines[i] += " (" + all[0] + ")"
		}
	}
	return abridged(lines)
}

// Unchecked writes what could not be looked at, each with the reason and the
// permission that it needs.
func (t Text) Unchecked(items []snapshot.Unchecked) string {
	var out strings.Builder
	for _, item := range items {
		mark, text := t.Warn("?"), "not checked: "
		if item.Skipped {
			mark, text = t.Dim("-"), "skipped: "
		}
		out.WriteString(t.hang(mark+" ", "  ", text+item.What+": "+item.Reason))
		out.WriteString(t.Field("Needs", item.Permission))
	}
	if len(items) > 0 {
		out.WriteString("\n")
	}
	return out.String()
}

// fixCommand returns the shell command that repairs a finding and no other,
// with the flags that its plan is waiting for.
func (t Text) fixCommand(f diagnose.Finding) string {
	var args, objects []string
	for _, hook := range f.Hooks {
		if !slices.Contains(objects, hook.Object) {
			objects = append(objects, hook.Object)
			args = append(args, "--hook", hook.Object)
		}
	}
	for _, need := range f.Plan.Needs {
		args = append(args, need.Args()...)
	}
	return t.Command("fix", args...)
}

// Command returns a tenterhook command for the same cluster, quoted for a POSIX
// shell.
func (t Text) Command(verb string, args ...string) string {
	return Safe(shellescape.QuoteCommand(slices.Concat([]string{"tenterhook", verb}, t.Connection, args)))
}
