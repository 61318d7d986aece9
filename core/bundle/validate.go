package bundle

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// These bound the work of a diagnosis, far above what a cluster gives.
const (
	maxHooks = 5000
	// maxObjects is for each kind in each namespace.
	maxObjects = 5000
	// maxChain is for one caBundle, Secret or handshake. Some hold every public CA.
	maxChain = 1000
)

// validate returns the first way in which a Snapshot is not one that a cluster
// could have given. Diagnosis and replay count on there being none.
func validate(snap *snapshot.Snapshot) error {
	if snap == nil {
		return errors.New("it has no snapshot")
	}
	v := &validator{}
	v.require(!snap.Taken.IsZero(), field.NewPath("taken"), "is missing")
	eachOf(v, field.NewPath("hooks"), snap.Hooks, maxHooks, v.hook)
	for _, name := range slices.Sorted(maps.Keys(snap.Namespaces)) {
		at := field.NewPath("namespaces").Key(name)
		if n := snap.Namespaces[name]; v.require(n != nil && n.Name == name, at, "is null, or has another name") {
			v.namespace(at, n)
		}
	}
	return v.err
}

type validator struct{ err error }

func (v *validator) require(holds bool, at *field.Path, complaint string) bool {
	if !holds && v.err == nil {
		v.err = fmt.Errorf("%s %s", prose.Clip(at.String()), complaint)
	}
	return holds
}

// name holds names to Kubernetes' rules, since they are printed in commands.
func (v *validator) name(at *field.Path, name string) {
	v.require(len(validation.IsDNS1123Subdomain(name)) == 0, at, "is not a valid name")
}

func (v *validator) port(at *field.Path, port int32) {
	v.require(len(validation.IsValidPortNum(int(port))) == 0, at, "is not a port")
}

func (v *validator) selector(at *field.Path, selector *metav1.LabelSelector) {
	options := metavalidation.LabelSelectorValidationOptions{AllowInvalidLabelValueInSelector: true}
	v.require(len(metavalidation.ValidateLabelSelector(selector, options, at)) == 0, at, "is not a valid selector")
}

func (v *validator) chain(at *field.Path, certs snapshot.Certificates) {
	v.require(len(certs) <= maxChain, at, fmt.Sprintf("has more than the limit of %d certificates", maxChain))
}

func eachOf[T any](v *validator, at *field.Path, items []*T, limit int, check func(*field.Path, *T)) {
	v.require(len(items) <= limit, at, fmt.Sprintf("has more than the limit of %d entries", limit))
	for i, item := range items {
		if v.require(item != nil, at.Index(i), "is null"); v.err != nil {
			return
		}
		check(at.Index(i), item)
	}
}

// objects checks a namespace's list of one kind, which is searched by name.
func objects[T any](v *validator, n *snapshot.Namespace, at *field.Path, items []*T, check func(*field.Path, *T) (key string, meta snapshot.Meta)) {
	previous := ""
	eachOf(v, at, items, maxObjects, func(at *field.Path, item *T) {
		key, meta := check(at, item)
		v.name(at.Child("metadata", "name"), meta.Name)
		v.require(meta.Namespace == n.Name, at, "is of another namespace")
		v.require(key > previous, at, "is out of order, or listed twice")
		previous = key
	})
}

func (v *validator) hook(at *field.Path, hook *snapshot.Hook) {
	admission := hook.Kind == snapshot.Validating || hook.Kind == snapshot.Mutating
	v.require(admission || hook.Kind == snapshot.Conversion || hook.Kind == snapshot.Aggregated, at.Child("kind"), "is not a kind of hook")
	v.require(admission == (hook.Admission != nil) && (hook.Kind == snapshot.Conversion) == (hook.CRD != nil) &&
		(hook.Kind == snapshot.Aggregated) == (hook.API != nil), at, "must have the one of admission, crd and api that goes with its kind")
	v.name(at.Child("object"), strings.TrimSuffix(hook.Object, "."))
	v.name(at.Child("name"), strings.TrimSuffix(hook.Name, "."))
	v.require(hook.TimeoutSeconds > 0 && hook.TimeoutSeconds <= 30, at.Child("timeoutSeconds"), "is not between 1 and 30")
	v.chain(at.Child("caBundle"), hook.CABundle.Certs)

	// The API server accepts any text as the name of a hook's Service.
	v.require(hook.Service != nil || backend.URLOf(hook).Host != "", at, "has neither a service nor a url")
	v.require(hook.URL == "" || hook.API == nil, at, "is an APIService with a url")
	if direct := hook.Probes.Direct; direct != nil {
		v.require(hook.Service == nil && direct.Outcome != snapshot.Closed, at.Child("probes", "direct"), "is not a handshake with a URL")
		v.chain(at.Child("probes", "direct"), direct.Chain)
	}
	if a := hook.Admission; a != nil {
		v.selector(at.Child("admission", "namespaceSelector"), a.NamespaceSelector)
		v.selector(at.Child("admission", "objectSelector"), a.ObjectSelector)
	}
	if crd := hook.CRD; crd != nil {
		v.require(backend.StorageVersion(crd) != "", at.Child("crd"), "has no storage version")
		v.require(hook.Object == crd.Plural+"."+crd.Group, at.Child("crd"), "is not the one that the hook is named after")
		for i, version := range crd.Versions {
			v.name(at.Child("crd", "versions").Index(i), version.Name)
		}
		if call := hook.Probes.Call; call != nil {
			v.name(at.Child("probes", "call", "request", "version"), call.Request.Version)
		}
	}
}

