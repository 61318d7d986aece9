package safety

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

var _ = Describe("the time limit of a fix", Label("limit"), early, func() {
	DescribeTableSubtree("bounds a fix whose connection to the API server", func(hangs bool) {
		// cutOff runs a fix over a line that cut takes down.
		cutOff := func(ctx context.Context, cut func(*line, *wire, *core.FixOptions)) (*broken, state, *repair.Outcome) {
			for limit := 15 * time.Second; ; limit *= 2 {
				b := breakOne(ctx, shared, scenarios.ExpiredCert)
				original := b.state()
				l, w, options := &line{hangs: hangs}, &wire{}, b.options
				options.Limit = limit
				cut(l, w, &options)

				start := time.Now()
				outcome, err := core.Fix(b.ctx, w.to(l.to(b.ctx, shared.RESTConfig())), options)
				elapsed := time.Since(start)
				// One request alone would be given longer.
				Expect(elapsed).To(BeNumerically("<", limit+repair.Grace+10*time.Second))
				if !l.down.Load() && elapsed >= limit && limit < time.Minute {
					By("starting again, since a busy machine used up the limit before the line went down")
					continue
				}
				Expect(l.down.Load()).To(BeTrue(), "the line never went down")
				Expect(err).To(HaveOccurred())
				if hangs {
					Expect(err).To(MatchError(repair.ErrOutOfTime))
				}
				return b, original, outcome
			}
		}

		It("before the diagnosis", func(ctx SpecContext) {
			_, _, outcome := cutOff(ctx, func(l *line, _ *wire, _ *core.FixOptions) { l.down.Store(true) })
			Expect(outcome).To(BeNil())
		})

		DescribeTable("after a write,", func(ctx SpecContext, cut func(*line, *wire, *core.FixOptions)) {
			b, original, outcome := cutOff(ctx, cut)
			Expect(outcome).To(ended(BeElementOf(repair.Failed, repair.Unverified)))
			Expect(outcome.Record).NotTo(BeEmpty())
			b.undoTo(shared.RESTConfig(), original)
		},
			Entry("before the next", func(l *line, w *wire, _ *core.FixOptions) {
				w.around = func(n int, send sender) (*http.Response, error) {
					l.down.Store(n > 1)
					return send()
				}
			}),
			Entry("while verifying", func(l *line, _ *wire, options *core.FixOptions) {
				options.Progress = func(message string) {
					By(message)
					l.down.CompareAndSwap(false, strings.HasPrefix(message, "verifying"))
				}
			}),
		)
	},
		Entry("drops", false),
		Entry("hangs", true),
	)

	It("takes back a repair that has not helped by then", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, always, a.change("old", "new"))
		s.options.Limit = 8 * time.Second

		outcome := s.fix()
		Expect(outcome).To(ended(repair.RolledBack))
		Expect(outcome.Faulty()).To(BeTrue())
		Expect(a.value()).To(Equal("old"))
	})

	It("does not count the time at the prompt", func(ctx SpecContext) {
		s := newScript(ctx)
		a := s.setting("a")
		s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
		s.options.Limit = 8 * time.Second
		s.options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) {
			time.Sleep(s.options.Limit)
			return true, nil
		}

		Expect(s.fix()).To(ended(repair.Repaired))
	})
})

// line is a TCP proxy before the API server. Once it is down it passes nothing on, and
// either drops each connection or lets it hang.
type line struct {
	hangs bool
	down  atomic.Bool
}

func (l *line) to(ctx context.Context, config *rest.Config) *rest.Config {
	GinkgoHelper()
	server, err := url.Parse(config.Host)
	Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server.Host)
			if err != nil {
				near.Close()
				continue
			}
			go l.carry(ctx, near, far)
			go l.carry(ctx, far, near)
		}
	}()
	config = rest.CopyConfig(config)
	config.Host = "https://" + listener.Addr().String()
	return config
}

func (l *line) carry(ctx context.Context, to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if l.down.Load() {
			if l.hangs {
				<-ctx.Done()
			}
			return
		}
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			return
		}
	}
}
