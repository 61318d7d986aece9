package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// formatVersion is that of every JSON document. It changes only
// when a field is removed or takes another meaning.
const formatVersion = 1

// JSON writes a struct as one document, with formatVersion as its first field.
func JSON(w io.Writer, document any) error {
	var body strings.Builder
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	fields, ok := strings.CutPrefix(body.String(), "{\n")
	if !ok {
		return fmt.Errorf("encode the report: %T has no fields", document)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "{\n  \"formatVersion\": %d,\n", formatVersion)
	// encoding/json passes C1 controls and bidirectional overrides through, and
	// JSON is read in terminals too.
	for _, r := range fields {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// ResultJSON writes a diagnosis as one document, in which no array is null.
func ResultJSON(w io.Writer, result *diagnose.Result) error {
	return JSON(w, filledResult(*result))
}

func filledResult(result diagnose.Result) diagnose.Result {
	result.Findings, result.Unchecked = filled(result.Findings), filled(result.Unchecked)
	for i, finding := range result.Findings {
		result.Findings[i] = filledFinding(finding)
	}
	return result
}

func filledFinding(f diagnose.Finding) diagnose.Finding {
	f.Evidence, f.Hooks = filled(f.Evidence), filled(f.Hooks)
	return f
}

// filled returns a copy that is never nil.
func filled[T any](items []T) []T { return append([]T{}, items...) }
