package report

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Diff writes a plan's changes, field by field. Certificates are summarised,
// and nothing else that a Secret holds is shown.
func (t Text) Diff(p plan.Plan) string {
	var out strings.Builder
	for _, crd := range p.Save {
		out.WriteString("  " + t.Bold("save the objects of "+crd) + "\n")
	}
	for _, change := range p.Changes {
		out.WriteString("  " + t.Bold(string(change.Action)+" "+change.Object.String()) + t.manner(change) + "\n")
		for _, edit := range change.Edits {
			out.WriteString("    " + Safe(edit.Path.String()) + "\n")
			out.WriteString(t.edit(change, edit, p.Issue))
		}
		out.WriteString(t.followUps(change))
	}
	return out.String()
}

// manner says what a change's action and fields do not.
func (t Text) manner(change plan.Change) string {
	switch {
	case change.Temporary:
		return "   " + t.Dim("temporary: taken back once the pods have been replaced")
	case change.Permanent:
		return "   " + t.Dim("stays after undo, as the restart does")
	case change.Action == plan.Evict:
		return "   " + t.Dim("within its disruption budget, one ready pod at a time")
	}
	return ""
}

func (t Text) followUps(change plan.Change) string {
	n := repair.FollowUps(change)
	if n == 0 {
		return ""
	}
	line := "then " + prose.Count(n, "write") + " to metadata.managedFields, to hand these fields back"
	if n > 1 {
		line += " and have the API server reload it"
	}
	return "    " + t.Dim(line) + "\n"
}

// edit writes the old and the new value. The certificates that a bundle keeps
// have no sign.
func (t Text) edit(change plan.Change, edit plan.Edit, issue *plan.Issue) string {
	var before, after []string
	if edit.From != nil {
		before = describe(change.Object, edit.Path, edit.From)
	} else if edit.Unread && change.Action == plan.Patch && confidential(change.Object, edit.Path) {
		before = []string{"(any present value)"}
	}
	if edit.To != nil {
		after = describe(change.Object, edit.Path, edit.To)
	}
	if edit.Issued != "" {
		after = append(after, describeIssued(edit.Issued, issue))
	}
	var out strings.Builder
	for _, line := range before {
		if slices.Contains(after, line) {
			out.WriteString("        " + Safe(line) + "\n")
		} else {
			out.WriteString("      " + t.Bad("- "+line) + "\n")
		}
	}
	for _, line := range after {
		if !slices.Contains(before, line) {
			out.WriteString("      " + t.Good("+ "+line) + "\n")
		}
	}
	return out.String()
}

func confidential(object plan.Object, path plan.Path) bool {
	return object.Kind == "Secret" && (len(path) == 0 || path[0].Key == "data" || path[0].Key == "stringData")
}

// describe returns the lines that stand for a field's value.
func describe(object plan.Object, path plan.Path, value any) []string {
	text, isText := value.(string)
	if hidden := confidential(object, path); hidden || len(path) > 0 && path[len(path)-1].Key == "caBundle" {
		data, _ := base64.StdEncoding.DecodeString(text) // What does not decode holds no certificate.
		var lines []string
		for _, cert := range pki.Decode(data) {
			name := prose.Subject(cert)
			// A CA that was made again has the same name, and may have the same dates.
			lines = append(lines, fmt.Sprintf("certificate %s, valid until %s, SHA-256 %.4x", name, cert.NotAfter.UTC().Format(time.DateOnly), sha256.Sum256(cert.Raw)))
		}
		switch {
		case len(lines) > 0:
			return lines
		case isText && text == "":
			return []string{"(empty)"}
		case hidden:
			return []string{"(not shown)"}
		default:
			return []string{"(" + prose.Count(len(data), "byte") + ", no certificate)"}
		}
	}
	if isText && text != "" {
		return []string{text}
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // Match conditions are full of && and ||.
	if err := encoder.Encode(value); err != nil {
		return []string{fmt.Sprint(value)}
	}
	return []string{strings.TrimSpace(out.String())}
}

func describeIssued(part plan.Part, issue *plan.Issue) string {
	switch {
	case part == plan.CA:
		return "a new CA certificate"
	case part == plan.Key:
		return "a new private key"
	case issue == nil:
		return "a new certificate"
	default:
		return "a new certificate for " + strings.Join(issue.Hosts, ", ")
	}
}
