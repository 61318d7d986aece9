package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Options says where and how a release will be installed.
type Options struct {
	// Namespace is for the objects that name none. When it is empty, they are taken
	// to go where the hooks look for them.
	Namespace string
	// OpenShift says that OpenShift's service CA will act on its annotations.
	OpenShift bool
	// Hooks names the configurations, CRDs and APIServices to examine, when not all.
	// Names that nothing has end up in the Snapshot's NotFound.
	Hooks []string
}

// Parse reads files as one release. Of an object that is written twice the last
// stands, as it would after kubectl apply. A fault in a file is an [*Error].
func Parse(ctx context.Context, files []File, options Options) (*snapshot.Snapshot, error) {
	if options.Namespace != "" && len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return nil, fmt.Errorf("%q is not the name of a namespace", options.Namespace)
	}
	c := collector{unread: map[string][]string{}, kustomizations: kustomizations{}}
	objects, err := c.collect(ctx, files)
	if err != nil {
		return nil, err
	}
	snap := collect.NewBuilder()
	namespace := options.Namespace
	if namespace == "" {
		namespace = guessNamespace(objects, snap)
	}
	c.noteUnread(snap, files)
	objects, replaced := place(objects, namespace)
	noteReplaced(snap, replaced)
	// What OLM makes replaces the bundle's objects of the same name.
	objects, _ = place(expandOLM(objects), namespace)
	// A release that asks for cert-manager is taken to be installed beside it.
	snap.Platform = snapshot.Platform{CertManager: true, OpenShift: options.OpenShift}
	if assemble(snap, objects); len(snap.Hooks) == 0 {
		snap.NoteUnchecked(snapshot.Unchecked{What: "hooks that a program registers when it runs", Reason: "diagnose the cluster after the install", Skipped: true})
	}
	snap.Narrow(options.Hooks, func(name string) bool {
		return slices.ContainsFunc(objects, func(o object) bool {
			return o.GetName() == name && slices.Contains(snapshot.HookKinds, snapshot.HookKind(o.kind))
		})
	})
	return snap.Snapshot, nil
}

// batch is how many documents are held as trees at a time.
const batch = 64

func (c *collector) collect(ctx context.Context, files []File) ([]object, error) {
	documents, err := split(files)
	if err != nil {
		return nil, err
	}
	var limits limiter
	for some := range slices.Chunk(documents, batch) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		pace.Each(runtime.GOMAXPROCS(0), some, (*document).parse)
		for _, d := range some {
			if err := cmp.Or(d.err, limits.check(d)); err != nil {
				return nil, err
			}
			for _, root := range d.roots {
				if err := c.take(d, root, metav1.TypeMeta{}); err != nil {
					return nil, err
				}
			}
			d.roots = nil
		}
	}
	// A renderer that failed in a pipe must not pass for a healthy release.
	switch {
	case c.seen > 0:
		return c.objects, nil
	case len(files) == 1:
		return nil, fmt.Errorf("%s holds no Kubernetes object", files[0].Name)
	}
	return nil, errors.New("the files hold no Kubernetes object")
}

// guessNamespace finds the namespace that the release was rendered for, and says
// so where a hook depends on it. A CRD's word counts least: Helm does not template
// them.
func guessNamespace(objects []object, snap *collect.Builder) string {
	registered := collect.NewBuilder()
	unplaced := map[string]bool{}
	for _, o := range objects {
		if !o.namespaced {
			registered.Add(o.Object, nil)
		} else if o.kind == "Service" && o.GetNamespace() == "" {
			unplaced[o.GetName()] = true
		}
	}
	guess, best := metav1.NamespaceDefault, 0
	for _, hook := range registered.Hooks {
		if hook.Service == nil || hook.Service.Namespace == "" {
			continue
		}
		weight := 1
		if hook.CRD == nil {
			weight++
		}
		if unplaced[hook.Service.Name] {
			weight += 2
		}
		if weight > best {
			guess, best = hook.Service.Namespace, weight
		}
	}
	if best > 2 {
		snap.NoteUnchecked(snapshot.Unchecked{
			What:   "whether the hooks name the namespace that the release goes into",
			Reason: "its Service names none, so " + guess + " is assumed; pass -n NAMESPACE", Skipped: true,
		})
	}
	return guess
}

// replacement is an object, and the last copy of it.
type replacement struct{ old, by object }

// place gives each object its namespace, and drops those that a later one replaces.
func place(objects []object, namespace string) (kept []object, replaced []replacement) {
	last := map[[3]string]object{}
	identity := func(o object) [3]string { return [3]string{o.kind, o.GetNamespace(), o.GetName()} }
	for _, o := range objects {
		if o.namespaced {
			o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
		} else {
			o.SetNamespace("")
		}
		last[identity(o)] = o
	}
	for _, o := range objects {
		if by := last[identity(o)]; by.Object == o.Object {
			kept = append(kept, o)
		} else {
			replaced = append(replaced, replacement{o, by})
		}
	}
	return kept, replaced
}
