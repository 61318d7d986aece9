package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// inject breaks one backend, and records what becomes of it.
func (r *run) inject(ctx context.Context, backend string, fault faults.Fault) error {
	e := r.env
	check := Check{Name: fault.Name, Backend: backend, Fault: fault.Summary}
	r.say("Injecting %s into %s", fault.Name, backend)
	start := time.Now()
	switch err := e.inject(ctx, backend, fault); {
	case errors.Is(err, faults.ErrUnfit):
		check.Outcome = Skipped
		_, check.Reason, _ = strings.Cut(err.Error(), faults.ErrUnfit.Error()+": ")
		return r.record(ctx, check)
	case refused(err):
		// Part of the damage may have been done.
		check.Outcome, check.Reason, e.altered = Skipped, "the cluster does not allow it: "+err.Error(), true
		return r.record(ctx, check)
	case err != nil && !failsOnHook(err):
		return err
	}

	// A fault that the broken hook kept from ending has done its damage all the same.
	seen := e.await(ctx, goal{task: &task{}, asBefore: true})
	if seen.problem == "" {
		check.Outcome, check.Duration, e.healthy = Healed, seen.at.Sub(start), seen
		return r.record(ctx, check)
	}
	check.Findings, check.Cause = seen.findings(), firstCause(seen.findings())
	// The fix would wipe out the evidence of why the release did not heal.
	if r.FailOn.fails(Fixed) {
		var err error
		if check.Artifacts, err = r.save(ctx, check); err != nil {
			return err
		}
	}
	r.say("Running fix, as %s has not healed from %s", backend, fault.Name)
	if err := e.fix(ctx, &check, seen); err != nil {
		return err
	}
	check.Duration, check.Fails = time.Since(start), r.FailOn.fails(check.Outcome)
	return r.record(ctx, check)
}

func (e *environment) inject(ctx context.Context, backend string, fault faults.Fault) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	target, err := e.target(ctx, backend, fault.Part)
	if err != nil {
		return err
	}
	return fault.Inject(ctx, e.client, target)
}

// refused reports whether a fault was kept out, as by an immutable Secret or a
// hook that guards its own objects.
func refused(err error) bool {
	if err == nil {
		return false
	}
	match, _ := symptom.Parse(err.Error())
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || match.Symptom == symptom.Denied
}

// fix runs fix with no --set and no --allow, and completes the check.
func (e *environment) fix(ctx context.Context, check *Check, seen *view) error {
	options := core.FixOptions{Settings: repair.Settings{Timeout: e.timeout, StateDir: e.scratch}}
	// A fault that leaves the hooks working for now is repaired only on request.
	if len(seen.findings()) > 0 && !seen.diagnosis.Broken() {
		options.Answers.Warnings = true
		check.Notes = append(check.Notes, "the hooks still worked, so fix was given --warnings")
	}
	outcome, err := core.Fix(ctx, e.cluster.RESTConfig(), options)
	if err != nil {
		return fmt.Errorf("fix %s after %s: %w", check.Backend, check.Name, err)
	}
	done, failed := outcome.Account()
	for _, attempt := range outcome.Attempts {
		e.altered = e.altered || slices.ContainsFunc(attempt.Finding.Plan.Changes, alters)
	}
	check.Repair = strings.Join(done, "; then ")
	if !outcome.Broken() {
		seen = e.await(ctx, goal{task: &task{}, asBefore: true})
	}
	switch {
	case seen.problem != "":
		check.Outcome, check.Pods, e.altered = Broken, seen.activity.stuck, true
		check.Reason = cmp.Or(strings.Join(failed, "; "), seen.problem)
		if outcome.Changed() && len(outcome.Findings) > 0 {
			check.Findings = outcome.Findings
		}
	case outcome.Changed():
		check.Outcome, e.healthy = Fixed, seen
	default:
		// It came right at the last moment.
		check.Outcome, check.Cause, check.Findings, e.healthy = Healed, "", nil, seen
	}
	return nil
}

// alters reports whether a change does more than put a certificate or a caBundle right, and
// restart pods. Any other may leave the release sturdier than it is shipped.
func alters(change plan.Change) bool {
	restarts := func(e plan.Edit) bool { return e.Unread && e.Path.Has("annotations") }
	return change.Object.Kind != "Secret" && change.Action != plan.Evict &&
		(change.Action != plan.Patch || slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return !e.Path.Has("caBundle") && !restarts(e) }))
}
