package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is the part of a file between two separators.
type document struct {
	file string
	// before counts the file's lines before the document's first.
	before int
	text   []byte

	// roots and err are the outcome of parse.
	roots []*yaml.Node
	err   error
}

// fault is an error at a line of the document.
func (d *document) fault(line int, format string, args ...any) error {
	return &Error{File: d.file, Line: d.before + line, Problem: fmt.Sprintf(format, args...)}
}

const byteOrderMark = "\uFEFF"

// split cuts files at their separators as kubectl does, before any parsing, so
// that the documents can be parsed side by side.
func split(files []File) ([]*document, error) {
	var documents []*document
	size := 0
	for _, file := range files {
		if size += len(file.Data); size > maxBytes {
			return nil, fmt.Errorf("%s: %w", file.Name, errTooLarge)
		}
		text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file.Data)
		if err != nil {
			return nil, unreadable(file.Name, err)
		}
		current, start, offset, lines := &document{file: file.Name}, 0, 0, 0
		for line := range bytes.Lines(text) {
			if skip := separator(line); skip > 0 {
				current.text, start = text[start:offset], offset+skip
				documents = append(documents, current)
				current = &document{file: file.Name, before: lines + bytes.Count(line[:skip], []byte("\n"))}
			}
			if len(documents) >= maxDocuments {
				return nil, current.fault(1, "more than the limit of %d documents", maxDocuments)
			}
			offset, lines = offset+len(line), lines+1
		}
		current.text = text[start:]
		documents = append(documents, current)
	}
	return documents, nil
}

// separator returns how much of a line parts two documents, which is 0 for most.
// Files that were joined keep their byte order marks.
func separator(line []byte) int {
	bare := bytes.TrimPrefix(line, []byte(byteOrderMark))
	if bytes.HasPrefix(bare, []byte("%YAML ")) {
		return len(line)
	}
	rest, ok := bytes.CutPrefix(bare, []byte("---"))
	switch {
	case !ok:
		return 0
	case len(bytes.TrimSpace(rest)) == 0:
		return len(line)
	case rest[0] == ' ' || rest[0] == '#':
		return len(line) - len(rest)
	}
	return 0
}

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

func (d *document) parse() {
	if bytes.Count(d.text, []byte("\n"))+bytes.Count(d.text, []byte(",")) > maxEntries {
		d.err = d.fault(1, "the document has more than the limit of %d lines and commas; split it", maxEntries)
		return
	}
	if !jsonStart.Match(d.text) {
		d.roots, d.err = d.parseYAML()
		return
	}
	// What begins like JSON may yet be YAML in flow style.
	if d.roots, d.err = d.parseJSON(); d.err != nil {
		if roots, err := d.parseYAML(); err == nil {
			d.roots, d.err = roots, nil
		}
	}
}

func (d *document) parseYAML() ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(d.text)); ; {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, d.syntaxError(err)
		}
		roots = append(roots, node.Content...)
	}
}

var (
	yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// parserError is the errors whose line the YAML library counts from 0.
	parserError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	action      = regexp.MustCompile(`(?m)^[ \t]*(- +)?([\w./-]+: +)?\{[{%]`)

	// commonMistakes explain what the library words obscurely, or without a line.
	commonMistakes = []struct {
		sign *regexp.Regexp
		says string
	}{
		{regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]`), "it has a control character; is this a text file?"},
		{regexp.MustCompile("(?m)^```"), "it has a Markdown code fence; remove it"},
		{regexp.MustCompile(`(?m)^(//|/\*)`), "only # begins a comment"},
		{regexp.MustCompile(`(?m)^[ -]*([\w./-]+:)?\x{a0}`), noBreakSpace},
	}
)

const (
	unrendered   = "this is a template that was not rendered; render it first, as in: helm template CHART | tenterhook diagnose -f -"
	noBreakSpace = "it has a no-break space, as text from a web page does; use a plain one"
	tooDeep      = "nested deeper than the limit of %d levels"
)

// syntaxError rewords an error of the YAML library. Its parser's problems are
// fixed phrases but for one, which quotes an alias.
func (d *document) syntaxError(err error) error {
	line, problem := 1, "it cannot be parsed"
	lineAt := func(offset int) int { return 1 + bytes.Count(d.text[:max(offset, 0)], []byte("\n")) }
	if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
		problem = match[2]
		if number, err := strconv.Atoi(match[1]); err == nil {
			line = number
			if parserError.MatchString(problem) {
				line++
			}
		}
	}
	if alias, ok := strings.CutPrefix(problem, "unknown anchor '"); ok {
		line = lineAt(bytes.Index(d.text, []byte("*"+strings.TrimSuffix(alias, "' referenced"))))
		problem = "an alias has no anchor in its document; quote a value that begins with *"
	}
	if strings.HasPrefix(problem, "exceeded max depth") {
		return d.fault(line, tooDeep, maxDepth)
	}
	for _, mistake := range commonMistakes {
		if at := mistake.sign.FindIndex(d.text); at != nil {
			return d.fault(lineAt(at[0]), "not valid YAML: %s", mistake.says)
		}
	}
	if at := action.FindIndex(d.text); at != nil && !inBlockScalar(d.text[:at[1]]) {
		return d.fault(lineAt(at[0]), unrendered)
	}
	if problem == "found character that cannot start any token" && bytes.Contains(d.text, []byte("\n\t")) {
		problem = "it is indented with a tab"
	}
	return d.fault(line, "not valid YAML: %s", problem)
}

// inBlockScalar reports whether text that ends in an opening brace is complete
// YAML, as it is where the brace is only text: in a dashboard or an alert rule.
func inBlockScalar(text []byte) bool { return yaml.Unmarshal(text, &yaml.Node{}) == nil }
