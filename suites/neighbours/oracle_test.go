package neighbours

import (
	"context"
	"fmt"
	"time"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// recovery is how long something that worked may take to answer again, as while
// endpoints follow a rollout.
const recovery = 15 * time.Second

// oracle knows what must be the same after a repair as before it.
type oracle struct {
	facts      []*fact
	abilities  []*ability
	invariants []*invariant
}

// observer describes a part of the cluster, in the same words while that stays
// the same.
type observer func(context.Context) (string, error)

// fact must not change.
type fact struct {
	what    string
	observe observer
	before  string
}

// ability must go on working, if it worked.
type ability struct {
	what   string
	try    func(context.Context) error
	worked bool
}

func (o *oracle) keep(what string, observe observer) {
	o.facts = append(o.facts, &fact{what: what, observe: observe})
}

func (o *oracle) keepWorking(what string, try func(context.Context) error) {
	o.abilities = append(o.abilities, &ability{what: what, try: try})
}

// record notes how things stand, and watches the invariants until ctx ends.
func (o *oracle) record(ctx context.Context) error {
	for _, a := range o.abilities {
		a.worked = a.try(ctx) == nil
	}
	for _, i := range o.invariants {
		if err := i.watch(ctx); err != nil {
			return err
		}
	}
	return o.recordFacts(ctx)
}

func (o *oracle) recordFacts(ctx context.Context) (err error) {
	for _, f := range o.facts {
		if f.before, err = f.observe(ctx); err != nil {
			return fmt.Errorf("observe %s: %w", f.what, err)
		}
	}
	return nil
}

// harms lists what is no longer as recorded.
func (o *oracle) harms(ctx context.Context) ([]string, error) {
	var harms []string
	for _, a := range o.abilities {
		if !a.worked {
			continue
		}
		if err := within(ctx, recovery, a.try); err != nil {
			harms = append(harms, fmt.Sprintf("%s no longer works: %v", a.what, err))
		}
	}
	for _, f := range o.facts {
		now, err := f.observe(ctx)
		if err != nil {
			return nil, fmt.Errorf("observe %s: %w", f.what, err)
		}
		if now != f.before {
			harms = append(harms, fmt.Sprintf("%s changed from %s to %s", f.what, f.before, now))
		}
	}
	for _, i := range o.invariants {
		if breach := i.breach.Load(); breach != nil {
			harms = append(harms, *breach)
		}
	}
	return harms, ctx.Err()
}

func within(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return kube.Await(ctx, try)
}
