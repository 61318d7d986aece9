// Package batch lets test frameworks, which ask for one result at a time, run
// scenarios side by side.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Batch is a run in the background.
type Batch struct {
	results map[string]chan harness.Result
	cancel  context.CancelFunc
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Start begins a run. Call [Batch.Wait] when the results are no longer needed.
func Start(ctx context.Context, runner harness.Runner, list ...scenarios.Scenario) *Batch {
	ctx, cancel := context.WithCancel(ctx)
	b := &Batch{results: map[string]chan harness.Result{}, cancel: cancel, done: make(chan struct{})}
	for _, s := range list {
		b.results[s.Name] = make(chan harness.Result, 1)
	}
	report := runner.Report
	runner.Report = func(result harness.Result) {
		if report != nil {
			report(result)
		}
		b.results[result.Scenario] <- result
	}
	go func() {
		defer close(b.done)
		_, b.err = runner.Run(ctx, list...)
	}()
	return b
}

// Result waits for one scenario's result, which is handed out once.
func (b *Batch) Result(ctx context.Context, name string) (harness.Result, error) {
	select {
	case result := <-b.results[name]:
		return result, nil
	case <-ctx.Done():
		return harness.Result{}, ctx.Err()
	case <-b.done:
	}
	if len(b.results[name]) > 0 {
		return <-b.results[name], nil
	}
	return harness.Result{}, cmp.Or(b.err, fmt.Errorf("scenario %s has no further result", name))
}

// Cancel interrupts the scenarios that are still running.
func (b *Batch) Cancel() { b.cancel() }

// Wait returns when the run has cleaned up after itself.
func (b *Batch) Wait() error {
	<-b.done
	b.cancel()
	if errors.Is(b.err, context.Canceled) {
		return nil
	}
	return b.err
}
