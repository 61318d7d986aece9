package repair

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// applier makes the writes of a fix or an undo.
type applier struct {
	cluster
	// journal is nil in a dry run.
	journal  *journal
	progress func(string)
	// turns holds a mutex for each object, so that our own writes do not
	// conflict with each other.
	turns sync.Map
	// ended returns when it was first noticed that the run had to end.
	ended func() time.Time
}

func newApplier(config *rest.Config, progress func(string)) (*applier, error) {
	c, err := connect(config)
	var turn sync.Mutex
	return &applier{cluster: c, ended: sync.OnceValue(time.Now), progress: func(message string) {
		turn.Lock()
		defer turn.Unlock()
		if progress != nil {
			progress(message)
		}
	}}, err
}

// open gives the applier the journal without which it makes only dry runs.
func (a *applier) open(ctx context.Context, stateDir string) error {
	id, err := a.identity(ctx)
	if err == nil {
		a.journal, err = openJournal(ctx, stateDir, id, a.progress)
	}
	return err
}

// write is the way of one object from whatever it is now to what is wanted.
type write struct {
	object plan.Object
	// want checks the preconditions against the live object, and returns it as
	// it should be. It is asked again after every failure.
	want func(live manifest) (manifest, error)
	// announce, if set, must succeed before each real request.
	announce func(live, expected manifest) error
	// ours are the hooks that the write may be exempted from if they fail.
	ours []snapshot.HookRef
	// former is the deleted object that the write creates again, if any.
	former manifest

	owed []*handBack
	// expected is the object as the dry run would have stored it.
	expected manifest
	passed   bool
	// unsure is set once a real request has gone unanswered.
	unsure bool
}

// blockedError is a write that the API server refused because it could not
// call a webhook.
type blockedError struct {
	symptom.Match
	object plan.Object
}

func (e *blockedError) Error() string {
	return fmt.Sprintf("webhook %s blocks the write to %s: %s", e.Hook, e.object, e.Text)
}

// among returns the hooks that an exemption would have to be added to. It is
// no use where a working webhook denied the request and only quoted the failure.
func (e *blockedError) among(hooks []snapshot.HookRef) []snapshot.HookRef {
	return slices.DeleteFunc(slices.Clone(hooks), func(hook snapshot.HookRef) bool {
		return e.Via != "" || hook.Name != e.Hook || !isAdmission(hook)
	})
}

// write makes a write and its follow-ups, in one turn and under one exemption. It
// returns the object as it was stored.
func (a *applier) write(ctx context.Context, w *write) (stored manifest, err error) {
	var written bool
	err = a.retryWrite(ctx, w.object, w.ours, func() (again bool, err error) {
		if !written {
			if stored, again, err = a.try(ctx, w); err != nil {
				return again, err
			}
			written = true
		}
		return a.tryHandBack(ctx, w.object)
	})
	switch {
	case err != nil && written:
		// The write stands, and the end of the run tries the rest again.
		a.progress(fmt.Sprintf("could not hand back the fields of %s: %v", w.object, err))
		return stored, nil
	case err != nil && !w.unsure:
		if failure := a.journal.settle(w.owed); failure != nil {
			return nil, errors.Join(err, failure)
		}
	}
	return stored, err
}

