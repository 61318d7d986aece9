package report

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
)

// Diff writes a plan's changes, field by field. Certificates are summarised,
// and nothing else that a Secret holds is shown.
func (t Text) Diff(p plan.Plan) string {
	var out strings.Builder
	for _, crd := range p.Save {
		out.WriteString("  " + t.Bold("save the objects of "+crd) + "\n")
	}
	for _, change := range p.Changes {
		out.WriteString("  " + t.Bold(string(change.Action)+" "+change.Object.String()) + "\n")
		for _, edit := range change.Edits {
			out.WriteString("    " + Safe(edit.Path.String()) + "\n")
			if edit.From != nil {
				out.WriteString(t.diffLines(t.Bad, "- ", describe(change.Object, edit.Path, edit.From)))
			} else if edit.Unread && change.Action == plan.Patch && confidential(change.Object, edit.Path) {
				out.WriteString(t.diffLines(t.Bad, "- ", []string{"(any present value)"}))
			}
			var added []string
			if edit.To != nil {
				added = describe(change.Object, edit.Path, edit.To)
			}
			if edit.Issued != "" {
				added = append(added, describeIssued(edit.Issued, p.Issue))
			}
			out.WriteString(t.diffLines(t.Good, "+ ", added))
		}
	}
	return out.String()
}

func (Text) diffLines(style func(string) string, sign string, lines []string) string {
	var out strings.Builder
	for _, line := range lines {
		out.WriteString("      " + style(sign+line) + "\n")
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
			name := cmp.Or(cert.Subject.String(), strings.Join(cert.DNSNames, ", "), "with no name")
			lines = append(lines, "certificate "+name+", valid until "+cert.NotAfter.UTC().Format(time.DateOnly))
		}
		switch {
		case len(lines) > 0:
			return lines
		case isText && text == "":
			return []string{"(empty)"}
		case hidden:
			return []string{"(not shown)"}
		default:
			return []string{"(" + Count(len(data), "byte") + ", no certificate)"}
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
