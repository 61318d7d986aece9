package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// WrongSelector makes the Service select no pod.
var WrongSelector = Fault{
	Name: "wrong-selector", Summary: "The Service selects a label that no pod has",
	Cause: diagnose.SelectorMatchesNothing, Part: Selector,
	Act: editService(func(spec *corev1.ServiceSpec) error {
		if len(spec.Selector) == 0 {
			return fmt.Errorf("%w: it has no selector", ErrUnfit)
		}
		spec.Selector[slices.Min(slices.Collect(maps.Keys(spec.Selector)))] = "renamed"
		return nil
	}),
}

// WrongTargetPort aims the Service at ports that no one listens on.
var WrongTargetPort = Fault{
	Name: "wrong-target-port", Summary: "The Service's targetPort is one that the pod does not listen on",
	Cause: diagnose.TargetPortMismatch, Part: TargetPort,
	Act: editService(func(spec *corev1.ServiceSpec) error {
		for n := range spec.Ports {
			spec.Ports[n].TargetPort = intstr.FromInt(unusedPort + n)
		}
		return nil
	}),
}

// WrongServicePort renumbers the Service's ports.
var WrongServicePort = Fault{
	Name: "wrong-service-port", Summary: "The Service stops offering the port that the hooks name",
	Cause: diagnose.ServicePortMismatch, Part: ServicePort,
	Act: editService(func(spec *corev1.ServiceSpec) error {
		for n := range spec.Ports {
			spec.Ports[n].Port = int32(unusedPort + 100 + n)
		}
		return nil
	}),
}

// WrongPath makes the hooks call a path that the backend does not serve.
var WrongPath = Fault{
	Name: "wrong-path", Summary: "The hooks name a path that the backend does not serve",
	Cause: diagnose.WrongPath, Part: Path,
	Unfit: func(t *Target) string {
		if t.registers(kube.APIService) {
			return "an APIService has no path"
		}
		return ""
	},
	Act: editReference("path", "/renamed"),
}

// WrongNamespace makes the hooks look for the Service where it is not.
var WrongNamespace = Fault{
	Name: "wrong-namespace", Summary: "The hooks name a namespace that the Service is not in",
	Cause: diagnose.WrongServiceRef, Part: Reference,
	Act: editReference("namespace", "hard-coded-system"),
}

// unusedPort is below the ephemeral range and conventional for nothing.
const unusedPort = 19700

func editService(edit func(*corev1.ServiceSpec) error) action {
	return thenKillPods(func(ctx context.Context, c *kube.Client, t *Target) error {
		service := t.service()
		return c.Update(ctx, service, func() error { return edit(&service.Spec) })
	})
}

func editReference(field, value string) action {
	return func(ctx context.Context, c *kube.Client, t *Target) error {
		edited := false
		err := t.EditHooks(ctx, c, func(hook kube.Hook) {
			if service := hook.Service(); service != nil {
				service[field], edited = value, true
			}
		})
		if err == nil && !edited {
			return fmt.Errorf("%w: no hook names Service %s", ErrUnfit, t.Service)
		}
		return err
	}
}
