package safety

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/internal/report"
)

// mishap is what can happen to a write.
type mishap func(sender) (*http.Response, error)

func refusal(failure *apierrors.StatusError) mishap {
	return func(sender) (*http.Response, error) { return refuse(failure) }
}

// The last is the only one that lets the write arrive.
var mishaps = []struct {
	name string
	mishap
}{
	{"conflict", refusal(apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has been modified")))},
	{"429", refusal(apierrors.NewTooManyRequests("slow down", 0))},
	{"500", refusal(apierrors.NewInternalError(errors.New("etcdserver: leader changed")))},
	{"timeout", refusal(apierrors.NewTimeoutError("request did not complete", 0))},
	{"lost-reply", loseReply},
}

var _ = Describe("every repair survives:", Label("catalogue", "survival"), early, func() {
	s := selected()
	for _, sc := range s.scenarios(repairable) {
		// Ordered lets the specs share one count of the writes.
		Describe(sc.Name, decorators(sc), Ordered, ContinueOnFailure, func() {
			var count int
			// An undisturbed fix tells how many writes there are to disturb.
			writes := func(ctx context.Context) int {
				if count == 0 {
					count = undisturbed(reproduce(ctx, sc))
				}
				return count
			}
			It("undisturbed, and a second fix writes nothing", func(ctx SpecContext) { writes(ctx) })

			draw, m := s.random.Int(), mishaps[s.random.IntN(len(mishaps))]
			DescribeTable("disturbed by", func(ctx SpecContext, disturb func(b *broken, from int)) {
				from := 1 + draw%writes(ctx)
				disturb(reproduce(ctx, sc), from)
			}, sample(s, 1, []TableEntry{
				Entry("a second fix that races it", func(b *broken, _ int) { raced(b) }),
				Entry("every mishap, once at each write", func(b *broken, _ int) { everyWriteFailsEveryWay(b) }),
				Entry("a lasting "+m.name, func(b *broken, from int) { writesKeepFailing(b, from, m.mishap) }),
			}))

			DescribeTable("killed after a write, and then", func(ctx SpecContext, next func(*broken)) {
				first, last := 1, writes(ctx)
				if !s.all {
					first = 1 + draw%last
					last = first
				}
				for n := first; n <= last; n++ {
					b := reproduce(ctx, sc)
					original := b.state()
					b.killFix(n)
					next(b)
					b.undoTo(b.cluster.RESTConfig(), original)
				}
			}, sample(s, 1, []TableEntry{
				Entry("undone", func(*broken) {}),
				Entry("fixed", func(b *broken) {
					b.fix(b.cluster.RESTConfig())
					b.works()
				}),
			}))
		})
	}
})

func undisturbed(b *broken) (writes int) {
	original := b.state()
	var first, second wire
	b.fix(first.to(b.cluster.RESTConfig()))
	b.works()
	Expect(first.written()).NotTo(BeEmpty())

	Expect(b.fix(second.to(b.cluster.RESTConfig())).Attempts).To(BeEmpty())
	Expect(second.written()).To(BeEmpty(), "a second fix changed something")
	b.undoTo(b.cluster.RESTConfig(), original)
	if b.stage.Scenario.Cause == diagnose.CertExpiring {
		Expect(core.Diagnose(b.ctx, b.cluster.RESTConfig(), b.options.Options)).To(HaveField("Broken()", false), "the undo broke a working hook")
	}
	return len(first.written())
}

func everyWriteFailsEveryWay(b *broken) {
	original := b.state()
	w := &wire{}
	tries := map[string]int{}
	w.around = func(n int, send sender) (*http.Response, error) {
		try := tries[w.writes[n-1]]
		if tries[w.writes[n-1]]++; try < len(mishaps) {
			return mishaps[try].mishap(send)
		}
		return send()
	}
	b.fix(w.to(b.cluster.RESTConfig()))
	b.works()
	b.undoTo(b.cluster.RESTConfig(), original)
}

// writesKeepFailing has write n fail, and all after it, rolling back included.
func writesKeepFailing(b *broken, n int, fail mishap) {
	By(fmt.Sprint("failing every write from write ", n))
	original := b.state()
	w := &wire{around: func(this int, send sender) (*http.Response, error) {
		if this < n {
			return send()
		}
		return fail(send)
	}}
	_, err := core.Fix(b.ctx, w.to(b.cluster.RESTConfig()), b.options)
	if err != nil {
		Expect(err).To(MatchError(ContainSubstring("run fix or undo again")))
	}
	b.fix(b.cluster.RESTConfig())
	b.works()
	b.undoTo(b.cluster.RESTConfig(), original)
}

func (b *broken) killFix(n int) {
	By(fmt.Sprint("killing the fix after write ", n))
	var killed bool
	b.options.StateDir, killed = killAfter(b.ctx, n, b.cluster.RESTConfig(), b.options.StateDir, func(ctx context.Context, config *rest.Config) {
		_, _ = core.Fix(ctx, config, b.options)
	})
	// A conflict with a controller can add a write to the count.
	if !killed {
		GinkgoWriter.Printf("this fix had fewer than %d writes\n", n)
	}
}

// raced runs two fixes as from two machines, so that no lock keeps them apart.
// Both have diagnosed before either writes.
func raced(b *broken) {
	var outcomes [2]*repair.Outcome
	var errs [2]error
	var planned, done sync.WaitGroup
	planned.Add(2)
	for i := range 2 {
		options := b.options
		options.StateDir = GinkgoT().TempDir()
		arrive := sync.OnceFunc(planned.Done)
		options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) {
			arrive()
			planned.Wait()
			return true, nil
		}
		done.Go(func() {
			defer GinkgoRecover()
			defer arrive()
			outcomes[i], errs[i] = core.Fix(b.ctx, b.cluster.RESTConfig(), options)
		})
	}
	done.Wait()
	Expect(errs).To(HaveEach(Succeed()))
	b.works()
	Expect(b.fix(b.cluster.RESTConfig()).Attempts).To(BeEmpty())
	for _, outcome := range outcomes {
		Expect(outcome.Faulty()).To(BeFalse(), func() string { return report.Text{}.Outcome(outcome) })
	}
}
