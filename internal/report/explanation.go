package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tenterhook/tenterhook/core/explain"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// maxMatches bounds the account of a whole cluster's log. JSON has the rest.
const maxMatches = 10

// Explanation writes the errors found in a text, each with its possible causes.
func (t Text) Explanation(e *explain.Explanation) string {
	if len(e.Matches) == 0 {
		return t.Warn("?") + " no webhook error recognised\n\n" +
			t.Wrap(2, `Paste the whole message, with the part that names the hook, such as "failed calling webhook".`) +
			t.Verbatim("Or run", t.Command("diagnose"))
	}
	var out strings.Builder
	rest := e.Omitted
	for i, m := range e.Matches {
		if i < maxMatches {
			out.WriteString(t.match(m) + "\n")
		} else {
			rest += m.Count
		}
	}
	if rest > 0 {
		out.WriteString(t.Wrap(0, fmt.Sprintf("Not shown: %s. -o json lists up to %d backends for each symptom.", prose.Count(rest, "more error"), symptom.MaxGroups)))
	}
	if !e.Failed() {
		return out.String() + t.Good("✓") + " no hook is failing in this text\n"
	}
	return out.String() + t.Wrap(0, "Text can only rank causes. To find which it is, run this against the cluster: "+t.Command("diagnose"))
}

func (t Text) match(m explain.Match) string {
	out := t.Bad("✗")
	if m.Symptom == symptom.Denied {
		out = t.Dim("-")
	}
	out += " " + t.Bold(string(m.Symptom))
	if subject := cmp.Or(m.Backend(), m.Secret, m.Hook, m.GroupVersion); subject != "" {
		out += "   " + Safe(subject)
	}
	if m.Count > 1 {
		out += "   " + t.Dim(prose.Count(m.Count, "time"))
	}
	out += "\n\n" + t.Wrap(2, m.Meaning) + "\n" + t.Field("Error", m.Text) + t.Field("Hooks", strings.Join(abridged(m.Hooks), ", "))
	for i, c := range m.Candidates {
		out += fmt.Sprintf("\n  %d. %s   %s\n", i+1, t.Bold(string(c.Cause)), Safe(c.Title))
		out += t.aside("Likelier", strings.Join(c.Because, "; ")) + t.aside("Check", c.Tell)
		if len(c.Scenarios) > 0 {
			out += t.aside("Scenario", c.Scenarios[0])
		}
	}
	return out
}

// aside is a field under a numbered line.
func (t Text) aside(label, text string) string {
	if text == "" {
		return ""
	}
	const margin = "   "
	return t.hang(margin+t.label(label), margin+t.label(""), text)
}
