package probe

import (
	"testing"
	"testing/synctest"
	"time"
)

// fate is what becomes of a call.
type fate string

const (
	passes   fate = "passes"
	refused  fate = "is refused"
	unrouted fate = "finds no route"
	timesOut fate = "times out"
)

func (f *fate) EndpointsLagging(time.Time) bool { return *f == refused }
func (f *fate) LostCall(time.Time) bool         { return *f != passes }

func TestCallAgain(t *testing.T) {
	for name, c := range map[string]struct {
		// fates are those of the calls in turn. The last one stays.
		fates []fate
		calls int
	}{
		"a pass is not repeated":        {[]fate{passes}, 1},
		"a route that catches up":       {[]fate{refused, refused, passes}, 3},
		"one lost call":                 {[]fate{timesOut, passes}, 2},
		"a repeat that is lost":         {[]fate{refused, timesOut, passes}, 3},
		"two calls lost in one rewrite": {[]fate{unrouted, timesOut, passes}, 3},
		"a lasting timeout":             {[]fate{timesOut}, 2},
		"a lasting lack of a route":     {[]fate{unrouted}, 7},
		"a lasting refusal":             {[]fate{refused}, 52},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var last fate
				calls, start := 0, time.Now()
				call := func() {
					last = c.fates[min(calls, len(c.fates)-1)]
					if calls++; last == timesOut {
						time.Sleep(10 * time.Second)
					}
				}
				call()
				callAgain(t.Context(), &last, start, start, call)
				if calls != c.calls {
					t.Errorf("made %d calls, the last of which %s; want %d", calls, last, c.calls)
				}
			})
		})
	}
}
