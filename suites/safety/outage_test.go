package safety

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/scenarios"
)

// line is a TCP proxy before the API server. Once it is down it passes nothing on, and
// either drops each connection or lets it hang.
type line struct {
	hangs bool
	down  atomic.Bool
}

func (l *line) to(t *testing.T, config *rest.Config) *rest.Config {
	g := NewWithT(t)
	server, err := url.Parse(config.Host)
	g.Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { listener.Close() })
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
			go l.carry(t.Context(), near, far)
			go l.carry(t.Context(), far, near)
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

func TestLimitBoundsAFixThatLosesTheAPIServer(t *testing.T) {
	t.Parallel()
	const limit = 15 * time.Second
	for way, hangs := range map[string]bool{"drops": false, "hangs": true} {
		for _, when := range []string{"before the diagnosis", "between writes", "while verifying"} {
			t.Run(way+" "+when, func(t *testing.T) {
				t.Parallel()
				b := breakOne(t, shared, scenarios.ExpiredCert, seeds.Add(1))
				original := b.state()
				l, w, options := &line{hangs: hangs}, &wire{}, b.options
				options.Limit = limit
				switch when {
				case "before the diagnosis":
					l.down.Store(true)
				case "between writes":
					w.around = func(n int, send sender) (*http.Response, error) {
						l.down.Store(n > 1)
						return send()
					}
				default:
					options.Progress = func(message string) { l.down.CompareAndSwap(false, strings.HasPrefix(message, "verifying")) }
				}

				start := time.Now()
				outcome, err := core.Fix(b.ctx, w.to(l.to(t, shared.RESTConfig())), options)
				// One request alone would be given longer.
				b.Expect(time.Since(start)).To(BeNumerically("<", limit+repair.Grace+10*time.Second))
				b.Expect(err).To(HaveOccurred())
				b.Expect(l.down.Load()).To(BeTrue())
				if hangs {
					b.Expect(err).To(MatchError(repair.ErrOutOfTime))
				}
				if when == "before the diagnosis" {
					b.Expect(outcome).To(BeNil())
					return
				}
				b.Expect(outcome).To(ended(BeElementOf(repair.Failed, repair.Unverified)))
				b.Expect(outcome.Record).NotTo(BeEmpty())
				b.undoTo(shared.RESTConfig(), original)
			})
		}
	}
}

func TestRepairThatHasNotHelpedAtTheLimitIsTakenBack(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	s.fault("a", diagnose.WrongPath, always, a.change("old", "new"))
	s.options.Limit = 8 * time.Second

	outcome := s.fix()
	s.Expect(outcome).To(ended(repair.RolledBack))
	s.Expect(outcome.Faulty()).To(BeTrue())
	s.Expect(a.value()).To(Equal("old"))
}

func TestTimeAtThePromptDoesNotCount(t *testing.T) {
	s := newScript(t)
	a := s.setting("a")
	s.fault("a", diagnose.WrongPath, a.is("old"), a.change("old", "new"))
	s.options.Limit = 8 * time.Second
	s.options.Confirm = func(context.Context, []diagnose.Finding) (bool, error) {
		time.Sleep(s.options.Limit)
		return true, nil
	}

	s.Expect(s.fix()).To(ended(repair.Repaired))
}
