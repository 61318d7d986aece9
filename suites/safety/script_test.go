package safety

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// script puts the applier, on a real API server, before plans that no rule would
// make. Its faults are made up: each lasts while a field has a certain value.
type script struct {
	ctx       context.Context
	namespace string
	wire      wire
	options   repair.Options
	faults    []scripted
	unchecked []snapshot.Unchecked
}

type scripted struct {
	diagnose.Finding
	present func() bool
}

func newScript(ctx context.Context) *script {
	s := &script{ctx: withPatience(ctx), namespace: "script-" + rand.String(8)}
	s.options = repair.Options{Diagnose: s.diagnose, Settings: repair.Settings{StateDir: GinkgoT().TempDir()}}
	s.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	return s
}

// create makes objects from YAML, in which NS stands for the namespace.
func (s *script) create(stream string) {
	shared.create(s.ctx, strings.ReplaceAll(stream, "NS", s.namespace))
}

func (s *script) diagnose(_ context.Context, hooks []string, _ bool) (*diagnose.Result, error) {
	result := &diagnose.Result{Unchecked: s.unchecked}
	for _, fault := range s.faults {
		hook := fault.Hooks[0]
		if (len(hooks) == 0 || slices.Contains(hooks, hook.Object) || slices.Contains(hooks, hook.Name)) && fault.present() {
			result.Findings = append(result.Findings, fault.Finding)
		}
	}
	return result, nil
}

func (s *script) hook(name string) snapshot.HookRef {
	return snapshot.HookRef{Kind: snapshot.Validating, Object: name + "-" + s.namespace, Name: name + "." + s.namespace + ".example.com"}
}

// fault adds a fault of the named hook, and returns its plan to be added to.
func (s *script) fault(name string, cause diagnose.ID, present func() bool, changes ...plan.Change) *plan.Plan {
	s.faults = append(s.faults, scripted{present: present, Finding: diagnose.Finding{
		Cause: cause, Severity: diagnose.Error, Backend: s.namespace + "/" + name,
		Hooks: []snapshot.HookRef{s.hook(name)}, Plan: plan.Plan{Summary: "fix " + name, Changes: changes},
	}})
	return &s.faults[len(s.faults)-1].Plan
}

func always() bool { return true }

// setting is a ConfigMap with one value, at first "old".
type setting struct {
	s *script
	plan.Object
}

func (s *script) setting(name string) setting {
	s.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: NS, name: " + name + "}, data: {value: old}}")
	return setting{s, plan.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.namespace, Name: name}}
}

// noteFailure fails the spec and lets its caller go on, since the applier calls
// back from goroutines of its own.
func noteFailure(err error) {
	GinkgoHelper()
	defer GinkgoRecover()
	Expect(err).NotTo(HaveOccurred())
}

func (s *script) read(object plan.Object) *unstructured.Unstructured {
	live := kube.Named(schema.FromAPIVersionAndKind(object.APIVersion, object.Kind), object.Namespace, object.Name)
	noteFailure(shared.client.Get(s.ctx, live))
	return live
}

func (s *script) text(object plan.Object, path ...string) string {
	value, _, _ := unstructured.NestedString(s.read(object).Object, path...)
	return value
}

// overwrite patches an object as another controller would.
func (s *script) overwrite(object plan.Object, patch string) {
	_, err := shared.client.Dynamic.Resource(object.Resource()).Namespace(object.Namespace).
		Patch(s.ctx, object.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "gitops"})
	noteFailure(err)
}

func (v setting) value() string { return v.s.text(v.Object, "data", "value") }

func (v setting) is(value string) func() bool { return func() bool { return v.value() == value } }

func (v setting) change(from, to string) plan.Change {
	return patch(v.Object, plan.Edit{Path: plan.Field("data", "value"), From: from, To: to})
}

func patch(object plan.Object, edits ...plan.Edit) plan.Change {
	return plan.Change{Action: plan.Patch, Object: object, Edits: edits}
}

// deadHook registers a webhook with no backend on those of the namespace's
// ConfigMaps, Secrets and pods whose names start with only, and waits until it
// blocks them.
func (s *script) deadHook(name, only string) plan.Object {
	hook := s.hook(name)
	s.create(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ` + hook.Object + `}
webhooks:
- name: ` + hook.Name + `
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: NS, name: gone}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}
  matchConditions: [{name: only, expression: '(has(request.name) ? request.name : object.metadata.generateName).startsWith("` + only + `")'}]
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets, pods, pods/eviction], operations: [CREATE, UPDATE]}]`)
	Expect(kube.Await(s.ctx, func(context.Context) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: only + "probe"}}
		if _, err := shared.client.DryRun(s.ctx, secret); err == nil || !strings.Contains(err.Error(), hook.Name) {
			return errors.New("the hook does not block yet")
		}
		return nil
	})).To(Succeed())
	return plan.Object{APIVersion: "admissionregistration.k8s.io/v1", Kind: string(hook.Kind), Name: hook.Object}
}

// selfBlocked adds a fault whose repair, a write to setting "a", is blocked by the
// very hook that it repairs.
func (s *script) selfBlocked() (a setting, configuration plan.Object) {
	a, configuration = s.setting("a"), s.deadHook("a", "a")
	s.fault("a", diagnose.CertExpired, a.is("old"), a.change("old", "new"))
	return a, configuration
}

func (s *script) tryCreate(name string) error {
	_, err := shared.client.DryRun(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}})
	return err
}

func (s *script) conditions(configuration plan.Object) []any {
	return kube.Hooks(s.read(configuration))[0].Webhook["matchConditions"].([]any)
}

// brief suits a repair that is meant not to work.
const brief = 300 * time.Millisecond

func (s *script) fix() *repair.Outcome {
	GinkgoHelper()
	outcome, err := repair.Fix(s.ctx, s.wire.to(shared.RESTConfig()), s.options)
	Expect(err).NotTo(HaveOccurred())
	return outcome
}

// killFix kills a fix after its first write.
func (s *script) killFix() {
	s.options.StateDir, _ = killAfter(s.ctx, 1, shared.RESTConfig(), s.options.StateDir, func(ctx context.Context, config *rest.Config) {
		_, _ = repair.Fix(ctx, config, s.options)
	})
}

func (s *script) undo() (*repair.Reversal, error) {
	return repair.Undo(s.ctx, s.wire.to(shared.RESTConfig()), repair.UndoOptions{StateDir: s.options.StateDir})
}

// ended matches an outcome whose attempts have these statuses, in this order.
func ended(statuses ...any) OmegaMatcher {
	var attempts []any
	for _, status := range statuses {
		attempts = append(attempts, HaveField("Status", status))
	}
	return HaveField("Attempts", HaveExactElements(attempts...))
}
