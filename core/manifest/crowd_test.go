package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/manifest"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
)

// crowds has a release for each search that a fault sets off.
func crowds(tb testing.TB) []release {
	ca := issue(tb, pki.Authority("shop"), nil)
	stray := issue(tb, pki.Server("gate.yard.svc"), ca)
	return []release{
		{"no-provider", bare, "cert-secret-missing"},
		{"wide-rights", bare + emptySecret + allow("till", anyRule), "cert-secret-invalid?"},
		{"stray-job", edit(minted, "name=gate-tls", "name=gate-cert"), "cert-secret-missing"},
		{"no-injection", bare + issued, "cabundle-missing"},
		{"other-name", trusting(ca) + secretOf(stray, stray), "cert-name-mismatch"},
		{"renamed-service", edit(managed, "{name: gate, ann", "{name: our-gate, ann"), "wrong-service-ref"},
		{"no-service", deployment + crd + allow("till", basketsRule), "orphaned-registration"},
		{"drifted-selector", edit(managed, "selector: {app: till}", "selector: {app: til}"), "selector-matches-nothing"},
		{"no-replica", edit(managed, "replicas: 1", "replicas: 0"), "backend-down"},
	}
}

// crowd repeats a release in one namespace, under other names.
func crowd(text string, copies int) string {
	var all strings.Builder
	for i := range copies {
		var pairs []string
		for _, name := range []string{"till", "gate", "mint", "shop-rules", "baskets.shop"} {
			pairs = append(pairs, name, fmt.Sprint(name, i))
		}
		pairs = append(pairs, "name: serving", fmt.Sprint("name: serving", i), "shop/serving", fmt.Sprint("shop/serving", i))
		all.WriteString(strings.NewReplacer(pairs...).Replace(text))
	}
	return all.String()
}

func TestACrowdChangesNoVerdict(t *testing.T) {
	const copies = 100
	for _, release := range crowds(t) {
		result, err := diagnoseText(t.Context(), crowd(release.text, copies), manifest.Options{Namespace: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		if got := verdict(result) + " "; got != strings.Repeat(release.want+" ", copies) {
			t.Errorf("%s: got %s, want each to be %s", release.name, got, release.want)
		}
	}
}

// BenchmarkBrokenBackends leaves out the parsing, which would hide the rest. The
// time for each backend should be about the same at both sizes.
func BenchmarkBrokenBackends(b *testing.B) {
	for _, release := range crowds(b) {
		for _, copies := range []int{500, 5000} {
			b.Run(fmt.Sprint(release.name, "/", copies), func(b *testing.B) {
				snap, err := parse(b.Context(), crowd(release.text, copies), manifest.Options{Namespace: "shop"})
				if err != nil {
					b.Fatal(err)
				}
				for b.Loop() {
					if got := len(diagnose.Run(snap, plan.Answers{}).Findings); got != copies {
						b.Fatalf("got %d findings", got)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*copies), "µs/backend")
			})
		}
	}
}
