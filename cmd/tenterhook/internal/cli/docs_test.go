package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	// commandLine finds tenterhook's arguments in a code span, or on a line of a block.
	commandLine = regexp.MustCompile("(?m)(?:`|^ *(?:\\$ )?|\\| |bin/|\\./cmd/)tenterhook ((?:[a-z-]+)(?: [^`|\n>]*)?)(?:`|\\||>|$)")
	placeholder = regexp.MustCompile(`[A-Z]{3}|\.`)
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9 -]`)
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	names, err := filepath.Glob("../../../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, name := range append(names, "../../../../README.md") {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

func quietRoot() *cobra.Command {
	return newRoot(&app{Streams: Streams{Out: io.Discard, ErrOut: io.Discard}, progress: newProgress(io.Discard)})
}

// The commands in blocks are run by TestDocs. This also checks those in prose and
// in the help, as far as it can: the command, its flags, and its scenarios.
func TestDocumentedCommandsAreValid(t *testing.T) {
	texts := pages(t)
	for _, cmd := range append(quietRoot().Commands(), quietRoot()) {
		texts["the help of "+cmd.Name()] = cmd.Example
	}
	checked := 0
	for page, text := range texts {
		// Lines are continued, and a paragraph may begin with the name.
		text = strings.NewReplacer("\\\n", " ", "\n\ntenterhook ", "\n\n").Replace(text)
		for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
			checked++
			if err := validate(match[1]); err != nil {
				t.Errorf("%s: tenterhook %s: %v", page, match[1], err)
			}
		}
	}
	if checked < len(texts) {
		t.Errorf("found only %d commands in %d pages", checked, len(texts))
	}
}

func validate(line string) error {
	words, err := shlex.Split(line)
	if err != nil {
		return err
	}
	root := quietRoot()
	root.InitDefaultCompletionCmd()
	cmd, args, err := root.Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(args); err != nil {
		return err
	}
	for _, name := range cmd.Flags().Args() {
		known := slices.ContainsFunc(scenarios.All(), func(s scenarios.Scenario) bool { return s.Name == name })
		if (cmd.Name() == "run" || cmd.Name() == "up") && !known && !placeholder.MatchString(name) {
			return fmt.Errorf("no scenario is named %s", name)
		}
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestDocumentedLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			there, _ := os.ReadFile(target) // A folder has no headings.
			if match[2] != "" && !slices.ContainsFunc(heading.FindAllSubmatch(there, -1), func(h [][]byte) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(h[1])), ""), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s has no heading %s", page, target, match[2])
			}
		}
	}
}
