package safety

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

// The API server misses a change only by a race. Where these tests play its part,
// what it should have seen takes effect with the next write.

func TestRepairThatTheAPIServerMissedIsWrittenAgain(t *testing.T) {
	s := newScript(t)
	own := s.deadHook("a", "a")
	stored := s.countStored(own)
	timeout := plan.Edit{Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("timeoutSeconds"), From: 10, To: 5}
	s.fault("a", diagnose.CABundleStale, func() bool { return stored.Load() <= 1 }, patch(own, timeout))

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(stored.Load()).To(BeEquivalentTo(1 + repair.FollowUps(patch(own))))
	s.Expect(s.wire.followUp).To(HaveExactElements(false, true, true))

	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(stored.Load()).To(BeEquivalentTo(6))
	s.Expect(s.wire.followUp[3:]).To(HaveExactElements(false, true, true))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

// countStored counts the writes that gave an object a new resourceVersion. The API
// server hears of no others.
func (s *script) countStored(object plan.Object) *atomic.Int32 {
	var stored atomic.Int32
	s.wire.around = func(_ int, send sender) (*http.Response, error) {
		before := s.read(object).GetResourceVersion()
		response, err := send()
		if s.read(object).GetResourceVersion() != before {
			stored.Add(1)
		}
		return response, err
	}
	return &stored
}

func TestEndOfAnExemptionIsWrittenAgain(t *testing.T) {
	s := newScript(t)
	_, own := s.selfBlocked()
	stored := s.countStored(own)

	s.Expect(s.fix()).To(ended(repair.Repaired))
	configuration, setting := HaveSuffix("/"+own.Name), HaveSuffix("/configmaps/a")
	s.Expect(s.wire.written()[len(s.wire.writes)-4:]).To(HaveExactElements(setting, configuration, configuration, configuration))
	s.Expect(stored.Load()).To(BeEquivalentTo(6))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestExemptionThatTheAPIServerMissedIsWrittenAgain(t *testing.T) {
	s := newScript(t)
	a, own := s.selfBlocked()
	blocked := s.tryCreate("a-probe")
	stored := s.countStored(own)
	count := s.wire.around
	s.wire.around = func(n int, send sender) (*http.Response, error) {
		if strings.HasSuffix(s.wire.writes[n-1], "/configmaps/a") && stored.Load() <= 1 {
			return refuse(apierrors.NewInternalError(blocked))
		}
		return count(n, send)
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(a.value()).To(Equal("new"))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}
