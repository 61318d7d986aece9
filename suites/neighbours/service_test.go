package neighbours

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

const sidecar = "api"

// addSidecar gives the pods that are yet to be installed a second container.
func (s *site) addSidecar() {
	s.Fixture.Pod().Containers = append(s.Fixture.Pod().Containers, s.apiContainer(sidecar, 7443))
}

// addPort has the backend's Service lead to an API container too.
func (s *site) addPort(ctx context.Context, container string, port int32) error {
	err := edit(ctx, s, s.service(), func(service *corev1.Service) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: container, Port: port, TargetPort: intstr.FromString(container)})
	})
	if err != nil {
		return err
	}
	reach := func(ctx context.Context) error {
		_, err := s.others.CoreV1().Services(s.app.Namespace).ProxyGet("http", s.app.Service, strconv.Itoa(int(port)), "/apis/"+apiOf(container), nil).DoRaw(ctx)
		return err
	}
	s.keepWorking(fmt.Sprintf("port %d of the Service", port), reach)

	// A port that is merely late must not be recorded as one that never worked.
	service := s.service()
	if err := s.others.Get(ctx, service); err != nil {
		return err
	}
	pods, err := s.others.Pods(ctx, s.app.Namespace, labels.SelectorFromSet(service.Spec.Selector))
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if kube.Ready(&pod) && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == container }) {
			return kube.Await(ctx, reach)
		}
	}
	return nil
}

// addPodsBehindService runs other pods under whatever the Service selects, for a
// port of their own.
func (s *site) addPodsBehindService(ctx context.Context) error {
	service := s.service()
	if err := s.others.Get(ctx, service); err != nil {
		return err
	}
	template := s.podTemplate("website")
	maps.Copy(template.Labels, service.Spec.Selector)
	// A hook that blocks pods says so here, where a Deployment would only wait.
	if _, err := s.others.DryRun(ctx, &corev1.Pod{ObjectMeta: s.meta("website"), Spec: template.Spec}); err != nil {
		return err
	}
	if err := s.runDeployment(ctx, template); err != nil {
		return err
	}
	return s.addPort(ctx, template.Spec.Containers[0].Name, 80)
}

// nameTargetPort keeps the hook's calls from pods that have no such port. It
// leaves a wrong targetPort wrong.
func (s *site) nameTargetPort() {
	if port := &s.Fixture.Service.Spec.Ports[0]; port.TargetPort == intstr.FromInt32(s.app.Port) {
		port.TargetPort = intstr.FromString(s.Fixture.Container().Ports[0].Name)
	}
}
