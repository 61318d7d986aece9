package repair

import (
	"context"
	"errors"
	"time"
)

// Grace is how long a run goes on taking changes back and tidying up, once its time
// is up or it has been interrupted.
const Grace = 10 * time.Second

// deadline ends a context after a time that can be stopped.
type deadline struct {
	// timer is nil where there is no limit.
	timer *time.Timer
	due   time.Time
}

// ErrOutOfTime ends a fix that has reached [Settings.Limit] with work left to do.
var ErrOutOfTime = errors.New("the time ran out")

func withDeadline(ctx context.Context, limit time.Duration) (context.Context, *deadline, context.CancelFunc) {
	if limit == 0 {
		return ctx, &deadline{}, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	d := &deadline{timer: time.AfterFunc(limit, func() { cancel(ErrOutOfTime) }), due: time.Now().Add(limit)}
	return ctx, d, func() { d.timer.Stop(); cancel(nil) }
}

// suspend stops the time until resume is called.
func (d *deadline) suspend() (resume func()) {
	if d.timer == nil || !d.timer.Stop() {
		return func() {}
	}
	left := time.Until(d.due)
	return func() {
		d.due = time.Now().Add(left)
		d.timer.Reset(left)
	}
}

func outOfTime(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrOutOfTime) }

// outlast returns a context that ends a while after the run's own, which is ctx or
// is outlasted by it. All count from the same instant, so that graces do not add up.
func (a *applier) outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Until(a.ended().Add(grace)), cancel) })
	return lasting, func() { stop(); cancel() }
}
