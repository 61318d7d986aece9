package main

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "example.com/widget-operator/api/v1"
)

// reconciler keeps each Widget's area up to date.
type reconciler struct{ client client.Client }

func (r reconciler) Reconcile(ctx context.Context, widget *v1.Widget) (reconcile.Result, error) {
	width, height, err := widget.Spec.Dimensions()
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	widget.Status.Area = width * height
	return reconcile.Result{}, r.client.Status().Update(ctx, widget)
}

// rules are the admission webhooks.
type rules struct{}

const maxSide = 100

func (rules) Default(_ context.Context, widget *v1.Widget) error {
	widget.Spec.Color = cmp.Or(widget.Spec.Color, "grey")
	return nil
}

func (rules) ValidateCreate(_ context.Context, widget *v1.Widget) (admission.Warnings, error) {
	width, height, err := widget.Spec.Dimensions()
	if err == nil && max(width, height) > maxSide {
		err = fmt.Errorf("no side of a Widget may be longer than %d", maxSide)
	}
	return nil, err
}

func (r rules) ValidateUpdate(ctx context.Context, _, widget *v1.Widget) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, widget)
}

func (rules) ValidateDelete(context.Context, *v1.Widget) (admission.Warnings, error) { return nil, nil }
