package replay

import (
	"context"
	"errors"
	"fmt"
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

	"github.com/tenterhook/tenterhook/core/diagnose"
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

// subject is a hook, and the request that shows how it is.
type subject struct {
	hook    *snapshot.Hook
	finding diagnose.Finding
	snapshot.Request
	// standsFor is the namespace of the captured request, where the sandbox takes
	// its place.
	standsFor string
	// storedIn is the version of the object that a converter is asked for.
	storedIn string
	// captured is what the API server said. It is empty if no call failed.
	captured symptom.Match
	// intermittent says that only some of the pods fail.
	intermittent bool
}

func (m *model) subjectOf(hook *snapshot.Hook) *subject {
	if i := slices.IndexFunc(m.subjects, func(s *subject) bool { return s.hook == hook }); i >= 0 {
		return m.subjects[i]
	}
	return nil
}

// maxSubjects keeps a report readable when a product has dozens of CRDs.
const maxSubjects = 4

func (m *model) chooseSubjects() {
	for _, finding := range m.findings {
		m.addSubject(finding, m.hooksOf(finding))
	}
	// Each converted kind has an error of its own, and the user may have met any.
	for _, finding := range m.findings {
		for _, hook := range m.hooksOf(finding) {
			if hook.CRD != nil && backend.CallFailed(hook.Probes.Call) && m.subjectOf(hook) == nil && len(m.subjects) < maxSubjects {
				m.addSubject(finding, []*snapshot.Hook{hook})
			}
		}
	}
	if len(m.subjects) == 0 {
		m.addSubject(diagnose.Finding{}, lists.Filter(m.snap.Hooks, func(h *snapshot.Hook) bool { return !h.Bystander }))
	}
}

func (m *model) addSubject(finding diagnose.Finding, hooks []*snapshot.Hook) {
	telling := func(h *snapshot.Hook) int {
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
	hook := slices.MaxFunc(hooks, func(a, b *snapshot.Hook) int { return telling(a) - telling(b) })
	s := &subject{
		hook: hook, finding: finding, captured: failure([]*snapshot.Hook{hook}),
		intermittent: finding.Cause == diagnose.ReplicasDisagree || finding.Cause == diagnose.SelectorMatchesForeignPods,
	}
	switch {
	case hook.API != nil:
		s.Request = snapshot.Request{Group: hook.API.Group, Version: hook.API.Version}
	case hook.CRD != nil:
		m.chooseRead(s)
	default:
		m.chooseWrite(s)
	}
	m.subjects = append(m.subjects, s)
}

func (m *model) chooseRead(s *subject) {
	crd := s.hook.CRD
	s.Request = snapshot.Request{Group: crd.Group, Version: backend.StorageVersion(crd), Resource: crd.Plural, Kind: crd.Kind}
	if i := slices.IndexFunc(crd.Versions, func(v snapshot.CRDVersion) bool { return v.Served && !v.Storage }); i >= 0 {
		s.Version = crd.Versions[i].Name
	}
	// A captured write was converted to the storage version, and a read is from it.
	if call := s.hook.Probes.Call; backend.CallFailed(call) && call.Request.Verb != "create" && hasVersion(crd, call.Request.Version) {
		s.Version = call.Request.Version
	}
	if crd.Namespaced {
		s.Namespace = m.sandbox
	}
	s.storedIn = storedIn(s.hook, s.Version)
}

// chooseWrite picks the captured dry run if it can be made here, and otherwise
// has the hook asked about a kind made for the purpose.
func (m *model) chooseWrite(s *subject) {
	hook := s.hook
	candidates := sample.Familiar()
	s.standsFor = metav1.NamespaceDefault
	if call := hook.Probes.Call; call != nil {
		candidates, s.standsFor = []snapshot.Request{call.Request}, call.Request.Namespace
	}
	if i := slices.IndexFunc(candidates, func(r snapshot.Request) bool { return backend.Admits(hook, r, admissionv1.Create) && m.canCreate(r) }); i >= 0 {
		s.Request = candidates[i]
	} else {
		n := len(m.subjects) + 1
		s.Request = snapshot.Request{Group: m.sandbox + ".tenterhook.local", Version: "v1", Resource: fmt.Sprintf("sample%ds", n), Kind: fmt.Sprintf("Sample%d", n)}
		hook.Admission.Rules = append(hook.Admission.Rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{s.Group}, APIVersions: []string{s.Version}, Resources: []string{s.Resource}},
		})
		m.gap("no request that is known to reach %s can be made here, so it gets a rule for the made-up kind %s", hook.Name, s.Kind)
	}
	s.Labels, s.Namespace = sample.LabelsFor(hook.Admission.ObjectSelector), m.sandbox
	if n := m.snap.Namespaces[s.standsFor]; n != nil && inhabited(n) && n.Name != metav1.NamespaceDefault && !strings.HasPrefix(n.Name, "kube-") {
		s.Namespace = n.Name
	}
	if len(hook.Admission.MatchConditions) > 0 {
		m.gap("the expressions of match conditions are not in the bundle, so each spares just Kubernetes' controllers")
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
	return m.isCustom(r) || slices.ContainsFunc(sample.Familiar(), func(f snapshot.Request) bool {
		return f.Group == r.Group && f.Version == r.Version && f.Resource == r.Resource && f.Kind == r.Kind
	})
}

func (m *model) converterOf(r snapshot.Request) *snapshot.Hook {
	if i := slices.IndexFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.CRD != nil && h.Object == r.Resource+"."+r.Group }); i >= 0 {
		return m.snap.Hooks[i]
	}
	return nil
}

