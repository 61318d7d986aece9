// Package faults breaks webhook backends in the ways that people report. A fault
// knows nothing of the fixtures: given a client and a [Target] it acts on any
// install, so use it only on a cluster that you can throw away.
package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// Fault is one way to break a backend.
type Fault struct {
	Name string
	// Summary says what happens, in the words of a report.
	Summary string
	// Cause is what a diagnosis finds if nothing heals the fault. It is empty for
	// one that any install should survive.
	Cause diagnose.ID
	// Part is what the fault breaks. Faults of different parts can be stacked, in
	// the order of [All], and neither undoes the other.
	Part Part
	// Unfit, if set, says why the fault cannot act on a target, or returns "".
	Unfit func(*Target) string
	// Act does the damage. Callers use [Fault.Inject].
	Act func(context.Context, *kube.Client, *Target) error
}

// Part is a piece of a backend.
type Part string

// The parts.
const (
	Certificate Part = "certificate"
	Trust       Part = "trust"
	Selector    Part = "selector"
	TargetPort  Part = "target port"
	ServicePort Part = "service port"
	Reference   Part = "reference"
	Path        Part = "path"
	Pods        Part = "pods"
	// Whole marks a fault that leaves nothing to stack another on.
	Whole Part = "whole"
)

// ErrUnfit means that a fault does not apply to a target, and changed nothing.
var ErrUnfit = errors.New("the fault does not fit")

// Inject breaks the target. Where running pods or their kept-alive connections
// would hide the damage, it deletes the pods and waits until they are gone. It
// does not wait for a failure, since an operator may heal itself.
func (f Fault) Inject(ctx context.Context, c *kube.Client, t *Target) error {
	if f.Unfit != nil {
		if reason := f.Unfit(t); reason != "" {
			return fmt.Errorf("%s: %w: %s", f.Name, ErrUnfit, reason)
		}
	}
	if err := f.Act(ctx, c, t); err != nil {
		return fmt.Errorf("inject %s: %w", f.Name, err)
	}
	return nil
}

// All returns every fault.
func All() []Fault {
	return []Fault{
		SecretDeleted, SecretBlanked, KeyMismatched,
		CertExpired, CertNotYetValid, CertExpiring, CertForWrongName, CertForClients, CAExpired, CARegenerated,
		CARotated, WrongCAInSecret, CABundleReset, CABundleGarbled,
		WrongSelector, WrongTargetPort, WrongServicePort, WrongPath, WrongNamespace,
		PodsLost, ScaledToZero, SelfDeadlock, Uninstalled,
	}
}

// Stacks reports whether two faults can be in effect on one backend at once.
func Stacks(a, b Fault) bool {
	return a.Part != b.Part && a.Part != Whole && b.Part != Whole
}
