package repair

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

const conditionPrefix = "tenterhook-temporary-"

// exemption is a temporary match condition that lets one user write one object
// past a webhook that the API server cannot call.
type exemption struct {
	Hook snapshot.HookRef `json:"hook"`
	// Condition is the match condition's name.
	Condition string      `json:"condition"`
	Object    plan.Object `json:"object"`
}

func (e exemption) path() plan.Path {
	return plan.Field("webhooks").Named(e.Hook.Name).Field("matchConditions").Named(e.Condition)
}

func configuration(kind snapshot.HookKind, name string) plan.Object {
	return plan.Object{APIVersion: "admissionregistration.k8s.io/v1", Kind: string(kind), Name: name}
}

// selfReview tells users their own name, and stores nothing. A hook on every kind
// blocks it too, and its exemption cannot name the user.
var selfReview = plan.Object{APIVersion: "authentication.k8s.io/v1", Kind: "SelfSubjectReview"}

// exempt lets the present user write an object past hooks, which are among ours.
func (a *applier) exempt(ctx context.Context, object plan.Object, hooks, ours []snapshot.HookRef) (err error) {
	var user string
	if object != selfReview {
		if user, err = a.username(ctx, ours); err != nil {
			return fmt.Errorf("exempt %s from webhook %s: %w", object, hooks[0].Name, err)
		}
	}
	expression := exemptionExpression(user, object)
	name := fmt.Sprintf("%s%.6x", conditionPrefix, sha256.Sum256([]byte(expression)))
	for _, hook := range hooks {
		a.progress(fmt.Sprintf("exempting one write to %s from webhook %s, which blocks it", object, hook.Name))
		if err := a.addCondition(ctx, exemption{Hook: hook, Condition: name, Object: bare(object)}, expression); err != nil {
			return err
		}
	}
	return nil
}

// addCondition records an exemption, and then makes it.
func (a *applier) addCondition(ctx context.Context, e exemption, expression string) error {
	if err := a.journal.update(func(r *record) { r.Exemptions = append(r.Exemptions, e) }); err != nil {
		return err
	}
	return a.setCondition(ctx, e, map[string]any{"name": e.Condition, "expression": expression})
}

// exemptionExpression is false, which skips the webhook, for one user's writes
// to one object.
func exemptionExpression(user string, object plan.Object) string {
	resource := object.Resource()
	var terms []string
	for _, term := range [][2]string{
		{"userInfo.username", user},
		{"resource.group", resource.Group},
		{"resource.resource", resource.Resource},
		{"namespace", object.Namespace},
		{"name", object.Name},
	} {
		field, value := "request."+term[0], term[1]
		switch {
		case strings.HasPrefix(term[0], "resource."):
			terms = append(terms, field+" == "+strconv.Quote(value))
		case value != "":
			// An empty field is absent, and reading it would fail the request.
			terms = append(terms, "has("+field+") && "+field+" == "+strconv.Quote(value))
		}
	}
	return "!(" + strings.Join(terms, " && ") + ")"
}

func (a *applier) username(ctx context.Context, ours []snapshot.HookRef) (string, error) {
	var name string
	err := a.retryWrite(ctx, selfReview, ours, func() (bool, error) {
		review, err := a.at(selfReview).Create(ctx, manifest{"apiVersion": selfReview.APIVersion, "kind": selfReview.Kind}.meta(), metav1.CreateOptions{})
		if err == nil {
			name, _ = manifest(review.Object).get(plan.Field("status", "userInfo", "username")).(string)
		}
		return transient(err), refusal(err, selfReview, nil, nil)
	})
	if err == nil && name == "" {
		err = errors.New("it gave no name")
	}
	if err != nil {
		return "", fmt.Errorf("ask the API server who we are: %w", err)
	}
	return name, nil
}

// setCondition adds an exemption's match condition, or removes it if nil.
func (a *applier) setCondition(ctx context.Context, e exemption, condition any) error {
	_, err := a.write(ctx, &write{
		object: configuration(e.Hook.Kind, e.Hook.Object),
		want: func(live manifest) (manifest, error) {
			if live.get(plan.Field("webhooks").Named(e.Hook.Name)) == nil {
				return live, nil
			}
			desired := live.clone()
			return desired, desired.set(e.path(), condition)
		},
	})
	return err
}

// liftExemptions removes the exemptions that match, even after an interrupt.
// One that cannot be removed stays on record, where [applier.leftovers] finds it.
func (a *applier) liftExemptions(ctx context.Context, match func(exemption) bool) {
	lasting, cancel := a.outlast(ctx, Grace)
	defer cancel()

	for _, e := range a.journal.exemptions() {
		if !match(e) {
			continue
		}
		err := a.setCondition(lasting, e, nil)
		if err == nil {
			err = a.journal.update(func(r *record) {
				r.Exemptions = slices.DeleteFunc(r.Exemptions, func(other exemption) bool { return other == e })
			})
		}
		if err != nil {
			a.progress(fmt.Sprintf("could not remove match condition %s: %v", e.Condition, err))
		}
	}
}

// leftovers tidies up all that is on record, even after an interrupt.
func (a *applier) leftovers(ctx context.Context) error {
	ctx, cancel := a.outlast(ctx, Grace)
	defer cancel()
	// Handing back may itself need an exemption.
	err := a.handBackAll(ctx)
	return cmp.Or(a.endExemptions(ctx), err)
}

// endExemptions removes every exemption on record, and fails if one remains.
func (a *applier) endExemptions(ctx context.Context) error {
	a.liftExemptions(ctx, func(exemption) bool { return true })
	if left := a.journal.exemptions(); len(left) > 0 {
		return fmt.Errorf("temporary match condition %s is still on %s; run fix or undo again to remove it",
			left[0].Condition, configuration(left[0].Hook.Kind, left[0].Hook.Object))
	}
	return nil
}

func (j *journal) exemptions() []exemption {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.record.Exemptions)
}
