package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestActionScript gives the script of action.yml a file whose name a shell would
// expand. The runner must not take the output for commands.
func TestActionScript(t *testing.T) {
	script, err := filepath.Abs("../../hack/action.sh")
	check(t, err)
	dir, name := t.TempDir(), `my $(echo) "release".yaml`
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(`{apiVersion: v1, kind: Namespace, metadata: {name: a}}`), 0o644))
	for _, c := range []struct {
		inputs []string
		status int
		want   string
	}{
		{[]string{"INPUT_COMMAND=diagnose", "INPUT_FILES=\n  " + name + " \r\n", "INPUT_ARGS=--output=json\n"}, 0, `"findings": []`},
		{[]string{"INPUT_COMMAND=drill", "INPUT_FILES=" + name, "INPUT_OBJECTS=absent.yaml", "INPUT_OUTPUT_FILE=out/result"}, 2, "cannot read absent.yaml"},
		{[]string{"INPUT_COMMAND=diagnose", "INPUT_FILES= "}, 2, "::error::diagnose needs the input files"},
		{[]string{"INPUT_COMMAND=version"}, 2, "::error::the input command must be"},
	} {
		cmd := exec.Command(script)
		cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "KUBECONFIG="+os.DevNull), c.inputs...)
		out, _ := cmd.Output()
		text := string(out)
		if cmd.ProcessState.ExitCode() != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%q: status %d, want %d and %q in:\n%s", c.inputs, cmd.ProcessState.ExitCode(), c.status, c.want, text)
		}
		first, _, _ := strings.Cut(text, "\n")
		if token, ok := strings.CutPrefix(first, "::stop-commands::"); !strings.HasPrefix(c.want, "::") && (!ok || !strings.HasSuffix(text, "::"+token+"::\n")) {
			t.Errorf("%q: commands are not stopped around the output:\n%s", c.inputs, text)
		}
	}
}