func (m *model) isCustom(r snapshot.Request) bool {
	aggregated := slices.ContainsFunc(m.snap.Hooks, func(h *snapshot.Hook) bool { return h.API != nil && h.API.Group == r.Group })
	return strings.Contains(r.Group, ".") && !scheme.Scheme.IsGroupRegistered(r.Group) && !aggregated
}

// plainDefinitions lists the CRDs that the requests need, and that are not in the
// bundle because they have no converter.
func (m *model) plainDefinitions() []*snapshot.CRD {
	var crds []*snapshot.CRD
	for _, s := range m.subjects {
		if s.hook.Admission == nil || !m.isCustom(s.Request) || m.converterOf(s.Request) != nil {
			continue
		}
		i := slices.IndexFunc(crds, func(c *snapshot.CRD) bool { return c.Group == s.Group && c.Plural == s.Resource })
		if i < 0 {
			i, crds = len(crds), append(crds, &snapshot.CRD{Group: s.Group, Kind: s.Kind, Plural: s.Resource, Namespaced: true})
		}
		if crd := crds[i]; !hasVersion(crd, s.Version) {
			crd.Versions = append(crd.Versions, snapshot.CRDVersion{Name: s.Version, Served: true, Storage: len(crd.Versions) == 0})
		}
	}
	return crds
}

func (s *subject) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.Group, Version: s.Version, Resource: s.Resource}
}

// example is the object that a converter is asked for, in a version.
func (s *subject) example(version string) *unstructured.Unstructured {
	return kube.Named(schema.GroupVersionKind{Group: s.Group, Version: version, Kind: s.Kind}, s.Namespace, fixtures.ExampleName)
}

// dryRunName is that of no stored object, so that applying it is a create.
const dryRunName = "dry-run"

// request makes every subject's request, and shows the first.
func (m *model) request(stage *scenarios.Stage) scenarios.Request {
	return scenarios.Request{Command: m.subjects[0].request(stage).Command, Try: func(ctx context.Context) error {
		var errs []error
		for _, s := range m.subjects {
			errs = append(errs, s.request(stage).Try(ctx))
		}
		return errors.Join(errs...)
	}}
}

func (s *subject) request(stage *scenarios.Stage) scenarios.Request {
	var r scenarios.Request
	switch resource := stage.Client.Dynamic.Resource(s.resource()).Namespace(s.Namespace); {
	case s.hook.API != nil:
		path := "/apis/" + s.Group + "/" + s.Version
		r.Command = shellescape.QuoteCommand([]string{"kubectl", "get", "--raw", path})
		r.Try = func(ctx context.Context) error {
			err := stage.Client.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
			if apierrors.IsNotFound(err) && slices.Contains(cureOf(s.finding).answers.Allow, plan.AllowDeleteRegistration) {
				return nil // An API that is gone breaks nobody's discovery.
			}
			return err
		}
	case s.hook.CRD != nil:
		words := []string{"kubectl", "get", s.Resource + "." + s.Version + "." + s.Group, fixtures.ExampleName}
		if s.Namespace != "" {
			words = append(words, "-n", s.Namespace)
		}
		r.Command = shellescape.QuoteCommand(words)
		r.Try = func(ctx context.Context) error {
			_, err := resource.Get(ctx, fixtures.ExampleName, metav1.GetOptions{})
			return err
		}
	default:
		// The API server holds a POST to a new CRD for two seconds, but not an apply.
		body := sample.Object(s.Request, dryRunName)
		r.Command = "echo " + shellescape.Quote(string(body)) + " | kubectl apply --server-side --dry-run=server -f -"
		r.Try = func(ctx context.Context) error {
			_, err := resource.Patch(ctx, dryRunName, types.ApplyYAMLPatchType, body, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: account})
			return err
		}
	}
	if try := r.Try; s.intermittent {
		r.Try = func(ctx context.Context) error {
			// A connection that was kept alive to a good pod would hide the others.
			if err := stage.Cluster.CutConnections(ctx, s.hook.Service.Namespace); err != nil {
				return err
			}
			return try(ctx)
		}
	}
	return r
}

// check passes if a validating hook is enforced, which a request that succeeds
// does not show: the hook may fail open.
func (s *subject) check(ctx context.Context, stage *scenarios.Stage) error {
	if s.hook.Kind != snapshot.Validating || len(stage.Scenario.Cure.Answers.Allow) > 0 {
		return nil
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(sample.Object(s.Request, dryRunName)); err != nil {
		return kube.Final(err)
	}
	return fixtures.CheckDenied(ctx, stage.Client, object)
}
