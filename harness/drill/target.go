package drill

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

func registrationOf(hook *snapshot.Hook) faults.Registration {
	return faults.Registration{Kind: backend.ResourceOf(hook.Kind).WithVersion("v1").GroupVersion().WithKind(string(hook.Kind)), Name: hook.Object}
}

func unfit(reason string) error { return fmt.Errorf("%w: %s", faults.ErrUnfit, reason) }

// target describes a healthy backend, for a fault that breaks the given part.
func (e *environment) target(ctx context.Context, name string, part faults.Part) (*faults.Target, error) {
	// A diagnosis keeps this closer look for broken backends. It also finds a Secret that
	// is read through the API.
	snap, err := core.Inspect(ctx, e.cluster.RESTConfig(), core.Options{Thorough: true})
	if err != nil {
		return nil, err
	}
	ports := lists.Filter(backend.All(snap), func(b *backend.Backend) bool { return b.Name == name })
	if len(ports) == 0 || len(ports[0].Endpoints()) == 0 {
		return nil, unfit("no pod of this cluster serves it")
	}
	f := backend.Of(ports[0])
	if len(f.Workloads) == 0 || f.Workloads[0].Kind == "Job" {
		return nil, unfit("no Deployment, StatefulSet or DaemonSet runs its pods")
	}
	w := f.Workloads[0]
	t := &faults.Target{Namespace: f.Ref.Namespace, Service: f.Ref.Name, Workload: w.Name, WorkloadKind: w.Kind, GuardsPods: f.MayBlock(backend.PodWrite, w)}
	// A name is no reason to break a Secret.
	if f.Secret != nil && f.Secret.Holds(f.Served) && !f.Secret.Split {
		t.Secret = f.Secret.Name
	}
	hooks := backend.HooksCalling(snap, f.Service)
	if part == faults.Trust && !slices.ContainsFunc(hooks, backend.VerifiesTLS) {
		return nil, unfit("the API server does not verify its certificate")
	}
	t.Hooks = lists.Distinct(lists.Map(hooks, registrationOf))
	return t, nil
}
