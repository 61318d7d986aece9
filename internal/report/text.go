// Package report shows diagnoses and repairs to people and to programs.
package report

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"
)

// Safe returns text as one line that a terminal can only display. Control
// characters, line breaks, bidirectional overrides, other invisible characters
// and invalid UTF-8 are written as Go escapes, such as \x1b and \u202e.
func Safe(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Text lays out reports for a terminal. Its methods make what they are given
// [Safe], and those that return whole lines end them. The zero value writes
// plain text and never wraps.
type Text struct {
	// Width is the column at which prose wraps; 0 leaves each item on one line.
	Width int
	Color bool
	// Connection holds the arguments that chose the cluster, such as
	// "--context=prod". Printed commands repeat them.
	Connection []string
}

// maxWidth keeps prose readable in a wide window.
const maxWidth = 100

// For suits the layout to where it will be written. Only a terminal gets
// wrapping and colour, and NO_COLOR or TERM=dumb turns colour off.
func For(w io.Writer) Text {
	file, ok := w.(*os.File)
	if !ok {
		return Text{}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Text{}
	}
	return Text{Width: min(width, maxWidth), Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Good styles a success.
func (t Text) Good(text string) string {
	return t.paint(lipgloss.NewStyle().Foreground(lipgloss.Green), text)
}

// Bad styles a failure.
func (t Text) Bad(text string) string {
	return t.paint(lipgloss.NewStyle().Foreground(lipgloss.Red), text)
}

// Warn styles a warning.
func (t Text) Warn(text string) string {
	return t.paint(lipgloss.NewStyle().Foreground(lipgloss.Yellow), text)
}

// Bold styles what the eye should find first.
func (t Text) Bold(text string) string { return t.paint(lipgloss.NewStyle().Bold(true), text) }

// Dim styles labels and asides.
func (t Text) Dim(text string) string { return t.paint(lipgloss.NewStyle().Faint(true), text) }

func (t Text) paint(style lipgloss.Style, text string) string {
	if !t.Color {
		return Safe(text)
	}
	return style.Render(Safe(text))
}

// Wrap returns text as indented lines. It breaks only at spaces, so that names
// and image references can be copied whole.
func (t Text) Wrap(indent int, text string) string {
	margin := strings.Repeat(" ", indent)
	return t.hang(margin, margin, text)
}

// labelWidth fits the longest label of a finding and a gap.
const labelWidth = 10

// Field returns a label with its items in a column beside it, or nothing when
// every item is empty.
func (t Text) Field(label string, items ...string) string {
	var out strings.Builder
	for _, item := range items {
		if item == "" {
			continue
		}
		// The deeper margin tells a wrapped line from the next item.
		rest := t.label("")
		if len(items) > 1 {
			rest += "  "
		}
		out.WriteString(t.hang(t.label(label), rest, item))
		label = ""
	}
	return out.String()
}

// Verbatim is [Text.Field] for a command, which must stay on one line.
func (t Text) Verbatim(label, command string) string {
	return t.label(label) + t.Bold(command) + "\n"
}

func (t Text) label(label string) string {
	if label == "" {
		return strings.Repeat(" ", 2+labelWidth)
	}
	return "  " + t.Dim(label) + strings.Repeat(" ", max(1, labelWidth-len(label)))
}

// hang wraps text after the prefix first, and starts later lines with rest.
func (t Text) hang(first, rest, text string) string {
	var out strings.Builder
	out.WriteString(first)
	column := lipgloss.Width(first)
	for i, word := range strings.Split(Safe(text), " ") {
		width := lipgloss.Width(word)
		switch {
		case i == 0:
		case t.Width > 0 && column+1+width > t.Width:
			out.WriteString("\n" + rest)
			column = lipgloss.Width(rest)
		default:
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += width
	}
	return out.String() + "\n"
}
