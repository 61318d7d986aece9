package neighbours

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/fixtures"
)

// secondService is another way to the backend's pods.
const secondService = "limits"

// addSecondHook registers a hook of someone else's on the backend's pods. It
// guards LimitRanges, which nothing else here writes.
func (s *site) addSecondHook(ctx context.Context, service string, port int32, caBundle []byte) error {
	second, err := fixtures.App{
		Namespace: s.app.Namespace, Name: "limits", Service: service, Group: "limits." + s.app.Group,
		Layout: fixtures.Layout{ServicePort: port},
	}.Build(s.Cluster.Image)
	if err != nil {
		return err
	}
	hook := &second.Validating.Webhooks[0]
	hook.ClientConfig.CABundle = caBundle
	hook.Rules[0].Resources, hook.Rules[0].Operations = []string{"limitranges"}, []admissionv1.OperationType{admissionv1.Create}
	// Its caBundle may have to follow a new certificate, so it is not kept unwritten.
	if err := s.others.Create(ctx, second.Validating); err != nil {
		return err
	}
	guarded := &corev1.LimitRange{ObjectMeta: s.meta(fixtures.ExampleName)}
	s.keepWorking("the second hook", func(ctx context.Context) error { return s.denies(ctx, guarded) })
	return s.awaitCalled(ctx, guarded)
}

func (s *site) addSecondService(ctx context.Context) error {
	return s.others.Create(ctx, &corev1.Service{ObjectMeta: s.meta(secondService), Spec: corev1.ServiceSpec{
		Selector: s.app.Labels(),
		Ports:    []corev1.ServicePort{{Port: 443, TargetPort: intstr.FromInt32(s.app.Port)}},
	}})
}
