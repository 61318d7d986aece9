package main

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"
)

// TestDocs types the documented commands, as a reader would, among the files and
// clusters that each page takes for granted. $CHECKOUT is this repository, and
// $REGISTRY an empty image registry.
func TestDocs(t *testing.T) {
	// Two kind clusters at once are more than two cores can bear.
	if backend() == "local" {
		t.Parallel()
	}
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(images.Close)
	checkout, err := filepath.Abs("../..")
	check(t, err)
	runScripts(t, filepath.Join("testdata", "docs", backend()), "CHECKOUT="+checkout, "REGISTRY="+images.Listener.Addr().String())
}

// doc is "doc STATUS LINE [OLD NEW]...": the line of a page must exit with that
// status. OLD is a part that each reader fills in, or that would take minutes.
func doc(ts *testscript.TestScript, _ bool, args []string) {
	line := args[1]
	for swap := range slices.Chunk(args[2:], 2) {
		if !strings.Contains(line, swap[0]) {
			ts.Fatalf("the line has no %q", swap[0])
		}
		line = strings.Replace(line, swap[0], swap[1], 1)
	}
	expectStatus(ts, args[0], "sh", "-c", line)
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// forUsers leaves out make, go test and the scripts in hack, which CI runs itself.
	forUsers = regexp.MustCompile(`(?m)^((?:tenterhook|kubectl|helm) .*?)(?: +#.*)?$`)
	docLine  = regexp.MustCompile(`(?m)\bdoc \d '((?:[^']|'')*)'`)
)

func TestScriptsAndPagesHaveTheSameCommands(t *testing.T) {
	var typed, documented []string
	for _, match := range docLine.FindAllStringSubmatch(readAll(t, "testdata/docs/*/*.txtar"), -1) {
		typed = append(typed, strings.ReplaceAll(match[1], "''", "'"))
	}
	for _, block := range shellBlock.FindAllString(readAll(t, "../../README.md")+readAll(t, "../../docs/*.md"), -1) {
		for _, match := range forUsers.FindAllStringSubmatch(block, -1) {
			documented = append(documented, match[1])
		}
	}
	for _, line := range documented {
		if !slices.Contains(typed, line) {
			t.Errorf("no script in testdata/docs runs: %s", line)
		}
	}
	for _, line := range typed {
		if !slices.Contains(documented, line) {
			t.Errorf("no page has: %s", line)
		}
	}
}

func readAll(t *testing.T, pattern string) string {
	names, err := filepath.Glob(pattern)
	if len(names) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	var all strings.Builder
	for _, name := range names {
		text, err := os.ReadFile(name)
		check(t, err)
		all.Write(text)
	}
	return all.String()
}
