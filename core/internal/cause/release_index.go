package cause

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// releaseIndex arranges a whole release once, so that the search for what one broken
// backend lacks does not grow with the others.
type releaseIndex struct {
	// alike has the workloads of each namespace, and of [backend.Anywhere].
	alike map[string]map[traits][]*snapshot.Workload
	// naming has the workloads that name an object, in a rule or a setting, by the
	// namespace in which they may act on it (none for all) and its name.
	naming map[[2]string][]*snapshot.Workload
	// servers are the workloads of each namespace that are not Jobs, and minters
	// its Jobs that name a Secret and may write one.
	servers, minters map[string][]*snapshot.Workload
	// groups are the API groups on which any workload has a right.
	groups map[string]bool

	// called are the Services that hooks call, and calledIn their namespaces.
	called   map[*snapshot.Service]bool
	calledIn map[string]bool
	// namesakes has the first Service of each name.
	namesakes map[string]*snapshot.Service
	// spare has the first Service that is for a webhook and that no hook calls, and
	// taken the first that one does.
	spare, taken map[berth]*snapshot.Service
	// affixed has the Services by their name, and by each ending of it, as in "-svc".
	affixed map[berth]map[string][]*snapshot.Service
}

// berth is a Service's port in a namespace, or [backend.Anywhere].
type berth struct {
	namespace string
	port      int32
}

// traits is all that a manifestCheck asks of a workload that has no link to the backend.
// Workloads with the same traits give the same answers.
type traits struct {
	job, runs, mentions, reviewed bool
	rights                        snapshot.Rights
	// leaves has a digit for each of the powers.
	leaves string
}

// powers are the accesses that forecasts ask about.
var powers = []backend.Access{
	{Verbs: creating, GroupResource: secrets}, {Verbs: changing, GroupResource: secrets},
	{Verbs: creating, GroupResource: deployments}, {Verbs: changing, GroupResource: deployments},
	{Verbs: creating, GroupResource: services},
	{Verbs: changing, GroupResource: snapshot.Validating.Resource()}, {Verbs: changing, GroupResource: snapshot.Mutating.Resource()},
	{Verbs: changing, GroupResource: snapshot.Conversion.Resource()}, {Verbs: changing, GroupResource: snapshot.Aggregated.Resource()},
}

var (
	pods        = corev1.Resource("pods")
	secrets     = corev1.Resource("secrets")
	services    = corev1.Resource("services")
	deployments = schema.GroupResource{Group: "apps", Resource: "deployments"}
)

func traitsOf(release *backend.Release, w *snapshot.Workload) traits {
	t := traits{job: w.Kind == "Job", runs: w.Replicas > 0, mentions: len(w.Template.Mentions) > 0, reviewed: w.Rights != nil}
	if t.reviewed {
		t.rights = *w.Rights
	}
	for _, access := range powers {
		if access.Group == "" || access.GroupResource == deployments {
			access.Namespace = w.Namespace
		}
		t.leaves += strconv.Itoa(int(release.Allows(w, access)))
	}
	return t
}

