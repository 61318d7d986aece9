package safety

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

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

func TestEveryRepairSurvives(t *testing.T) {
	t.Parallel()
	s := selected(t)
	catalogue := s.scenarios(4, repairable)

	// An undisturbed fix tells how many writes there are to disturb.
	var writes sync.Map
	var trials []trial
	for _, sc := range catalogue {
		trials = append(trials, trial{sc.Name + ",undisturbed", sc, func(b *broken) { writes.Store(sc.Name, undisturbed(b)) }})
	}
	s.run(t, trials)

	trials = nil
	for _, sc := range catalogue {
		known, _ := writes.LoadOrStore(sc.Name, 1) // -run may have left it out.
		count := known.(int)
		from, m := 1+s.random.IntN(count), mishaps[s.random.IntN(len(mishaps))]
		cases := []trial{
			{sc.Name + ",raced", sc, raced},
			{sc.Name + ",every-mishap", sc, everyWriteFailsEveryWay},
			{fmt.Sprintf("%s,from=%d,%s", sc.Name, from, m.name), sc, func(b *broken) { writesKeepFailing(b, from, m.mishap) }},
		}
		for n := 1; n <= count; n++ {
			cases = append(cases,
				trial{fmt.Sprintf("%s,killed=%d,undo", sc.Name, n), sc, func(b *broken) { killedThenUndone(b, n) }},
				trial{fmt.Sprintf("%s,killed=%d,fix", sc.Name, n), sc, func(b *broken) { killedThenFixed(b, n) }},
			)
		}
		trials = append(trials, sample(s, 2, cases)...)
	}
	s.run(t, trials)
}

func undisturbed(b *broken) (writes int) {
	original := b.state()
	var first, second wire
	b.fix(first.to(b.cluster.RESTConfig()))
	b.works()
	b.Expect(first.written()).NotTo(BeEmpty())

	b.Expect(b.fix(second.to(b.cluster.RESTConfig())).Attempts).To(BeEmpty())
	b.Expect(second.written()).To(BeEmpty(), "a second fix changed something")
	b.undoTo(b.cluster.RESTConfig(), original)
	if b.stage.Scenario.Cause == diagnose.CertExpiring {
		b.Expect(core.Diagnose(b.ctx, b.cluster.RESTConfig(), b.options.Options)).To(HaveField("Broken()", false), "the undo broke a working hook")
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
	original := b.state()
	w := &wire{around: func(this int, send sender) (*http.Response, error) {
		if this < n {
			return send()
		}
		return fail(send)
	}}
	_, err := core.Fix(b.ctx, w.to(b.cluster.RESTConfig()), b.options)
	if err != nil {
		b.Expect(err).To(MatchError(ContainSubstring("run fix or undo again")))
	}
	b.fix(b.cluster.RESTConfig())
	b.works()
	b.undoTo(b.cluster.RESTConfig(), original)
}

func (b *broken) killFix(n int) {
	var killed bool
	b.options.StateDir, killed = killAfter(b.ctx, b.t, n, b.cluster.RESTConfig(), b.options.StateDir, func(ctx context.Context, config *rest.Config) {
		_, _ = core.Fix(ctx, config, b.options)
	})
	// A conflict with a controller can add a write to the count.
	if !killed {
		b.t.Logf("this fix had fewer than %d writes", n)
	}
}

func killedThenUndone(b *broken, n int) {
	original := b.state()
	b.killFix(n)
	b.undoTo(b.cluster.RESTConfig(), original)
}

func killedThenFixed(b *broken, n int) {
	original := b.state()
	b.killFix(n)
	b.fix(b.cluster.RESTConfig())
	b.works()
	b.undoTo(b.cluster.RESTConfig(), original)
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
		options.StateDir = b.t.TempDir()
		arrive := sync.OnceFunc(planned.Done)
		options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) {
			arrive()
			planned.Wait()
			return true, nil
		}
		done.Go(func() {
			defer arrive()
			outcomes[i], errs[i] = core.Fix(b.ctx, b.cluster.RESTConfig(), options)
		})
	}
	done.Wait()
	b.Expect(errs).To(HaveEach(Succeed()))
	b.works()
	b.Expect(b.fix(b.cluster.RESTConfig()).Attempts).To(BeEmpty())
	for _, outcome := range outcomes {
		b.Expect(outcome.Faulty()).To(BeFalse(), func() string { return report.Text{}.Outcome(outcome) })
	}
}
