package safety

import (
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
)

// The API server misses a change only by a race. Where these specs play its part,
// what it should have seen takes effect with the next write.
var _ = Describe("a change that the API server may have missed", Label("reload"), func() {
	It("is written again if it is a repair", func(ctx SpecContext) {
		s := newScript(ctx)
		own := s.deadHook("a", "a")
		stored := s.countStored(own)
		timeout := plan.Edit{Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("timeoutSeconds"), From: 10, To: 5}
		s.fault("a", diagnose.CABundleStale, func() bool { return stored.Load() <= 1 }, patch(own, timeout))

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(stored.Load()).To(BeEquivalentTo(1 + repair.FollowUps(patch(own))))
		Expect(s.wire.followUp).To(HaveExactElements(false, true, true))

		Expect(s.undo()).To(HaveField("Done", true))
		Expect(stored.Load()).To(BeEquivalentTo(6))
		Expect(s.wire.followUp[3:]).To(HaveExactElements(false, true, true))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	It("is written again if it ends an exemption", func(ctx SpecContext) {
		s := newScript(ctx)
		_, own := s.selfBlocked()
		stored := s.countStored(own)

		Expect(s.fix()).To(ended(repair.Repaired))
		configuration, setting := HaveSuffix("/"+own.Name), HaveSuffix("/configmaps/a")
		Expect(s.wire.written()[len(s.wire.writes)-4:]).To(HaveExactElements(setting, configuration, configuration, configuration))
		Expect(stored.Load()).To(BeEquivalentTo(6))
		Expect(s.conditions(own)).To(HaveLen(1))
	})

	It("is written again if it is an exemption", func(ctx SpecContext) {
		s := newScript(ctx)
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

		Expect(s.fix()).To(ended(repair.Repaired))
		Expect(a.value()).To(Equal("new"))
		Expect(s.conditions(own)).To(HaveLen(1))
	})
})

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
