package drill

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var registrationKinds = map[snapshot.HookKind]schema.GroupVersionKind{
	snapshot.Validating: kube.ValidatingConfiguration,
	snapshot.Mutating:   kube.MutatingConfiguration,
	snapshot.Conversion: kube.CRD,
	snapshot.Aggregated: kube.APIService,
}

func unfit(reason string) error { return fmt.Errorf("%w: %s", faults.ErrUnfit, reason) }

// target describes a healthy backend, for a fault that spoils the given part. It
// goes by who answers and with which certificate, and by no name.
func (s *site) target(ctx context.Context, name string, part faults.Part) (*faults.Target, error) {
	ports, err := s.examine(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(ports) == 0 || ports[0].Service == nil || len(ports[0].Endpoints()) == 0 {
		return nil, unfit("no pod of this cluster serves it")
	}
	b := ports[0]
	pod := b.Endpoints()[0]
	t := &faults.Target{Namespace: b.Ref.Namespace, Service: b.Ref.Name, Secret: servingSecret(b, pod)}
	t.WorkloadKind, t.Workload, _ = strings.Cut(pod.Workload, "/")
	if !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, t.WorkloadKind) {
		return nil, unfit("no Deployment, StatefulSet or DaemonSet runs its pods")
	}
	verified, ownPod := false, snapshot.Request{Version: "v1", Resource: "pods", Namespace: t.Namespace}
	for _, port := range ports {
		for _, hook := range port.Hooks {
			verified = verified || hook.Verified()
			t.GuardsPods = t.GuardsPods || !hook.FailOpen() && hook.Admits(ownPod, admissionv1.Create)
			if registration := (faults.Registration{Kind: registrationKinds[hook.Kind], Name: hook.Object}); !slices.Contains(t.Hooks, registration) {
				t.Hooks = append(t.Hooks, registration)
			}
		}
	}
	if part == faults.Trust && !verified {
		return nil, unfit("the API server does not verify its certificate")
	}
	return t, nil
}

// examine takes the closer look that a diagnosis keeps for broken backends, which
// also finds a Secret that is read through the API. It returns a backend for each
// port of the Service that hooks use.
func (s *site) examine(ctx context.Context, name string) ([]*backend.Backend, error) {
	snap, err := core.Inspect(ctx, s.cluster.RESTConfig(), core.Options{Thorough: true})
	if err != nil {
		return nil, err
	}
	return lists.Filter(backend.All(snap), func(b *backend.Backend) bool { return b.Name == name }), nil
}

// servingSecret names the Secret that holds the certificate a pod serves and its
// key, or returns "". Of several, it takes one that the pod mounts.
func servingSecret(b *backend.Backend, pod *snapshot.Pod) string {
	handshake := b.Answer(pod)
	if handshake == nil || len(handshake.Chain) == 0 {
		return ""
	}
	leaf, name := handshake.Chain[0], ""
	for _, secret := range b.Namespace.Secrets {
		holds := secret.Certificates().Contains(leaf) && secret.Find(func(e snapshot.Entry) bool { return e.Unlocks(leaf) }) != nil
		if holds && (name == "" || pod.Spec.Mount(secret.Name) != nil) {
			name = secret.Name
		}
	}
	return name
}
