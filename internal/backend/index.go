package backend

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// index finds the objects of a Snapshot that are linked to a backend, so that the work
// for one backend does not grow with the others. Most backends need few of its parts.
type index struct {
	hooks     func() links[*snapshot.Hook]
	services  func() links[*snapshot.Service]
	workloads func() links[*snapshot.Workload]
	freePorts func() map[string]int32
	// namespaces has those that are too large to search.
	namespaces map[string]*namespaceIndex
}

// link is something that objects are looked up by.
type link struct {
	by relation
	// scope is a namespace, which is empty for every one, or a label's key.
	scope, value string
}

type relation int

const (
	byLabel relation = iota
	bySecret
	byService
	byWorkload
	byHost
	bySubject
	byOwnName
	byEnding
	byRelease
	byRegistration
	byBeingCalled
	byObjectNamed
	byAPIGroup
	byRights
)

type links[T any] map[link][]T

func (l links[T]) add(by relation, scope, value string, object T) {
	key := link{by, scope, value}
	l[key] = append(l[key], object)
}

func (l links[T]) get(by relation, scope, value string) []T {
	return slices.Clip(l[link{by, scope, value}])
}

func indexOf(snap *snapshot.Snapshot) *index {
	x := &index{namespaces: map[string]*namespaceIndex{}}
	x.hooks = sync.OnceValue(func() links[*snapshot.Hook] { return indexHooks(snap) })
	x.services = sync.OnceValue(func() links[*snapshot.Service] { return indexServices(snap, x.hooks()) })
	x.workloads = sync.OnceValue(func() links[*snapshot.Workload] { return indexWorkloads(snap) })
	x.freePorts = sync.OnceValue(func() map[string]int32 { return freePorts(snap) })
	for name, n := range snap.Namespaces {
		if max(len(n.Services), len(n.Workloads), len(n.Secrets)) > maxSearched {
			x.namespaces[name] = indexNamespace(n)
		}
	}
	return x
}

// Reindex has the backends of a Snapshot find what was added to it since [All].
func (b *Backend) Reindex() { *b.index = *indexOf(b.Snapshot) }

func indexHooks(snap *snapshot.Snapshot) links[*snapshot.Hook] {
	hooks := links[*snapshot.Hook]{}
	for _, hook := range snap.Hooks {
		if hook.Service != nil {
			hooks.add(byService, hook.Service.Namespace, hook.Service.Name, hook)
		}
		if !snap.InFiles {
			hooks.add(byRegistration, string(hook.Kind), hook.Object, hook)
			hooks.add(byOwnName, "", hook.Name, hook)
		}
	}
	return hooks
}

// HooksOf lists the hooks that refer to a Service, bystanders included.
func (b *Backend) HooksOf(service *snapshot.Service) []*snapshot.Hook {
	return b.index.hooks().get(byService, service.Namespace, service.Name)
}

// HooksIn lists the hooks of a cluster's registration.
func (b *Backend) HooksIn(kind, object string) []*snapshot.Hook {
	return b.index.hooks().get(byRegistration, kind, object)
}

func indexServices(snap *snapshot.Snapshot, hooks links[*snapshot.Hook]) links[*snapshot.Service] {
	services := links[*snapshot.Service]{}
	for _, name := range slices.Sorted(maps.Keys(snap.Namespaces)) {
		for _, s := range lists.Filter(snap.Namespaces[name].Services, func(s *snapshot.Service) bool { return !s.Absent }) {
			called := strconv.FormatBool(len(hooks.get(byService, name, s.Name)) > 0)
			for _, scope := range []string{name, ""} {
				services.add(byOwnName, scope, s.Name, s)
				services.add(byBeingCalled, scope, called, s)
				for _, ending := range endings(s.Name) {
					services.add(byEnding, scope, ending, s)
				}
			}
			if release := ReleaseName(s.Meta); release != "" {
				services.add(byRelease, called, release, s)
			}
		}
	}
	return services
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

// ServicesIn lists some Services of a namespace, or of any for "": those that hooks
// call, or those that none does.
func (b *Backend) ServicesIn(namespace string, called bool) []*snapshot.Service {
	return lists.First(b.index.services().get(byBeingCalled, namespace, strconv.FormatBool(called)), maxSearched)
}

// Namesakes lists the Services of any namespace that have the name which the hooks use.
func (b *Backend) Namesakes() []*snapshot.Service {
	return lists.First(b.index.services().get(byOwnName, "", b.Ref.Name), maxSearched)
}

// RenamedServices lists the Services of a namespace, or of any for "", whose name
// differs by a prefix from the one that the hooks use.
func (b *Backend) RenamedServices(namespace string) []*snapshot.Service {
	services := b.index.services().get(byEnding, namespace, b.Ref.Name)
	for _, ending := range endings(b.Ref.Name) {
		services = append(lists.First(services, maxSearched), lists.First(b.index.services().get(byOwnName, namespace, ending), maxSearched)...)
	}
	return lists.First(services, maxSearched)
}

// indexWorkloads is for manifests, where a workload with no other link to a backend may
// have the right to provide for it.
func indexWorkloads(snap *snapshot.Snapshot) links[*snapshot.Workload] {
	type sort struct {
		scope                string
		job, mentions, known bool
		rights               snapshot.Rights
	}
	workloads, seen := links[*snapshot.Workload]{}, map[sort]int{}
	for _, name := range slices.Sorted(maps.Keys(snap.Namespaces)) {
		for _, w := range snap.Namespaces[name].Workloads {
			this := sort{job: w.Kind == "Job", mentions: len(w.Template.Mentions) > 0, known: w.Rights != nil}
			if this.known {
				this.rights = *w.Rights
			}
			// Of those that are alike, one may wait for the very Secret, so two stand for the rest.
			for _, this.scope = range []string{name, ""} {
				if seen[this]++; seen[this] <= 2 {
					workloads.add(byRights, this.scope, "", w)
				}
			}
			for _, grant := range w.Grants {
				names := slices.Clip(w.Template.Mentions)
				for _, rule := range grant.Rules {
					names = append(names, rule.ResourceNames...)
					for _, group := range rule.APIGroups {
						workloads.add(byAPIGroup, "", group, w)
					}
				}
				for _, object := range names {
					workloads.add(byObjectNamed, grant.Namespace, object, w)
				}
			}
			for key, value := range w.PodLabels {
				workloads.add(byLabel, key, value, w)
			}
		}
	}
	return workloads
}

// Misplaced is a workload of the manifests that the Service would select, if they were
// in one namespace; or nil.
func (b *Backend) Misplaced() *snapshot.Workload {
	if !b.Snapshot.InFiles {
		return nil
	}
	for _, w := range b.index.workloads().rarest(b.Service.Selector) {
		if w.Kind != "Job" && Selects(b.Service, w.PodLabels) {
			return w
		}
	}
	return nil
}

// rarest lists the objects that have the rarest of some labels. Those that have all of
// them are among these.
func (l links[T]) rarest(labels map[string]string) []T { return l[l.rarestLabel(labels)] }

// rarestLabel is the empty label if there is none.
func (l links[T]) rarestLabel(labels map[string]string) (rarest link) {
	for key, value := range labels {
		if label := (link{byLabel, key, value}); rarest == (link{}) || len(l[label]) < len(l[rarest]) {
			rarest = label
		}
	}
	return rarest
}