// retryWrite repeats a request about an object while that is worth it, and exempts it
// from those of our hooks that block it.
func (a *applier) retryWrite(ctx context.Context, object plan.Object, ours []snapshot.HookRef, try func() (again bool, err error)) error {
	turn, _ := a.turns.LoadOrStore(bare(object), new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()

	var exempted []string
	defer func() {
		if len(exempted) > 0 {
			a.liftExemptions(ctx, func(e exemption) bool { return e.Object == bare(object) })
		}
	}()
	for backoff := retries; ; {
		again, err := try()
		if err == nil {
			return nil
		}
		if blocked, ok := errors.AsType[*blockedError](err); ok {
			// Once exempted, it is only a matter of the API server noticing.
			hooks := blocked.among(ours)
			if again = len(hooks) > 0; again && !slices.Contains(exempted, blocked.Hook) {
				exempted, backoff = append(exempted, blocked.Hook), retries
				if err := a.exempt(ctx, object, hooks, ours); err != nil {
					return err
				}
			}
		}
		if !again || backoff.Steps == 0 || pause(ctx, backoff.Step()) != nil {
			return err
		}
	}
}

// try reads, makes a dry run, announces and writes, once. It reports whether its
// error is worth another try.
func (a *applier) try(ctx context.Context, w *write) (stored manifest, again bool, err error) {
	live, desired, err := a.resolve(ctx, w)
	if err != nil || reflect.DeepEqual(live, desired) {
		return live, false, err
	}
	// Only one dry run keeps the time between read and write short, which
	// matters for a Deployment whose status changes all the while.
	if !w.passed {
		if w.expected, err = a.dryRun(ctx, w.object, live, desired); err != nil {
			return nil, worthRetrying(err), err
		}
		w.passed = true
	}
	if w.announce != nil {
		if err := w.announce(live, w.expected); err != nil {
			return nil, false, err
		}
	}
	if desired != nil {
		if err := a.owe(w, live); err != nil {
			return nil, false, err
		}
	}
	if stored, err = a.send(ctx, w.object, live, desired); err != nil {
		err = refusal(err, w.object, live, desired)
		_, blocked := errors.AsType[*blockedError](err)
		w.unsure = w.unsure || !blocked && unanswered(err)
		return nil, worthRetrying(err), err
	}
	return stored, false, nil
}

// worthRetrying includes what another writer may have done since the read.
func worthRetrying(err error) bool {
	return transient(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// resolve reads the object and works out what it should become.
func (a *applier) resolve(ctx context.Context, w *write) (live, desired manifest, err error) {
	if live, err = a.get(ctx, w.object); err != nil {
		return nil, nil, err
	}
	desired, err = w.want(live)
	return live, desired, err
}

// dryRun makes a write as a dry run, and returns what would be stored: that
// is desired with the API server's defaults and the webhooks' mutations.
func (a *applier) dryRun(ctx context.Context, object plan.Object, live, desired manifest) (manifest, error) {
	if isSecret(object) {
		return desired, a.dryRunSecret(ctx, object, live, desired)
	}
	stored, err := a.send(ctx, object, live, desired, metav1.DryRunAll)
	if lacksDryRun(err) {
		return desired, nil
	}
	return stored, refusal(err, object, live, desired)
}

// lacksDryRun recognises a webhook with side effects. Only the real write will tell.
func lacksDryRun(err error) bool {
	return err != nil && strings.Contains(err.Error(), "does not support dry run")
}

// dryRunSecret sends placeholders for the values. A webhook is shown the
// stored object beside a patch or a deletion, so when no real write is to follow
// it tries the creation of a look-alike instead.
func (a *applier) dryRunSecret(ctx context.Context, object plan.Object, live, desired manifest) error {
	from, to := live, desired.clone()
	if a.journal == nil && live != nil {
		if from = nil; to == nil {
			to = live.clone()
		}
		to = recreatable(to)
		// kubectl keeps a copy of the values in an annotation.
		unstructured.RemoveNestedField(to, "metadata", "annotations")
	}
	for key, value := range secretData(to) {
		if from == nil || value != secretData(from)[key] {
			secretData(to)[key] = base64.StdEncoding.EncodeToString([]byte("{}"))
		}
	}
	_, err := a.send(ctx, object, from, to, metav1.DryRunAll)
	if err == nil || apierrors.IsAlreadyExists(err) { // That is checked after admission.
		return nil
	}
	if match, _ := symptom.Parse(err.Error()); match.Symptom == symptom.Denied {
		return nil // It may be the placeholders that the webhook dislikes.
	}
	return refusal(err, object, live, desired)
}

func secretData(secret manifest) map[string]any {
	data, _ := secret["data"].(map[string]any)
	return data
}

// refusal names the object in a write's error, and the hook if one blocked it.
func refusal(err error, object plan.Object, live, desired manifest) error {
	if err == nil {
		return nil
	}
	if isSecret(object) {
		err = redact(err, live, desired)
	}
	if match, ok := symptom.Parse(err.Error()); ok && match.Hook != "" && match.Symptom != symptom.Denied {
		return &blockedError{Match: match, object: object}
	}
	return fmt.Errorf("write %s: %w", object, err)
}

// minSecret is the length below which a value is not looked for in an error,
// where it would match ordinary words.
const minSecret = 6

// redact withholds what the API server said if it quotes a Secret, as a webhook
// that echoes its request does.
func redact(err error, secrets ...manifest) error {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	status := failure.Status()
	for _, secret := range secrets {
		for _, value := range secretData(secret) {
			encoded, _ := value.(string)
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			for _, part := range append(strings.Split(string(decoded), "\n"), encoded) {
				if len(part) >= minSecret {
					status.Message = strings.ReplaceAll(status.Message, part, "(not shown)")
				}
			}
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// recreatable returns an object without what the API server filled in.
func recreatable(object manifest) manifest {
	object = object.clone()
	delete(object, "status")
	metadata, _ := object["metadata"].(map[string]any)
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		delete(metadata, key)
	}
	return object
}
