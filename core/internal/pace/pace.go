// Package pace runs work side by side without a burst that would hurt an API
// server.
package pace

import (
	"sync"
	"time"
)

// patience is how long a call counts against the width. One that takes longer
// is waiting on something hung, and costs the API server next to nothing.
const patience = 200 * time.Millisecond

// overdraft bounds the calls that are waited for at once, as a multiple of the
// width, in case it is the API server that is slow.
const overdraft = 6

// Each calls f for every item and returns when all calls have. At most width
// calls are young at once, so that forty hung ones take about as long as one.
func Each[T any](width int, items []T, f func(T)) {
	var calls sync.WaitGroup
	slots, running := make(chan struct{}, width), make(chan struct{}, width*overdraft)
	for _, item := range items {
		running <- struct{}{}
		slots <- struct{}{}
		release := sync.OnceFunc(func() { <-slots })
		timer := time.AfterFunc(patience, release)
		calls.Go(func() {
			defer func() { <-running }()
			defer release()
			defer timer.Stop()
			f(item)
		})
	}
	calls.Wait()
}

// All runs every function at once and returns when all have.
func All(fs ...func()) { Each(len(fs), fs, func(f func()) { f() }) }

// Memo computes the value of each key once, however many ask for it at a time.
type Memo[K comparable, V any] struct{ values sync.Map }

// Get returns the value of key, from compute if nobody has asked before.
func (m *Memo[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}