// indexRelease returns nil for a cluster.
func indexRelease(backends []*backend.Backend) *releaseIndex {
	if len(backends) == 0 || backends[0].Release == nil {
		return nil
	}
	snap, release := backends[0].Snapshot, backends[0].Release
	c := &releaseIndex{
		alike: map[string]map[traits][]*snapshot.Workload{}, naming: map[[2]string][]*snapshot.Workload{},
		servers: map[string][]*snapshot.Workload{}, minters: map[string][]*snapshot.Workload{}, groups: map[string]bool{},
		called: map[*snapshot.Service]bool{}, calledIn: map[string]bool{}, namesakes: map[string]*snapshot.Service{},
		spare: map[berth]*snapshot.Service{}, taken: map[berth]*snapshot.Service{}, affixed: map[berth]map[string][]*snapshot.Service{},
	}
	for _, w := range snap.Release.Workloads {
		c.addWorkload(release, w)
	}
	for _, hook := range snap.Hooks {
		if ref := hook.Service; ref != nil {
			if service := snap.Namespace(ref.Namespace).Service(ref.Name); !service.Absent {
				c.called[service], c.calledIn[ref.Namespace] = true, true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snap.Namespaces)) {
		for _, service := range snap.Namespaces[name].Services {
			if !service.Absent {
				c.addService(service)
			}
		}
	}
	return c
}

func (c *releaseIndex) addWorkload(release *backend.Release, w *snapshot.Workload) {
	t := traitsOf(release, w)
	file(c.alike, w.Namespace, t, w)
	file(c.alike, backend.Anywhere, t, w)
	if !t.job {
		c.servers[w.Namespace] = append(c.servers[w.Namespace], w)
	} else if t.mentions && t.rights.Secrets {
		c.minters[w.Namespace] = append(c.minters[w.Namespace], w)
	}
	for _, grant := range release.GrantsOf(w) {
		var names []string
		if !t.reviewed || t.rights.Secrets {
			names = slices.Clone(w.Template.Mentions)
		}
		for _, rule := range grant.Rules {
			names = append(names, rule.ResourceNames...)
			for _, group := range rule.APIGroups {
				c.groups[group] = true
			}
		}
		for _, name := range names {
			key := [2]string{grant.Namespace, name}
			c.naming[key] = append(c.naming[key], w)
		}
	}
}

func (c *releaseIndex) addService(service *snapshot.Service) {
	c.namesakes[service.Name] = cmp.Or(c.namesakes[service.Name], service)
	forWebhook := webhookPortName.MatchString(service.Name) || slices.ContainsFunc(service.Ports, func(p corev1.ServicePort) bool {
		return webhookPortName.MatchString(p.Name + p.TargetPort.StrVal)
	})
	for _, port := range lists.Filter(service.Ports, func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolTCP }) {
		for _, at := range []berth{{service.Namespace, port.Port}, {backend.Anywhere, port.Port}} {
			if c.called[service] {
				c.taken[at] = cmp.Or(c.taken[at], service)
			} else if forWebhook {
				c.spare[at] = cmp.Or(c.spare[at], service)
			}
			file(c.affixed, at, service.Name, service)
			for _, ending := range endings(service.Name) {
				file(c.affixed, at, "-"+ending, service)
			}
		}
	}
}

func file[A, B comparable, V any](lists map[A]map[B][]V, a A, b B, value V) {
	if lists[a] == nil {
		lists[a] = map[B][]V{}
	}
	lists[a][b] = append(lists[a][b], value)
}

// endings lists what follows each hyphen of a name, if it could be a Service's.
func endings(name string) (all []string) {
	name = name[max(0, len(name)-validation.DNS1123LabelMaxLength-1):]
	for i := range len(name) {
		if name[i] == '-' {
			all = append(all, name[i+1:])
		}
	}
	return all
}

// actors yields the workloads that may do something for the backend: its own, those
// that name one of the objects, and one of each sort of the rest of its namespace.
// The likeliest come first.
func (q manifestCheck) actors(objects ...string) iter.Seq[*snapshot.Workload] {
	return func(yield func(*snapshot.Workload) bool) {
		in := backend.Anywhere
		if q.Ref != nil {
			in = q.Ref.Namespace
		}
		lists := [][]*snapshot.Workload{q.Workloads, q.Namespace.Workloads}
		for _, name := range objects {
			lists = append(lists, q.releaseIndex.naming[[2]string{in, name}], q.releaseIndex.naming[[2]string{"", name}])
		}
		for _, alike := range q.releaseIndex.alike[in] {
			// A linked workload may be waiting for the Secret, and so cannot speak for the rest.
			if i := slices.IndexFunc(alike, func(w *snapshot.Workload) bool { return !slices.Contains(q.Namespace.Workloads, w) }); i >= 0 {
				lists = append(lists, alike[i:i+1])
			}
		}
		for _, workloads := range lists {
			for _, w := range workloads {
				if !yield(w) {
					return
				}
			}
		}
	}
}
