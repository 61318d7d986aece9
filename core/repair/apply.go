package repair

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// errStale is a precondition that no longer holds.
var errStale = errors.New("changed since the diagnosis")

// deletable lists the only kinds that a plan may delete. None of them holds
// other objects, as a CRD or a Namespace does.
var deletable = []string{
	"mutatingwebhookconfigurations.admissionregistration.k8s.io",
	"validatingwebhookconfigurations.admissionregistration.k8s.io",
	"apiservices.apiregistration.k8s.io",
	"secrets",
}

// job is the application of one finding's plan.
type job struct {
	Attempt
	// ours are the hooks that its writes may be exempted from.
	ours    []snapshot.HookRef
	entries []*entry
	// temporary are those of the plan's changes.
	temporary []plan.Change
	// old and failedBefore are the pods and the watched hooks as it found them.
	old          oldPods
	failedBefore map[snapshot.HookRef]diagnose.ID
	// podsPending is set if it ended while its new pods waited for another repair.
	podsPending bool
	// applied is set once every change has been made.
	applied bool
	// stopgap is the note about the plan's new certificate.
	stopgap string
	// blocker is the webhook that has to be repaired before the job can go on.
	blocker string
	// waited are the blockers that the job has already stood back for.
	waited []string
	// unusable is what the job's next plan has to do without.
	unusable *unusableError
}

func newJob(finding diagnose.Finding) *job {
	return &job{Attempt: Attempt{Finding: finding}, ours: slices.Clone(finding.Hooks)}
}

func (j *job) end(status Status, format string, args ...any) {
	j.Status, j.Detail = status, fmt.Sprintf(format, args...)
}

// apply makes a plan's changes. It writes nothing unless all of them pass as
// dry runs, and the objects to be saved are on disk. It restarts no pod for the
// sake of a controller or an owner that does not show itself.
func (a *applier) apply(ctx context.Context, j *job, timeout time.Duration) error {
	changes, err := j.prepare()
	if err != nil {
		return err
	}
	// A write has a dry run of its own, so the first needs nothing here.
	for _, change := range changes[1:] {
		err := a.preflight(ctx, change)
		if blocked, ok := errors.AsType[*blockedError](err); ok && len(blocked.among(j.ours)) > 0 || errors.Is(err, errBudget) {
			continue
		}
		// An object that the plan writes twice is not yet as its second write expects.
		first := slices.IndexFunc(changes, func(c plan.Change) bool { return bare(c.Object) == bare(change.Object) })
		if err != nil && (!errors.Is(err, errStale) || reflect.DeepEqual(changes[first], change)) {
			return err
		}
	}
	if err := a.trySuccessors(ctx, changes); err != nil {
		return err
	}
	for _, crd := range j.Finding.Plan.Save {
		note, err := a.save(ctx, crd)
		if err != nil {
			return fmt.Errorf("save the objects of %s: %w", crd, err)
		}
		j.Notes = append(j.Notes, note)
	}
	owner := sync.OnceValue(func() error { return a.awaitOwner(ctx, j, timeout) })
	for _, change := range changes {
		if change.Action == plan.Evict || isWorkload(change.Object) && !change.Temporary {
			if err := owner(); err != nil {
				return err
			}
		}
		if change.Action == plan.Evict {
			err = a.evict(ctx, j, change.Object, timeout)
		} else if err = a.change(ctx, j, change); err == nil && isCustom(change.Object) {
			a.progress("waiting for the controller of " + change.Object.String())
			err = a.awaitController(ctx, change.Object, min(timeout, propagation))
		}
		if err != nil {
			return err
		}
	}
	j.applied = true
	return nil
}

// prepare returns the plan's changes with plain values, and with its new
// certificate in them. It refuses a deletion that is never ours to make.
func (j *job) prepare() ([]plan.Change, error) {
	parts, err := j.issue()
	if err != nil {
		return nil, err
	}
	changes := slices.Clone(j.Finding.Plan.Changes)
	for i, change := range changes {
		if change.Action == plan.Delete && !slices.Contains(deletable, change.Object.Resource().GroupResource().String()) {
			return nil, fmt.Errorf("refusing to delete %s: a repair never deletes an object of that kind", change.Object)
		}
		changes[i].Edits = slices.Clone(change.Edits)
		for k, edit := range change.Edits {
			if changes[i].Edits[k], err = fill(edit, parts); err != nil {
				return nil, fmt.Errorf("%s of %s: %w", edit.Path, change.Object, err)
			}
		}
		if change.Temporary {
			j.temporary = append(j.temporary, changes[i])
		}
	}
	return changes, nil
}

// issue makes the plan's certificate. The CA's key is dropped here, so nothing
// else can ever be signed under what the caBundle is about to trust.
func (j *job) issue() (map[plan.Part][]byte, error) {
	issue := j.Finding.Plan.Issue
	if issue == nil {
		return nil, nil
	}
	ca, err := pki.Issue(pki.Authority("tenterhook stopgap CA "+time.Now().UTC().Format(time.RFC3339)), nil)
	if err != nil {
		return nil, err
	}
	leaf, err := pki.Issue(pki.Server(issue.Hosts...), ca)
	if err != nil {
		return nil, err
	}
	j.stopgap = "the new certificate is a stopgap: nothing renews it, and it expires on " + ca.Cert.NotAfter.UTC().Format(time.DateOnly)
	return map[plan.Part][]byte{plan.CA: ca.CertPEM, plan.Certificate: leaf.CertPEM, plan.Key: leaf.KeyPEM}, nil
}

