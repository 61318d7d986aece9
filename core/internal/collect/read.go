package collect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// width is how many backends are read at a time.
const width = 8

// Reader fills one Snapshot from a cluster, in two steps. [Reader.Read] costs
// three requests for a healthy backend, whatever else the cluster holds;
// [Reader.ReadDetails] fetches the rest for the few that look broken.
type Reader struct {
	api  *api.Client
	snap *Builder

	// Backends share objects, and each is asked for once.
	secrets  pace.Memo[string, struct{}]
	pods     pace.Memo[string, []*snapshot.Pod]
	services pace.Memo[string, []*snapshot.Service]
	gateways pace.Memo[schema.GroupVersionResource, []*snapshot.Use]
}

// NewReader returns a Reader for one Snapshot of a cluster.
func NewReader(client *api.Client) *Reader { return &Reader{api: client, snap: NewBuilder()} }

// Read returns the cluster's hooks, each with its Service, pods and mounted
// Secrets. Given the names of configurations, CRDs or APIServices, it reads the
// backends of those alone. What it is not allowed to read is recorded as
// unchecked; an error means that the cluster cannot be used at all.
func (r *Reader) Read(ctx context.Context, objects []string) (*Builder, error) {
	if err := r.readRegistrations(ctx, objects); err != nil {
		return nil, err
	}
	pace.Each(width, lists.Filter(r.snap.Hooks, func(h *snapshot.Hook) bool { return h.URL != "" }), func(h *snapshot.Hook) { r.locate(ctx, h) })

	var services []snapshot.ServiceRef
	for _, b := range backend.All(r.snap.Snapshot) {
		if b.Ref != nil {
			services = append(services, snapshot.ServiceRef{Namespace: b.Ref.Namespace, Name: b.Ref.Name})
		}
	}
	pace.Each(width, slices.Compact(services), func(ref snapshot.ServiceRef) { r.readService(ctx, ref) })
	return r.snap, ctx.Err()
}

func (r *Reader) readRegistrations(ctx context.Context, objects []string) error {
	registered := map[string]bool{}
	add := func(object metav1.Object) {
		r.snap.Add(object, nil)
		r.snap.update(func() { registered[object.GetName()] = true })
	}

	var failure error
	complete := true
	list := func(resource schema.GroupVersionResource) {
		err := r.api.List(ctx, api.Query{Resource: resource}, add)
		if apierrors.IsForbidden(err) {
			r.snap.NoteUnchecked(Failed(resource.Resource, err, "list", resource.Resource, ""))
			r.snap.update(func() { complete = false })
			for _, name := range objects {
				if object, err := r.api.Get(ctx, api.Query{Resource: resource}, path.Base(name)); err == nil {
					add(object)
				}
			}
		} else if err != nil {
			r.snap.update(func() { failure = fmt.Errorf("list %s: %w", resource.Resource, err) })
		}
	}
	pace.All(
		func() {
			pace.Each(width, snapshot.HookKinds, func(kind snapshot.HookKind) { list(backend.ResourceOf(kind).WithVersion("v1")) })
		},
		func() { r.snap.Version = r.api.Version(ctx) },
	)

	// What could not be listed may be there.
	if !complete {
		r.snap.crds = nil
	}
	r.snap.Narrow(objects, func(name string) bool { return registered[name] || !complete })
	return failure
}

// locate links a URL to the Service of this cluster that it leads to, if any.
func (r *Reader) locate(ctx context.Context, hook *snapshot.Hook) {
	host, port := backend.HostOf(hook), defaultPort
	if explicit, err := strconv.Atoi(backend.URLOf(hook).Port()); err == nil {
		port = explicit
	}
	if ip := net.ParseIP(host); ip != nil {
		// Without the right to list Services, the hook is taken to be external.
		services, _ := r.listServices(ctx, metav1.NamespaceAll)
		if i := slices.IndexFunc(services, func(s *snapshot.Service) bool { return ip.Equal(net.ParseIP(s.ClusterIP)) }); i >= 0 {
			hook.Service = new(backend.RefTo(services[i], int32(port)))
		}
	} else if parts := strings.Split(host, "."); len(parts) > 2 && parts[2] == "svc" {
		hook.Service = &snapshot.ServiceRef{Namespace: parts[1], Name: parts[0], Port: int32(port)}
	}
}

func (r *Reader) listServices(ctx context.Context, namespace string) ([]*snapshot.Service, error) {
	return r.services.Get(namespace, func() (services []*snapshot.Service, err error) {
		err = r.api.List(ctx, api.Core("services", namespace), func(object metav1.Object) {
			services = append(services, serviceOf(object.(*corev1.Service), nil))
		})
		return services, err
	})
}

