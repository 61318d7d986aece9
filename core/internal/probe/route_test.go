package probe

import (
	"testing"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

func TestAConnectionThatWasMadeIsNotUnrouted(t *testing.T) {
	for reason, want := range map[string]snapshot.Outcome{
		"http2: client conn could not be established":                              snapshot.Dropped,
		"write tcp 10.0.0.1:5012->10.0.0.5:8443: use of closed network connection": snapshot.Dropped,
		"http: server closed idle connection":                                      snapshot.Dropped,
		"remote error: tls: certificate required":                                  snapshot.Refused,
		"dial tcp 10.0.0.5:8443: connect: no route to host":                        snapshot.Unrouted,
	} {
		if got := routeOutcome(reason); got != want {
			t.Errorf("%q is %s, want %s", reason, got, want)
		}
	}
}
