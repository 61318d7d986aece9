package probe

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// rerouting outlasts kube-proxy's rewriting of its rules, even on a busy node.
const rerouting = time.Second

// changing tells why a backend's last call may have failed for no lasting reason.
type changing interface {
	EndpointsLagging(now time.Time) bool
	LostCall(now time.Time) bool
}

// callAgain repeats a call, last begun at called, that may have failed only because
// the backend's pods are changing: for a while if nobody is found there, and briefly
// if it is lost.
func callAgain(ctx context.Context, b changing, taken, called time.Time, call func()) {
	start := time.Now()
	var firstLost time.Time
	believed := func() bool {
		switch {
		case b.EndpointsLagging(taken):
			return time.Since(start) > maxWait
		case b.LostCall(taken):
			// A call's fate is sealed as it begins, however late it times out.
			firstLost = cmp.Or(firstLost, called)
			return called.Sub(firstLost) > rerouting
		}
		return true
	}
	if believed() {
		return
	}
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, func(context.Context) (bool, error) {
		called = time.Now()
		call()
		return believed(), nil
	})
}
