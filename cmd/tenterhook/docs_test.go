package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

var walkThrough = regexp.MustCompile("(?s)<!-- run by the tests -->\n```sh\n(.*?)```")

// TestWalkThroughs runs the marked blocks of each page, as a reader would.
func TestWalkThroughs(t *testing.T) {
	if backend != "local" {
		t.Skip("the walk-throughs use the local back end")
	}
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	blocks := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, block := range walkThrough.FindAllSubmatch(text, -1) {
			blocks++
			t.Run(filepath.Base(page), func(t *testing.T) {
				shell := exec.CommandContext(t.Context(), "sh", "-exc", string(block[1]))
				shell.Dir = t.TempDir()
				_, shell.Env = newHome(t, shell.Dir)
				defer removeAll(t, shell.Env)
				if out, err := shell.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s", err, out)
				}
			})
		}
	}
	if blocks == 0 {
		t.Error("no block is marked")
	}
}
