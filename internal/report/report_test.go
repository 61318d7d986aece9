package report_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`naïve "名前" \n`:      `naïve "名前" \n`,
		"\x1b]0;title\a":     `\x1b]0;title\a`,
		"a\r\nb\tc\x7f":      `a\r\nb\tc\x7f`,
		"\u009b2J \x9b2J":    `\u009b2J \x9b2J`,
		"\u202egpj\u2066":    `\u202egpj\u2066`,
		"a\u200bb\u2028\xff": `a\u200bb\u2028\xff`,
	} {
		if got := report.Safe(text); got != want {
			t.Errorf("Safe(%q) = %s, want %s", text, got, want)
		}
	}
}

// everywhere has text in each place of an outcome that can quote the cluster.
func everywhere(text string) *repair.Outcome {
	object := plan.Object{Kind: text, Namespace: text, Name: text}
	finding := diagnose.Finding{
		Cause: diagnose.WrongPath, Severity: diagnose.Error, Backend: text, Summary: text, Evidence: []string{text}, Impact: text,
		Hooks: []snapshot.HookRef{{Kind: snapshot.Validating, Object: text, Name: "x" + text}},
		Plan: plan.Plan{
			Summary: text, Next: text, Lasting: text, Save: []string{text}, Effects: []string{text}, Issue: &plan.Issue{Hosts: []string{text}},
			Needs: []plan.Need{{Flag: "set", Value: text}},
			Changes: []plan.Change{{Action: plan.Patch, Object: object, Edits: []plan.Edit{
				{Path: plan.Field(text).Named(text), From: text, To: map[string]any{text: text}, Issued: plan.Certificate},
			}}},
		},
	}
	outcome := &repair.Outcome{Attempts: []repair.Attempt{
		{Finding: finding, Status: repair.Planned, Notes: []string{text}},
		{Finding: finding, Status: repair.Failed, Detail: text},
	}}
	finding.Cause = diagnose.Unexplained
	outcome.Findings = []diagnose.Finding{finding}
	outcome.Unchecked = []snapshot.Unchecked{{What: text, Reason: text, Permission: text}}
	return outcome
}

func FuzzClusterTextStaysText(f *testing.F) {
	for _, seed := range []string{"", "plain", "\x1b[2J\x1b]52;c;aGk=\a", "\u009b31m\x9b", "a\u202eb\U000e0041", "x\n✓ no fault\r"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var document bytes.Buffer
		if err := report.OutcomeJSON(&document, everywhere(text)); err != nil {
			t.Fatal(err)
		}
		page := report.Text{Connection: []string{text}}.Outcome(everywhere(text))
		for _, out := range []string{page, document.String()} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Fatalf("not plain text: %q", out)
			}
		}
		if lines := strings.Count(report.Text{}.Outcome(everywhere("x")), "\n"); strings.Count(page, "\n") > lines {
			t.Fatalf("the text made lines of its own: %q", page)
		}
		var back repair.Outcome
		if err := json.Unmarshal(document.Bytes(), &back); err != nil || utf8.ValidString(text) && back.Findings[0].Summary != text {
			t.Fatalf("the JSON does not read back: %v", err)
		}
	})
}

