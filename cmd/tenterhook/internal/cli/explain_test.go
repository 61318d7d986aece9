package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/explain"
)

const nodeAnswers = `failed calling webhook "check.shop.example": Post "https://gate.shop.svc:443/?timeout=10s": x509: certificate is valid for dev-worker, not gate.shop.svc`

func runExplain(t *testing.T, stdin string, args ...string) (status int, out, errOut string) {
	t.Helper()
	var stdout, stderr strings.Builder
	status = Run(t.Context(), Streams{In: strings.NewReader(stdin), Out: &stdout, ErrOut: &stderr}, append([]string{"explain"}, args...))
	return status, stdout.String(), stderr.String()
}

func TestExplainTakesTextEveryWay(t *testing.T) {
	file := filepath.Join(t.TempDir(), "my errors")
	if err := os.WriteFile(file, []byte(nodeAnswers), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		stdin string
		args  []string
	}{
		"argument":        {"", []string{nodeAnswers}},
		"unquoted":        {"", strings.Fields(strings.ReplaceAll(nodeAnswers, `"`, ""))},
		"a dash in front": {"", []string{"--", "- " + nodeAnswers}},
		"file":            {"", []string{file}},
		"dash":            {nodeAnswers, []string{"-"}},
		"pipe":            {nodeAnswers, nil},
	} {
		status, out, errOut := runExplain(t, c.stdin, append([]string{"-o", "json"}, c.args...)...)
		var got explain.Explanation
		if err := json.Unmarshal([]byte(out), &got); err != nil || status != 1 || len(got.Matches) != 1 {
			t.Fatalf("%s: status %d, %v\n%s%s", name, status, err, out, errOut)
		}
		m := got.Matches[0]
		if m.Hook != "check.shop.example" || m.Backend() != "shop/gate" || m.Causes[0] != diagnose.KubeletPortClash ||
			!slices.Contains(m.Candidates[0].Scenarios, "node-ip-cert") {
			t.Errorf("%s: got %s", name, out)
		}
	}
}

func TestExplainSays(t *testing.T) {
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{nodeAnswers}, 1, "1. kubelet-port-clash"},
		{[]string{nodeAnswers}, 1, "node-ip-cert"},
		{[]string{`admission webhook "a.b.c" denied the request: no`}, 0, "is denying this request"},
		{[]string{"-o", "json", `admission webhook "a.b.c" denied the request: no`}, 0, `"causes": []`},
		{[]string{"all is well"}, 0, "no webhook error recognised"},
		{[]string{"-o", "json", "all is well"}, 0, `"matches": []`},
		{nil, 2, "2>&1"},
		{[]string{"absent.log"}, 2, "absent.log"},
		{[]string{t.TempDir()}, 2, "directory"},
		{[]string{"a.log", "b.log"}, 2, "one file"},
	} {
		if status, out, errOut := runExplain(t, "", c.args...); status != c.status || !strings.Contains(out+errOut, c.want) {
			t.Errorf("%q: status %d, want %d and %q in:\n%s%s", c.args, status, c.status, c.want, out, errOut)
		}
	}
}

func TestExplainPassesNoControlCodeOn(t *testing.T) {
	_, out, _ := runExplain(t, "admission webhook \"a.b.c\" denied the request: \x1b]0;title\a \\u001b[2J \u009b2J \u202e end")
	if strings.ContainsAny(out, "\x1b\a\u009b\u202e") || !strings.Contains(out, "end") {
		t.Errorf("got %q", out)
	}
}
