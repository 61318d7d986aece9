package diagnose_test

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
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