func fill(edit plan.Edit, parts map[plan.Part][]byte) (_ plan.Edit, err error) {
	if edit.From, err = plain(edit.From); err != nil {
		return edit, err
	}
	if edit.To, err = plain(edit.To); err != nil || edit.Issued == "" {
		return edit, err
	}
	if parts[edit.Issued] == nil {
		return edit, fmt.Errorf("the plan issues no %s", edit.Issued)
	}
	text, _ := edit.To.(string)
	kept, err := base64.StdEncoding.DecodeString(text)
	if len(kept) > 0 && kept[len(kept)-1] != '\n' {
		kept = append(kept, '\n')
	}
	edit.To = base64.StdEncoding.EncodeToString(append(kept, parts[edit.Issued]...))
	return edit, err
}

// preflight makes a change as a dry run.
func (a *applier) preflight(ctx context.Context, change plan.Change) error {
	if change.Action == plan.Evict {
		return a.dryRunEviction(ctx, change.Object)
	}
	w := &write{object: change.Object, want: func(live manifest) (manifest, error) { return edited(live, change) }}
	for backoff := retries; ; {
		live, desired, err := a.resolve(ctx, w)
		if err != nil || reflect.DeepEqual(live, desired) {
			return err
		}
		_, err = a.dryRun(ctx, change.Object, live, desired)
		_, blocked := errors.AsType[*blockedError](err)
		if err == nil || blocked || !worthRetrying(err) || backoff.Steps == 0 || pause(ctx, backoff.Step()) != nil {
			return err
		}
	}
}

// change records and makes one write.
func (a *applier) change(ctx context.Context, j *job, change plan.Change) error {
	var e *entry
	w := &write{
		object: change.Object,
		ours:   j.ours,
		want: func(live manifest) (manifest, error) {
			if e != nil && e.holds(live) {
				return live, nil // It arrived, and only the reply was lost.
			}
			return edited(live, change)
		},
		announce: func(live, expected manifest) error {
			next := newEntry(change, j.Finding, live, expected)
			if isWorkload(change.Object) && !change.Temporary {
				next.Needed = j.temporary
			}
			if e == nil {
				e = new(entry)
			} else if reflect.DeepEqual(*e, next) {
				return nil
			}
			return a.journal.put(e, next)
		},
	}
	stored, err := a.write(ctx, w)
	switch {
	case e == nil:
		return err
	case err != nil && !w.unsure:
		return errors.Join(err, a.journal.forget(e))
	case err != nil:
		unsure := *e
		unsure.unsure = true
		j.entries = append(j.entries, e)
		return errors.Join(err, a.journal.put(e, unsure))
	}
	j.entries = append(j.entries, e)
	j.Writes++
	if change.Action == plan.Delete {
		return nil
	}
	return a.adopt(e, stored, func(field) bool { return true })
}

// adopt takes the chosen fields, as they now are, for what the write left.
func (a *applier) adopt(e *entry, live manifest, chosen func(field) bool) error {
	if live == nil || e.Action == plan.Delete && !isSecret(e.Object) {
		return nil
	}
	next := *e
	next.Object.UID, next.Fields = live.meta().GetUID(), slices.Clone(e.Fields)
	if e.Action == plan.Delete {
		// The owner has made the Secret again, so in effect its values changed.
		next.Action, next.Deleted = plan.Patch, nil
		next.Fields = []field{{Path: plan.Field("data"), Before: e.Deleted["data"]}}
	}
	for i, f := range next.Fields {
		if chosen(f) {
			next.Fields[i].After = live.get(f.Path)
		}
	}
	if reflect.DeepEqual(*e, next) {
		return nil
	}
	return a.journal.put(e, next)
}

// edited returns live as a change leaves it. A change that someone else has
// already made leaves it as it is.
func edited(live manifest, change plan.Change) (manifest, error) {
	object := change.Object
	stale := fmt.Errorf("%s has %w", object, errStale)
	switch {
	case change.Action == plan.Create && live != nil && isCustom(object):
		return live, reusable(live, change)
	case change.Action == plan.Create && live != nil, change.Action == plan.Patch && live == nil:
		return nil, stale
	case change.Action == plan.Delete && live == nil:
		return nil, nil
	case change.Action == plan.Create:
		desired := manifest{"apiVersion": object.APIVersion, "kind": object.Kind}
		desired.meta().SetNamespace(object.Namespace)
		desired.meta().SetName(object.Name)
		return desired, desired.edit(change.Edits)
	case object.UID != "" && object.UID != live.meta().GetUID(),
		object.ResourceVersion != "" && object.ResourceVersion != live.meta().GetResourceVersion():
		return nil, stale
	case change.Action == plan.Delete:
		return nil, nil
	case change.Action != plan.Patch:
		return nil, fmt.Errorf("%s: unknown action %q", object, change.Action)
	}

	var due []plan.Edit
	for _, edit := range change.Edits {
		now := live.get(edit.Path)
		switch {
		case edit.Unread || same(now, edit.From):
			due = append(due, edit)
		case !same(now, edit.To):
			return nil, fmt.Errorf("%s of %w", edit.Path, stale)
		}
	}
	desired := live.clone()
	if err := desired.edit(due); err != nil {
		return nil, fmt.Errorf("%s: %w", object, err)
	}
	for _, path := range []plan.Path{plan.Field("metadata", "finalizers"), plan.Field("spec", "finalizers")} {
		if !same(live.get(path), desired.get(path)) {
			return nil, fmt.Errorf("refusing to change the finalizers of %s: a repair never does", object)
		}
	}
	return desired, nil
}

func (m manifest) edit(edits []plan.Edit) error {
	for _, edit := range edits {
		if err := m.set(edit.Path, edit.To); err != nil {
			return err
		}
	}
	return nil
}
