package drill

import (
	"context"
	"errors"
)

// task is something to do, which may be refused until the hooks are ready. It runs in the
// background, so that the cluster is watched meanwhile. The zero task is done.
type task struct {
	// try makes one attempt. It is called again unless it returns nil or a [finalError].
	try func(context.Context) error
	// costly tasks are tried again only once the hooks are healthy.
	costly bool
	// notes are what a person should know, even if it succeeded.
	notes []string

	// running takes the result of the attempt under way, and is otherwise nil.
	running chan error
	// err is the result of the last attempt that has ended.
	err error
}

// finalError is one that waiting will not cure.
type finalError struct{ error }

func (t *task) start(ctx context.Context) {
	result := make(chan error, 1)
	t.running = result
	go func() { result <- t.try(ctx) }()
}

func (t *task) poll() {
	select {
	case t.err = <-t.running:
		t.running = nil
	default:
	}
}

func (t *task) retry(ctx context.Context, serving bool) {
	if t.running == nil && t.err != nil && (serving || !t.costly) {
		t.start(ctx)
	}
}

func (t *task) wait() {
	if t.running != nil {
		<-t.running
	}
}

// awaited reports whether an attempt that may well succeed is under way. A cheap task is
// tried again all the time, so only its first attempt counts.
func (t *task) awaited() bool { return t.running != nil && (t.err == nil || t.costly) }

func (t *task) failed() bool {
	_, final := errors.AsType[finalError](t.err)
	return final
}
