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
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var recovered = goal{asBefore: true}

// inject breaks one backend, and records what becomes of it.
func (r *run) inject(ctx context.Context, backend string, fault faults.Fault) error {
	s := r.site
	check := Check{Name: fault.Name, Backend: backend, Fault: fault.Summary}
	r.say("Injecting %s into %s", fault.Name, backend)
	start := time.Now()
	switch err := s.inject(ctx, backend, fault); {
	case errors.Is(err, faults.ErrUnfit):
		check.Outcome = Skipped
		_, check.Reason, _ = strings.Cut(err.Error(), faults.ErrUnfit.Error()+": ")
		return r.record(ctx, check)
	case refused(err):
		// Part of the damage may have been done.
		check.Outcome, check.Reason, s.marked = Skipped, "the cluster does not allow it: "+err.Error(), true
		return r.record(ctx, check)
	case err != nil && !failsOnHook(err):
		return err
	}

	// A fault that the broken hook kept from ending has done its damage all the same.
	seen := s.await(ctx, recovered)
	if seen.problem == "" {
		check.Outcome, check.Duration, s.healthy = Healed, seen.at.Sub(start), seen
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
	if err := s.fix(ctx, &check, seen); err != nil {
		return err
	}
	check.Duration, check.Fails = time.Since(start), r.FailOn.fails(check.Outcome)
	return r.record(ctx, check)
}

func (s *site) inject(ctx context.Context, backend string, fault faults.Fault) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	target, err := s.target(ctx, backend, fault.Part)
	if err != nil {
		return err
	}
	return fault.Inject(ctx, s.client, target)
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

// fix runs a plain fix, with no answers and no consent, and completes the check.
func (s *site) fix(ctx context.Context, check *Check, seen *view) error {
	outcome, err := core.Fix(ctx, s.cluster.RESTConfig(), core.FixOptions{Settings: repair.Settings{Timeout: s.timeout, StateDir: s.scratch}})
	if err != nil {
		return fmt.Errorf("fix %s after %s: %w", check.Backend, check.Name, err)
	}
	done, failed := outcome.Account()
	for _, attempt := range outcome.Attempts {
		s.marked = s.marked || !restores(attempt.Finding)
	}
	check.Repair = strings.Join(done, "; then ")
	if !outcome.Broken() {
		seen = s.await(ctx, recovered)
	}
	switch {
	case seen.problem != "":
		check.Outcome, check.Pods, s.marked = Broken, seen.activity.stuck, true
		check.Reason = cmp.Or(strings.Join(failed, "; "), seen.problem)
		if outcome.Changed() && len(outcome.Findings) > 0 {
			check.Findings = outcome.Findings
		}
	case outcome.Changed():
		check.Outcome, s.healthy = Fixed, seen
	default:
		// It came right at the last moment.
		check.Outcome, check.Cause, check.Findings, s.healthy = Healed, "", nil, seen
	}
	return nil
}

// restores reports whether a repair only puts a certificate or a caBundle right.
// Any other may leave the release sturdier than it is shipped.
func restores(finding diagnose.Finding) bool {
	for _, change := range finding.Plan.Changes {
		for _, edit := range change.Edits {
			if strings.Contains(edit.Path.String(), "matchConditions") {
				return false
			}
		}
	}
	return slices.ContainsFunc(diagnose.Causes(), func(c diagnose.Cause) bool {
		return c.ID == finding.Cause && (c.Family == diagnose.Certificate || c.Family == diagnose.Trust)
	})
}
