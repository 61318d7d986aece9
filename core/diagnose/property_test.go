package diagnose_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

func TestMain(m *testing.M) {
	// A fixed seed keeps CI repeatable; -rapid.seed=0 draws a new one.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestOrderAndUnrelatedObjectsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, now := newInstall("gate"), time.Now()
		rapid.SampledFrom(ruleCases).Draw(t, "case").spoil(in)
		want := toJSON(t, diagnose.Run(snapshotOf(now, asGiven, in), plan.Answers{}).Findings)

		// The strangers are whole healthy webhooks, or what is left of them.
		installs := []*install{in}
		var litter []metav1.Object
		for i, name := range rapid.SliceOfN(rapid.StringMatching(`[a-z]{1,6}`), 0, 5).Draw(t, "strangers") {
			stranger := newInstall(fmt.Sprint(name, i))
			if rapid.Bool().Draw(t, "registered") {
				installs = append(installs, stranger)
				continue
			}
			for _, object := range stranger.objects()[1:] {
				if rapid.Bool().Draw(t, "kept") {
					litter = append(litter, object)
				}
			}
		}
		shuffle := func(objects []metav1.Object) []metav1.Object {
			return rapid.Permutation(append(objects, litter...)).Draw(t, "order")
		}
		if got := toJSON(t, diagnose.Run(snapshotOf(now, shuffle, installs...), plan.Answers{}).Findings); got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}

func allCases() []ruleCase {
	return slices.Concat(ruleCases, answerCases, guardCases, harmCases, layoutCases, sharedServiceCases)
}

func verdicts(snap *snapshot.Snapshot) []string {
	return slices.Sorted(slices.Values(lists.Map(diagnose.Run(snap, plan.Answers{}).Findings, func(f diagnose.Finding) string {
		return fmt.Sprint(f.Cause, " ", f.Severity)
	})))
}

func TestNamesChangeNoCauseOrSeverity(t *testing.T) {
	for _, c := range allCases() {
		t.Run(c.name, func(t *testing.T) {
			in := newInstall("gate")
			c.spoil(in)
			snap := snapshotOf(time.Now(), asGiven, in)
			want, variants := verdicts(snap), renamings(snap)
			// A case has two or three objects of a kind, so a few draws try each order.
			for seed := range 16 {
				if got := verdicts(variants.Example(seed)); !slices.Equal(got, want) {
					t.Fatalf("seed %d: got %q, want %q", seed, got, want)
				}
			}
		})
	}
}

func renamings(snap *snapshot.Snapshot) *rapid.Generator[*snapshot.Snapshot] {
	return rapid.Custom(func(t *rapid.T) *snapshot.Snapshot {
		var renamed snapshot.Snapshot
		if err := json.Unmarshal([]byte(rename(t, snap, toJSON(t, snap))), &renamed); err != nil {
			t.Fatal(err)
		}
		renamed.Hooks = rapid.Permutation(renamed.Hooks).Draw(t, "hooks")
		for _, n := range renamed.Namespaces {
			sortByKey(n.Workloads)
			sortByKey(n.Pods)
			sortByKey(n.Secrets)
			sortByKey(n.Certificates)
			sortByKey(n.Policies)
			sortByKey(n.Budgets)
		}
		return &renamed
	})
}

func sortByKey[T lists.Named](objects []T) {
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.Key(), b.Key()) })
}

// word matches a name, or else a whole key or certificate of a Snapshot's JSON.
var word = regexp.MustCompile(`"pem":"[^"]*"|"[^"]*":|[a-zA-Z0-9-]+`)

// rename has the objects of a Snapshot sort in another order. Services keep their names,
// which are signed into certificates, and so does whatever is named after one.
func rename(t *rapid.T, snap *snapshot.Snapshot, text string) string {
	names := map[string]string{}
	n := snap.Namespace(shop)
	for _, key := range slices.Concat(keys(n.Workloads), keys(n.Pods), keys(n.Secrets), keys(n.Certificates), keys(n.Policies), keys(n.Budgets)) {
		name := path.Base(key)
		if lists.LookUp(n.Pods, name) != nil || name != shop && !slices.ContainsFunc(n.Services, func(s *snapshot.Service) bool { return strings.HasPrefix(name, s.Name) }) {
			names[name] = rapid.StringMatching(`[bjz]{2}`).Draw(t, key) + name
		}
	}
	return word.ReplaceAllStringFunc(text, func(name string) string { return cmp.Or(names[name], name) })
}

func keys[T lists.Named](objects []T) []string { return lists.Map(objects, T.Key) }