func TestProposalSaysWhatIsInterruptedAndWhatIsTemporary(t *testing.T) {
	got := report.Text{}.Proposal(diagnose.Finding{Plan: plan.Plan{Effects: []string{"pod web-0 restarts"}, Changes: []plan.Change{
		{Action: plan.Patch, Object: plan.Object{Kind: "Deployment", Name: "a"}, Temporary: true},
		{Action: plan.Patch, Object: plan.Object{Kind: "Deployment", Name: "b"}},
		{Action: plan.Patch, Object: plan.Object{Kind: "MutatingWebhookConfiguration", Name: "c"}},
		{Action: plan.Evict, Object: plan.Object{Kind: "Pod", Name: "web-0"}},
	}}})
	for _, want := range []string{"Effect    pod web-0 restarts\n", "patch Deployment a   temporary",
		"patch Deployment b\n    then 1 write to metadata.managedFields",
		"Configuration c\n    then 2 writes to metadata.managedFields", "evict Pod web-0   within its disruption budget"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestClosingLineOwnsUpToARepairThatDidNotEndWell(t *testing.T) {
	for status, want := range map[repair.Status]string{
		repair.Repaired:   "✓ no fault in 0 hooks on 0 backends\n",
		repair.Unverified: "? no fault found in 0 hooks on 0 backends, but 1 repair ended as unverified\n",
		repair.RolledBack: "? no fault found in 0 hooks on 0 backends, but 1 repair ended as rolled back\n",
	} {
		if got := (report.Text{}).Outcome(&repair.Outcome{Attempts: []repair.Attempt{{Status: status}}}); !strings.HasSuffix(got, want) {
			t.Errorf("after %s, got:\n%s", status, got)
		}
	}
}

func TestFinding(t *testing.T) {
	got := report.Text{Width: 64, Connection: []string{"--context=prod eu"}}.Finding(diagnose.Finding{
		Cause: diagnose.SwappedImage, Severity: diagnose.Error, Backend: "serving/webhook", Impact: "blocks creating 10 kinds",
		Summary:  "Deployment webhook runs the image of its sibling, so it serves the sibling's certificate.",
		Evidence: []string{"both Deployments run registry.example.com/net-istio/cmd/webhook", "there is no earlier revision"},
		Hooks: []snapshot.HookRef{
			{Kind: snapshot.Validating, Object: "serving", Name: "a.example.com"},
			{Kind: snapshot.Validating, Object: "serving", Name: "b.example.com"},
			{Kind: snapshot.Conversion, Object: "routes.example.com", Name: "routes.example.com"},
		},
		Plan: plan.Plan{Summary: "set the right image", Needs: []plan.Need{{Flag: "set", Value: "image=REF"}}, Lasting: "spec.registry.override"},
	})
	want := `✗ swapped-image   serving/webhook   blocks creating 10 kinds

  Deployment webhook runs the image of its sibling, so it serves
  the sibling's certificate.

  Evidence  both Deployments run
              registry.example.com/net-istio/cmd/webhook
            there is no earlier revision
  Hooks     ValidatingWebhookConfiguration serving (2 webhooks)
            CustomResourceDefinition routes.example.com
  Repair    set the right image
  Run       tenterhook fix '--context=prod eu' --hook serving --hook routes.example.com --set image=REF
  Lasting   spec.registry.override
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestShellReadsACommandAsItWasMeant(t *testing.T) {
	args := []string{"it's", `"$HOME"`, "$(echo no)", "`echo no`", "a; echo no", "*", "~", `\`, "!x", "{a,b}"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `tenterhook() { printf '%s\n' "$@"; }; `+report.Text{}.Command("fix", args...)).Output()
	if got := strings.Split(strings.TrimSpace(string(out)), "\n"); err != nil || !slices.Equal(got[1:], args) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDiffSummarisesCertificatesAndHidesSecrets(t *testing.T) {
	template := pki.Authority("old CA")
	template.NotAfter = time.Date(2030, 5, 6, 0, 0, 0, 0, time.UTC)
	ca, err := pki.Issue(template, nil)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	got := report.Text{}.Diff(plan.Plan{Issue: &plan.Issue{Hosts: []string{"web.tools.svc"}}, Changes: []plan.Change{
		{Action: plan.Patch, Object: plan.Object{Kind: "Secret", Namespace: "tools", Name: "tls"}, Edits: []plan.Edit{
			{Path: plan.Field("data", "tls.crt"), Unread: true, Issued: plan.Certificate},
			{Path: plan.Field("data", "tls.key"), From: encode(ca.KeyPEM), To: ""},
			{Path: plan.Field("data"), To: map[string]any{"token": "c2VjcmV0"}},
		}},
		{Action: plan.Patch, Object: plan.Object{Kind: "APIService", Name: "v1.example.com"}, Edits: []plan.Edit{
			{Path: plan.Field("spec", "caBundle"), From: "Cg==", To: encode(ca.CertPEM), Issued: plan.CA},
			{Path: plan.Field("caBundle"), From: encode(ca.CertPEM), To: encode(ca.CertPEM), Issued: plan.CA},
			{Path: plan.Field("spec", "service", "port"), From: 443, To: 8443},
		}},
	}})
	want := `  patch Secret tools/tls
    data.tls.crt
      - (any present value)
      + a new certificate for web.tools.svc
    data.tls.key
      - (not shown)
      + (empty)
    data
      + (not shown)
    then 1 write to metadata.managedFields, to hand these fields back
  patch APIService v1.example.com
    spec.caBundle
      - (1 byte, no certificate)
      + certificate CN=old CA, valid until 2030-05-06, SHA-256 DIGEST
      + a new CA certificate
    caBundle
        certificate CN=old CA, valid until 2030-05-06, SHA-256 DIGEST
      + a new CA certificate
    spec.service.port
      - 443
      + 8443
    then 1 write to metadata.managedFields, to hand these fields back
`
	digest := sha256.Sum256(ca.Cert.Raw)
	want = strings.ReplaceAll(want, "DIGEST", hex.EncodeToString(digest[:4]))
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestVerdictNeverCallsTheUncheckedHealthy(t *testing.T) {
	result := &diagnose.Result{Hooks: 2, Backends: 1, Unchecked: []snapshot.Unchecked{{What: "Secret tools/tls", Reason: "forbidden", Permission: "get secrets in tools"}}}
	want := "? not checked: Secret tools/tls: forbidden\n  Needs     get secrets in tools\n\n" +
		"? no fault found in 2 hooks on 1 backend, but not every check could be made\n"
	if got := (report.Text{}).Result(result); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestJSONHasAVersionAndNoNull(t *testing.T) {
	var out bytes.Buffer
	for _, write := range []func() error{
		func() error { return report.ResultJSON(&out, &diagnose.Result{}) },
		func() error { return report.ResultJSON(&out, &diagnose.Result{Findings: []diagnose.Finding{{}}}) },
		func() error { return report.OutcomeJSON(&out, &repair.Outcome{}) },
		func() error { return report.OutcomeJSON(&out, &repair.Outcome{Attempts: []repair.Attempt{{}}}) },
		func() error { return report.ReversalJSON(&out, &repair.Reversal{}) },
	} {
		out.Reset()
		var document struct{ FormatVersion int }
		if err := write(); err != nil || json.Unmarshal(out.Bytes(), &document) != nil || document.FormatVersion != 1 || strings.Contains(out.String(), "null") {
			t.Errorf("%v\n%s", err, &out)
		}
	}
}

func TestALongHeadlineBreaksBeforeItsImpact(t *testing.T) {
	got := report.Text{Width: 40}.Finding(diagnose.Finding{Cause: diagnose.SwappedImage, Backend: "serving/webhook", Impact: "blocks creating 10 kinds"})
	if want := "✗ swapped-image   serving/webhook\n  blocks creating 10 kinds\n\n"; !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s\nwant it to start with\n%s", got, want)
	}
}

func TestOutcomeGivesTheStepThatAFailedRepairLeaves(t *testing.T) {
	tried := diagnose.Finding{Cause: diagnose.CertExpired, Severity: diagnose.Error, Backend: "shop/gate", Plan: plan.Plan{Summary: "empty it"}}
	left := tried
	left.Plan = plan.Plan{Next: "issue it by hand"}
	outcome := &repair.Outcome{Attempts: []repair.Attempt{{Finding: tried, Status: repair.RolledBack}}, Result: diagnose.Result{Findings: []diagnose.Finding{left}}}
	if got := (report.Text{}).Outcome(outcome); !strings.Contains(got, "issue it by hand") {
		t.Errorf("the outcome is\n%s", got)
	}
}
