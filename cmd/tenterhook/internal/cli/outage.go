package cli

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

// silence is how long the API server may answer nothing before that is said. It
// may itself be waiting for a hook.
const silence = 3 * time.Second

// outage says when the API server stops answering, and when it is back. Requests are
// retried, so otherwise nothing would show until the time is up.
type outage struct {
	host string
	say  func(string)

	answers atomic.Int64
	said    atomic.Bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (o *outage) watch(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		answers := o.answers.Load()
		defer time.AfterFunc(silence, func() {
			if o.answers.Load() == answers {
				o.begin("waiting for the API server at " + o.host + " to answer")
			}
		}).Stop()
		response, err := next.RoundTrip(r)
		switch {
		case err == nil:
			if o.answers.Add(1); o.said.Swap(false) {
				o.say("the API server has answered")
			}
		case r.Context().Err() == nil:
			o.begin(fmt.Sprintf("no answer from the API server at %s: %v", o.host, err))
		}
		return response, err
	})
}

func (o *outage) begin(message string) {
	if !o.said.Swap(true) {
		o.say(message)
	}
}
