package vendoring_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestAScratchModuleVendorsIt follows the guide, with the checkout's last commit
// standing in for the published module.
func TestAScratchModuleVendorsIt(t *testing.T) {
	if os.Getenv("TENTERHOOK_VENDOR") == "" {
		t.Skip("it compiles every dependency again; set TENTERHOOK_VENDOR=1")
	}
	env := os.Environ()
	run := func(dir string, command ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		var stderr strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
		}
		return strings.TrimSpace(string(out))
	}
	checkout, scratch := run(".", "git", "rev-parse", "--show-toplevel"), t.TempDir()
	env = append(env,
		"GOPRIVATE="+module, "GOWORK=off", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+checkout+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		// An unpublished commit stays out of the user's module cache, which still
		// saves the downloads.
		"GOPROXY=file://"+run(".", "go", "env", "GOMODCACHE")+"/cache/download,"+run(".", "go", "env", "GOPROXY"),
		"GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw",
	)

	guide, err := os.ReadFile(filepath.Join(checkout, "docs", "vendoring.md"))
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```go\n(package .*?)```").FindSubmatch(guide)
	if example == nil {
		t.Fatal("the guide has no whole test file")
	}
	if err := os.WriteFile(filepath.Join(scratch, "webhooks_test.go"), example[1], 0o600); err != nil {
		t.Fatal(err)
	}
	run(scratch, "go", "mod", "init", "example.com/scratch")
	run(scratch, "go", "mod", "edit", "-require="+module+"@"+run(checkout, "git", "rev-parse", "HEAD"))
	run(scratch, "go", "mod", "tidy")
	run(scratch, "go", "mod", "vendor")
	env = append(env, "GOPROXY=off")
	if out := run(scratch, "go", "test", "-mod=vendor", "-v"); !strings.Contains(out, "--- PASS: TestWebhooks/node-ip-cert") {
		t.Errorf("the scenario did not pass:\n%s", out)
	}
}