func (r *Reader) readService(ctx context.Context, ref snapshot.ServiceRef) {
	object, err := r.api.Get(ctx, api.Core("services", ref.Namespace), ref.Name)
	switch {
	case apierrors.IsNotFound(err):
		r.snap.addService(&snapshot.Service{Meta: snapshot.Meta{Namespace: ref.Namespace, Name: ref.Name}, Absent: true})
	case err != nil:
		r.snap.NoteUnchecked(Failed("Service "+ref.String(), err, "get", "services", ref.Namespace))
	default:
		r.snap.addUses(usesOf(object))
		r.readBehind(ctx, serviceOf(object.(*corev1.Service), nil))
	}
}

// readBehind adds a Service with its pods, or else with a count of its endpoints.
func (r *Reader) readBehind(ctx context.Context, service *snapshot.Service) {
	service = r.snap.addService(service)
	if service.ExternalName != "" {
		return
	}
	if len(service.Selector) > 0 {
		if _, err := r.readPods(ctx, service.Namespace, labels.Set(service.Selector).String()); err == nil {
			r.snap.update(func() { service.PodsKnown = true })
			return
		}
	}
	ready, empty := 0, lists.Filter(service.Ports, func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolTCP })
	query := api.Query{
		Resource:  discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
		Namespace: service.Namespace,
		Labels:    discoveryv1.LabelServiceName + "=" + service.Name,
	}
	err := r.list(ctx, query, func(object metav1.Object) {
		slice := object.(*discoveryv1.EndpointSlice)
		count := len(lists.Filter(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }))
		ready += count
		empty = slices.DeleteFunc(empty, func(port corev1.ServicePort) bool {
			return count > 0 && slices.ContainsFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == port.Name })
		})
	})
	if err == nil {
		r.snap.update(func() {
			service.Endpoints, service.EmptyPorts = &ready, lists.Map(empty, func(p corev1.ServicePort) int32 { return p.Port })
		})
	}
}

// readPods adds the pods that match a selector, and the Secrets that they mount.
func (r *Reader) readPods(ctx context.Context, namespace, selector string) ([]*snapshot.Pod, error) {
	return r.pods.Get(namespace+"/"+selector, func() (pods []*snapshot.Pod, err error) {
		query := api.Core("pods", namespace)
		query.Labels = selector
		err = r.list(ctx, query, func(object metav1.Object) {
			if pod := podOf(object.(*corev1.Pod)); !pod.Leaving {
				pods = append(pods, r.snap.addPod(pod))
			}
		})
		for _, pod := range pods {
			r.readMounts(ctx, namespace, &pod.Spec, backend.Running(pod))
		}
		return pods, err
	})
}

// readMounts reads the mounted Secrets that may hold the serving certificate. A
// database password is none of our business, unless nothing else is mounted or
// the pod has not started.
func (r *Reader) readMounts(ctx context.Context, namespace string, spec *snapshot.PodSpec, running bool) {
	anyForTLS := slices.ContainsFunc(spec.Mounts, func(m snapshot.Mount) bool { return m.Purpose > snapshot.Unrelated })
	for _, mount := range spec.Mounts {
		if mount.Purpose > snapshot.Unrelated || !anyForTLS && !running {
			r.readSecret(ctx, namespace, mount.Secret)
		}
	}
}

func (r *Reader) readSecret(ctx context.Context, namespace, name string) {
	_, _ = r.secrets.Get(namespace+"/"+name, func() (none struct{}, _ error) {
		object, err := r.api.Get(ctx, api.Core("secrets", namespace), name)
		switch {
		case apierrors.IsNotFound(err):
			r.snap.addSecret(&snapshot.Secret{Meta: snapshot.Meta{Namespace: namespace, Name: name}, Absent: true})
		case err != nil:
			r.snap.NoteUnchecked(Failed("Secret "+namespace+"/"+name, err, "get", "secrets", namespace))
		default:
			r.snap.Add(object, nil)
		}
		return none, nil
	})
}

// list records a failed listing as unchecked.
func (r *Reader) list(ctx context.Context, query api.Query, each func(metav1.Object)) error {
	return r.listed(query, r.api.List(ctx, query, each))
}

func (r *Reader) listed(query api.Query, err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		what := query.Resource.Resource + " of every namespace"
		if query.Namespace != "" {
			what = query.Resource.Resource + " of namespace " + query.Namespace
		}
		r.snap.NoteUnchecked(Failed(what, err, "list", query.Resource.GroupResource().String(), query.Namespace))
	}
	return err
}
