package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/sample"
	"github.com/tenterhook/tenterhook/scenarios"
)

// request is what is asked of the API server to show how a hook is.
type request struct {
	hook  *snapshot.Hook
	facts *backend.Facts
	snapshot.Request
	// standsFor is the namespace of the captured request, where the sandbox takes
	// its place.
	standsFor string
	// storedIn is the version of the object that a converter is asked for.
	storedIn string
	// captured is what the API server said. It is empty if no call failed.
	captured symptom.Match
}

// intermittent reports whether only some of the pods may fail.
func (r *request) intermittent() bool {
	accepted := len(lists.Filter(r.facts.Answers, r.facts.Accepts))
	return accepted < len(r.facts.Answers) && accepted > 0 || len(r.facts.Answers) == 0 && len(r.facts.WorkloadNames()) > 1
}

func (m *model) requestFor(hook *snapshot.Hook) *request {
	if i := slices.IndexFunc(m.requests, func(r *request) bool { return r.hook == hook }); i >= 0 {
		return m.requests[i]
	}
	return nil
}

// maxRequests keeps a report readable when a product has dozens of CRDs.
const maxRequests = 4

func (m *model) chooseRequests() {
	hooks := lists.Filter(m.snap.Hooks, func(h *snapshot.Hook) bool { return !h.Bystander })
	for _, refs := range m.suspects {
		m.addRequest(lists.Filter(hooks, among(refs))...)
	}
	// Each converted kind has an error of its own, and the user may have met any.
	for _, hook := range hooks {
		if hook.CRD != nil && backend.CallFailed(hook.Probes.Call) && len(m.requests) < maxRequests {
			m.addRequest(hook)
		}
	}
	if len(m.requests) == 0 {
		m.addRequest(hooks...)
	}
}

// addRequest picks the one of some hooks of which most was seen.
func (m *model) addRequest(hooks ...*snapshot.Hook) {
	rank := func(h *snapshot.Hook) int {
		switch {
		case backend.CallFailed(h.Probes.Call):
			return 3
		case backend.CallPassed(h.Probes.Call):
			return 2
		case !backend.FailsOpen(h):
			return 1
		}
		return 0
	}
	hook := slices.MaxFunc(hooks, func(a, b *snapshot.Hook) int { return rank(a) - rank(b) })
	if m.requestFor(hook) != nil {
		return
	}
	r := &request{hook: hook, facts: m.factsOf(hook), captured: callError([]*snapshot.Hook{hook})}
	switch {
	case hook.API != nil:
		r.Request = snapshot.Request{Group: hook.API.Group, Version: hook.API.Version}
	case hook.CRD != nil:
		m.chooseRead(r)
	default:
		m.chooseWrite(r)
	}
	m.requests = append(m.requests, r)
}

func (m *model) chooseRead(r *request) {
	crd := r.hook.CRD
	r.Request = snapshot.Request{Group: crd.Group, Version: backend.StorageVersion(crd), Resource: crd.Plural, Kind: crd.Kind}
	if i := slices.IndexFunc(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Served && !v.Storage }); i >= 0 {
		r.Version = crd.Versions[i].Name
	}
	// A captured write was converted to the storage version, and a read is from it.
	if call := r.hook.Probes.Call; backend.CallFailed(call) && call.Request.Verb != "create" && hasVersion(crd, call.Request.Version) {
		r.Version = call.Request.Version
	}
	if crd.Namespaced {
		r.Namespace = m.sandbox
	}
	r.storedIn = storedIn(r.hook, r.Version)
}

// chooseWrite picks the captured dry run if it can be made here, and otherwise
// has the hook asked about a kind made for the purpose.
func (m *model) chooseWrite(r *request) {
	hook := r.hook
	candidates := sample.Familiar()
	r.standsFor = metav1.NamespaceDefault
	if call := hook.Probes.Call; call != nil {
		candidates, r.standsFor = []snapshot.Request{call.Request}, call.Request.Namespace
	}
	if i := slices.IndexFunc(candidates, func(c snapshot.Request) bool { return backend.Admits(hook, c, admissionv1.Create) && m.canCreate(c) }); i >= 0 {
		r.Request = candidates[i]
	} else {
		n := len(m.requests) + 1
		r.Request = snapshot.Request{Group: m.sandbox + ".tenterhook.local", Version: "v1", Resource: fmt.Sprintf("sample%ds", n), Kind: fmt.Sprintf("Sample%d", n)}
		hook.Admission.Rules = append(hook.Admission.Rules, r.rule())
		m.gap("no request that is known to reach %s can be made here, so it gets a rule for the made-up kind %s", hook.Name, r.Kind)
	}
	r.Labels, r.Namespace = sample.LabelsFor(hook.Admission.ObjectSelector), m.sandbox
	if n := m.snap.Namespaces[r.standsFor]; n != nil && hasObjects(n) && n.Name != metav1.NamespaceDefault && !strings.HasPrefix(n.Name, "kube-") {
		r.Namespace = n.Name
	}
	if len(hook.Admission.MatchConditions) > 0 {
		m.gap("the expressions of match conditions are not in the bundle, so each that did not fail spares just Kubernetes' controllers")
	}
}

// rule covers the request's resource alone.
func (r *request) rule() admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{r.Group}, APIVersions: []string{r.Version}, Resources: []string{r.Resource}},
	}
}