var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "Job"}

func (v *validator) namespace(at *field.Path, n *snapshot.Namespace) {
	// One that a hook only refers to may be a placeholder, and is in no command.
	if len(n.Workloads)+len(n.Pods)+len(n.Certificates) > 0 {
		v.name(at.Child("name"), n.Name)
	}
	objects(v, n, at.Child("workloads"), n.Workloads, func(at *field.Path, w *snapshot.Workload) (string, snapshot.Meta) {
		v.require(slices.Contains(workloadKinds, w.Kind), at.Child("kind"), "is not a kind of workload")
		v.require(w.Replicas >= 0, at.Child("replicas"), "is negative")
		v.selector(at.Child("selector"), w.Selector)
		v.spec(at.Child("template"), &w.Template)
		return w.Kind + "/" + w.Name, w.Meta
	})
	objects(v, n, at.Child("pods"), n.Pods, func(at *field.Path, pod *snapshot.Pod) (string, snapshot.Meta) {
		v.spec(at.Child("spec"), &pod.Spec)
		for i, handshake := range pod.Handshakes {
			v.port(at.Child("handshakes").Index(i), handshake.Port)
			v.chain(at.Child("handshakes").Index(i), handshake.Chain)
		}
		return pod.Name, pod.Meta
	})
	objects(v, n, at.Child("services"), n.Services, func(at *field.Path, s *snapshot.Service) (string, snapshot.Meta) {
		for i, port := range s.Ports {
			v.port(at.Child("ports").Index(i), port.Port)
		}
		return s.Name, unlessAbsent(s.Meta, s.Absent)
	})
	objects(v, n, at.Child("secrets"), n.Secrets, func(at *field.Path, s *snapshot.Secret) (string, snapshot.Meta) {
		v.chain(at, backend.CertificatesIn(s))
		return s.Name, unlessAbsent(s.Meta, s.Absent)
	})
	objects(v, n, at.Child("issuances"), n.Certificates, func(_ *field.Path, c *snapshot.Certificate) (string, snapshot.Meta) { return c.Name, c.Meta })
	objects(v, n, at.Child("budgets"), n.Budgets, func(_ *field.Path, b *snapshot.Budget) (string, snapshot.Meta) { return b.Name, b.Meta })
	eachOf(v, at.Child("uses"), n.Uses, maxObjects, func(*field.Path, *snapshot.Use) {})
	objects(v, n, at.Child("policies"), n.Policies, func(_ *field.Path, p *snapshot.Policy) (string, snapshot.Meta) { return p.Name, p.Meta })
}

// unlessAbsent spares the name of an object that does not exist: a reference to
// a placeholder, such as SERVICE_NAME, may be the very fault.
func unlessAbsent(meta snapshot.Meta, absent bool) snapshot.Meta {
	if absent {
		meta.Name = "absent"
	}
	return meta
}

func (v *validator) spec(at *field.Path, spec *snapshot.PodSpec) {
	v.require(len(spec.Containers) > 0, at, "has no container")
	for i, container := range spec.Containers {
		v.name(at.Child("containers").Index(i).Child("name"), container.Name)
		for _, listener := range container.Listeners {
			v.require(listener.Index >= 0, at.Child("containers").Index(i), "has a listener with a negative index")
		}
	}
}
