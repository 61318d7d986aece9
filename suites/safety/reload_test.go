package safety

import (
	"net/http"
	"slices"
	"strings"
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
	const repaired = 2 // The generation that the plan makes.
	timeout := plan.Edit{Path: plan.Field("webhooks").Named(s.hook("a").Name).Field("timeoutSeconds"), From: 10, To: 5}
	s.fault("a", diagnose.CABundleStale, func() bool { return s.read(own).GetGeneration() <= repaired }, patch(own, timeout))

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(s.wire.written()).To(HaveLen(3))
	s.Expect(s.conditions(own)).To(HaveLen(1))

	s.Expect(s.undo()).To(HaveField("Done", true))
	s.Expect(s.wire.written()).To(HaveLen(6))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestEndOfAnExemptionIsWrittenAgain(t *testing.T) {
	s := newScript(t)
	_, own := s.selfBlocked()

	s.Expect(s.fix()).To(ended(repair.Repaired))
	written := s.wire.written()
	repaired := slices.IndexFunc(written, func(write string) bool { return strings.HasSuffix(write, "/configmaps/a") })
	s.Expect(written[repaired+1:]).To(And(HaveLen(3), HaveEach(HaveSuffix("/"+own.Name))))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}

func TestExemptionThatTheAPIServerMissedIsWrittenAgain(t *testing.T) {
	s := newScript(t)
	a, own := s.selfBlocked()
	blocked := s.tryCreate("a-probe")
	const exempted = 2 // The generation that the exemption makes.
	s.wire.around = func(n int, send sender) (*http.Response, error) {
		if strings.HasSuffix(s.wire.writes[n-1], "/configmaps/a") && s.read(own).GetGeneration() <= exempted {
			return refuse(apierrors.NewInternalError(blocked))
		}
		return send()
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
	s.Expect(a.value()).To(Equal("new"))
	s.Expect(s.conditions(own)).To(HaveLen(1))
}