// canCreate reports whether a valid object of a kind can be written in a namespace.
func (m *model) canCreate(r snapshot.Request) bool {
	if r.Namespace == "" || r.Kind == "" {
		return false
	}
	if hook := m.converterOf(r); hook != nil {
		return hook.CRD.Namespaced && hasVersion(hook.CRD, r.Version)
	}
	return m.isCustom(r.Group) || slices.ContainsFunc(sample.Familiar(), func(f snapshot.Request) bool {
		return f.Group == r.Group && f.Version == r.Version && f.Resource == r.Resource && f.Kind == r.Kind
	})
}

func (m *model) converterOf(r snapshot.Request) *snapshot.Hook {
	if i := slices.IndexFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil && h.Object == r.Resource+"."+r.Group }); i >= 0 {
		return m.snap.Hooks[i]
	}
	return nil
}

func (m *model) isCustom(group string) bool {
	aggregated := slices.ContainsFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.API != nil && h.API.Group == group })
	return strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) && !aggregated
}

// plainDefinitions lists the CRDs that the requests need, and that are not in the
// bundle because they have no converter. One more shows that each captured group exists.
func (m *model) plainDefinitions() []*snapshot.CRD {
	var crds []*snapshot.CRD
	for _, group := range lists.Filter(slices.Sorted(maps.Keys(m.snap.Resources)), m.isCustom) {
		crds = append(crds, &snapshot.CRD{Group: group, Kind: "StandIn", Plural: "standins", Versions: []snapshot.CRDVersion{{Name: "v1", Storage: true, Served: true}}})
	}
	for _, r := range m.requests {
		if r.hook.Admission == nil || !m.isCustom(r.Group) || m.converterOf(r.Request) != nil {
			continue
		}
		i := slices.IndexFunc(crds, func(c *snapshot.CRD) bool { return c.Group == r.Group && c.Plural == r.Resource })
		if i < 0 {
			i, crds = len(crds), append(crds, &snapshot.CRD{Group: r.Group, Kind: r.Kind, Plural: r.Resource, Namespaced: true})
		}
		if crd := crds[i]; !hasVersion(crd, r.Version) {
			crd.Versions = append(crd.Versions, snapshot.CRDVersion{Name: r.Version, Served: true, Storage: len(crd.Versions) == 0})
		}
	}
	return crds
}

// example is the object that a converter is asked for, in a version.
func (r *request) example(version string) *unstructured.Unstructured {
	return kube.Named(schema.GroupVersionKind{Group: r.Group, Version: version, Kind: r.Kind}, r.Namespace, fixtures.ExampleName)
}

// dryRunName is that of no stored object, so that applying it is a create.
const dryRunName = "dry-run"

// allRequests makes every request, and shows the first.
func (m *model) allRequests(stage *scenarios.Stage) scenarios.Request {
	return scenarios.Request{Command: m.requests[0].on(stage).Command, Try: func(ctx context.Context) error {
		var errs []error
		for _, r := range m.requests {
			errs = append(errs, r.on(stage).Try(ctx))
		}
		return errors.Join(errs...)
	}}
}

func (r *request) on(stage *scenarios.Stage) scenarios.Request {
	var made scenarios.Request
	resource := stage.Client.Dynamic.Resource(schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}).Namespace(r.Namespace)
	switch {
	case r.hook.API != nil:
		path := "/apis/" + r.Group + "/" + r.Version
		made.Command = shellescape.QuoteCommand([]string{"kubectl", "get", "--raw", path})
		made.Try = func(ctx context.Context) error {
			err := stage.Client.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
			if apierrors.IsNotFound(err) && slices.Contains(stage.Scenario.Cure.Answers.Allow, plan.AllowDeleteRegistration) {
				return nil // An API that is gone breaks nobody's discovery.
			}
			return err
		}
	case r.hook.CRD != nil:
		words := []string{"kubectl", "get", r.Resource + "." + r.Version + "." + r.Group, fixtures.ExampleName}
		if r.Namespace != "" {
			words = append(words, "-n", r.Namespace)
		}
		made.Command = shellescape.QuoteCommand(words)
		made.Try = func(ctx context.Context) error {
			_, err := resource.Get(ctx, fixtures.ExampleName, metav1.GetOptions{})
			return err
		}
	default:
		// The API server holds a POST to a new CRD for two seconds, but not an apply.
		body := sample.Object(r.Request, dryRunName)
		made.Command = "echo " + shellescape.Quote(string(body)) + " | kubectl apply --server-side --dry-run=server -f -"
		made.Try = func(ctx context.Context) error {
			_, err := resource.Patch(ctx, dryRunName, types.ApplyYAMLPatchType, body, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: account})
			return err
		}
	}
	if try := made.Try; r.intermittent() {
		made.Try = func(ctx context.Context) error {
			// A connection that was kept alive to a good pod would hide the others.
			if err := stage.Cluster.CutConnections(ctx, r.hook.Service.Namespace); err != nil {
				return err
			}
			return try(ctx)
		}
	}
	return made
}

// checkEnforced passes if a validating hook is enforced, which a request that succeeds
// does not show: the hook may fail open.
func (r *request) checkEnforced(ctx context.Context, stage *scenarios.Stage) error {
	if r.hook.Kind != snapshot.Validating || len(stage.Scenario.Cure.Answers.Allow) > 0 {
		return nil
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(sample.Object(r.Request, dryRunName)); err != nil {
		return kube.Final(err)
	}
	return fixtures.CheckDenied(ctx, stage.Client, object)
}
