package explain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

const (
	posting    = `failed calling webhook "check.shop.example": failed to call webhook: Post "https://gate.shop.svc:443/validate?timeout=10s": `
	converting = `conversion webhook for shop.example/v1, Kind=Cart failed: Post "https://gate.shop.svc:443/convert?timeout=30s": `
	denial     = `admission webhook "rules.corp.example" denied the request: no`
	noPods     = posting + `no endpoints available for service "gate"`
	notFound   = posting + `service "gate" not found`
	unmounted  = `MountVolume.SetUp failed for volume "keys" : secret `
)

func validFor(names string) string {
	return posting + "x509: certificate is valid for " + names + ", not gate.shop.svc"
}

func read(t *testing.T, entries ...string) *Explanation {
	t.Helper()
	e, err := Read(strings.NewReader(strings.Join(entries, "\n\n")))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestCluesDecideTheFirstCause(t *testing.T) {
	for _, c := range []struct {
		want diagnose.ID
		text []string
	}{
		{diagnose.CertNameMismatch, []string{validFor("www.example.org")}},
		{diagnose.KubeletPortClash, []string{validFor("dev-worker2")}},
		{diagnose.SwappedImage, []string{validFor("till.shop.svc")}},
		{diagnose.SelectorMatchesForeignPods, []string{validFor("till.shop.svc"), "It is intermittent."}},
		{diagnose.CertNameMismatch, []string{validFor("gate.default.svc")}},
		{diagnose.TargetPortMismatch, []string{validFor("localhost")}},
		{diagnose.CertExpired, []string{posting + "x509: certificate has expired or is not yet valid"}},
		{diagnose.CertNotYetValid, []string{posting + "x509: certificate has expired or is not yet valid: current time 2025-01-01T00:00:00Z is before 2026-01-01T00:00:00Z"}},
		{diagnose.BackendDown, []string{noPods}},
		{diagnose.SelfDeadlock, []string{"FailedCreate replicaset/gate-5d Error creating: " + noPods}},
		{diagnose.CertSecretMissing, []string{noPods, unmounted + `"gate-tls" not found`}},
		{diagnose.BackendDown, []string{noPods, unmounted + `"db-password" not found`}},
		{diagnose.CertSecretInvalid, []string{noPods, "tls: failed to find any PEM data in certificate input"}},
		{diagnose.OrphanedRegistration, []string{notFound}},
		{diagnose.WrongServiceRef, []string{converting + `service "gate" not found`}},
		{diagnose.OrphanedRegistration, []string{converting + `service "gate" not found`, "$ helm uninstall shop"}},
		{diagnose.UnreachableFromAPIServer, []string{posting + "context deadline exceeded"}},
		{diagnose.NetworkPolicy, []string{posting + "context deadline exceeded", "kind: NetworkPolicy"}},
		{diagnose.UnreachableFromAPIServer, []string{posting + "Address is not allowed", "kind: NetworkPolicy"}},
	} {
		if got := read(t, c.text...).Matches; len(got) == 0 || got[0].Causes[0] != c.want {
			t.Errorf("%q: want %s first, got %+v", c.text, c.want, got)
		}
	}
}

func TestDatesRuleOutTheOppositeCause(t *testing.T) {
	got := read(t, posting+"x509: certificate has expired or is not yet valid: current time 2026-01-01T00:00:00Z is after 2025-01-01T00:00:00Z").Matches[0].Causes
	if slices.Contains(got, diagnose.CertNotYetValid) || !slices.Contains(got, diagnose.CAExpired) {
		t.Errorf("got %v", got)
	}
}

func TestAnotherBackendsErrorChangesNothing(t *testing.T) {
	alone := read(t, noPods).Matches[0].Causes
	beside := read(t, noPods, strings.ReplaceAll(notFound, "gate", "till")).Matches[0].Causes
	if !slices.Equal(alone, beside) {
		t.Errorf("alone %v, beside %v", alone, beside)
	}
}

func TestOrderOfMatches(t *testing.T) {
	var got []symptom.ID
	for _, m := range read(t, denial, denial, denial, "remote error: tls: bad certificate", notFound, noPods, noPods).Matches {
		got = append(got, m.Symptom)
	}
	if want := []symptom.ID{symptom.NoEndpoints, symptom.ServiceNotFound, symptom.PeerRejectedCert, symptom.Denied}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADenialIsNoFailure(t *testing.T) {
	if e := read(t, denial); e.Failed() || len(e.Matches) != 1 || len(e.Matches[0].Causes) != 0 {
		t.Errorf("got %+v", e)
	}
	if e := read(t, denial+": "+noPods); !e.Failed() || len(e.Matches) != 1 {
		t.Errorf("nested: got %+v", e)
	}
}

func TestAtMostEightCauses(t *testing.T) {
	var causes []diagnose.Cause
	for weight := 1; weight <= 9; weight++ {
		causes = append(causes, diagnose.Cause{ID: diagnose.ID(rune('0' + weight)), Symptoms: map[symptom.ID]int{symptom.Timeout: weight}})
	}
	got := rank(&symptom.Summary{Groups: []symptom.Group{{Match: symptom.Match{Symptom: symptom.Timeout}}}}, causes)[0].Causes
	if want := []diagnose.ID{"9", "8", "7", "6", "5", "4", "3", "2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDeclarationsAndWordingAgree(t *testing.T) {
	explained, used := map[symptom.ID]bool{symptom.Denied: true}, map[symptom.Clue]bool{}
	for _, cause := range diagnose.Causes() {
		for id := range cause.Symptoms {
			if explained[id] = true; meanings[id] == "" || cause.Tell == "" {
				t.Errorf("%s: symptom %s has no meaning, or the cause no check", cause.ID, id)
			}
		}
		for _, clue := range cause.Clues {
			if used[clue] = true; clues[clue].strength == 0 {
				t.Errorf("%s: clue %s has no strength", cause.ID, clue)
			}
		}
	}
	for id := range meanings {
		if !explained[id] {
			t.Errorf("no cause declares symptom %s", id)
		}
	}
	for clue := range clues {
		if !used[clue] {
			t.Errorf("no cause declares clue %s", clue)
		}
	}
}

// The reports are other people's writing, so they are read from the directory
// $TENTERHOOK_REPORTS.
func TestPublicReports(t *testing.T) {
	dir := os.Getenv("TENTERHOOK_REPORTS")
	if dir == "" {
		t.Skip("TENTERHOOK_REPORTS is not set")
	}
	for prefix, want := range map[string][]diagnose.ID{
		"000": {diagnose.SwappedImage},
		"001": {diagnose.CertSecretInvalid, diagnose.CABundleStale},
		"002": {diagnose.KubeletPortClash},
		"003": {diagnose.CertSecretMissing},
		"004": {diagnose.PlainHTTP, diagnose.WrongServiceRef},
	} {
		files, _ := filepath.Glob(filepath.Join(dir, prefix+"_*"))
		if len(files) != 1 {
			t.Fatalf("report %s: found %v", prefix, files)
		}
		text, err := os.ReadFile(files[0])
		if err != nil {
			t.Fatal(err)
		}
		var got []diagnose.ID
		for _, m := range read(t, string(text)).Matches {
			got = append(got, m.Causes[0])
		}
		if !slices.Equal(got, want) {
			t.Errorf("report %s: first causes %v, want %v", prefix, got, want)
		}
	}
}
