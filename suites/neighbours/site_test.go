package neighbours

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
)

var (
	secretKind     = corev1.SchemeGroupVersion.WithKind("Secret")
	serviceKind    = corev1.SchemeGroupVersion.WithKind("Service")
	podKind        = corev1.SchemeGroupVersion.WithKind("Pod")
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
)

// site is a staged scenario and whatever stands around it.
type site struct {
	*scenarios.Stage
	oracle
	app fixtures.App
	// others makes the neighbours. What the stage's own client makes becomes the
	// scenario's, and so is handed to fix.
	others   *kube.Client
	settings repair.Settings
}

func newSite(cluster scenarios.Cluster, scenario scenarios.Scenario, seed int64, stateDir string) (*site, error) {
	stage, err := scenario.Stage(cluster, seed)
	if err != nil {
		return nil, err
	}
	others, err := kube.New(cluster.RESTConfig())
	if err != nil {
		return nil, err
	}
	return &site{Stage: stage, app: stage.Fixture.App, others: others, settings: repair.Settings{StateDir: stateDir, Timeout: time.Minute}}, nil
}

func (s *site) fix(ctx context.Context, answers plan.Answers) (*repair.Outcome, error) {
	return core.Fix(ctx, s.Cluster.RESTConfig(), core.FixOptions{Options: core.Options{Hooks: s.Hooks(), Answers: answers}, Settings: s.settings})
}

func (s *site) undo(ctx context.Context) error {
	_, err := core.Undo(ctx, s.Cluster.RESTConfig(), core.UndoOptions{StateDir: s.settings.StateDir})
	return err
}

// breakDown takes an installed scenario to where its user sees the failure.
func (s *site) breakDown(ctx context.Context) error {
	if err := s.Break(ctx); err != nil {
		return err
	}
	_, err := s.Reproduce(ctx)
	return err
}

func (s *site) awaitSettled(ctx context.Context) error {
	return kube.Await(ctx, func(ctx context.Context) error { return s.others.Settled(ctx, s.app.Namespace) })
}

func (s *site) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.app.Namespace, Name: name}
}

func (s *site) secret() *corev1.Secret   { return &corev1.Secret{ObjectMeta: s.meta(s.app.Secret)} }
func (s *site) service() *corev1.Service { return &corev1.Service{ObjectMeta: s.meta(s.app.Service)} }

func (s *site) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: s.meta(s.app.Name)}
}

// registrations names the scenario's configurations, CRDs and APIServices.
func (s *site) registrations() []*unstructured.Unstructured {
	var named []*unstructured.Unstructured
	for _, object := range s.Client.Created() {
		if len(kube.Hooks(object)) > 0 {
			named = append(named, identity(object))
		}
	}
	return named
}

func identity(object *unstructured.Unstructured) *unstructured.Unstructured {
	return kube.Named(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
}

// edit changes an object as someone other than fix would.
func edit[T kube.Object](ctx context.Context, s *site, object T, change func(T)) error {
	return s.others.Update(ctx, object, func() error {
		change(object)
		return nil
	})
}

func (s *site) editNode(ctx context.Context, change func(*corev1.Node)) error {
	nodes, err := s.others.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return edit(ctx, s, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodes.Items[0].Name}}, change)
}

// alsoServe adds a name to the certificate that is yet to be installed. It
// leaves alone one whose lack of names, or whose issuer, is the story.
func (s *site) alsoServe(host string) error {
	f := s.Fixture
	if f.Secret == nil {
		return nil
	}
	certs := pki.Decode(f.Secret.Data[s.app.CertKey])
	if len(certs) != 1 || len(certs[0].DNSNames) == 0 || !slices.Equal(certs[0].RawIssuer, f.CA.Cert.RawSubject) {
		return nil
	}
	// An error about a wrong name lists the right ones.
	s.Scenario.Symptoms = slices.Clone(s.Scenario.Symptoms)
	for n, symptom := range s.Scenario.Symptoms {
		s.Scenario.Symptoms[n].Text = strings.Replace(symptom.Text, "is valid for ", "is valid for ...", 1)
	}
	template := *certs[0]
	template.DNSNames, template.PublicKey = append([]string{host}, template.DNSNames...), nil
	return f.Issue(&template, f.CA)
}

// awaitCalled waits until the API server has loaded a fail-closed hook, whether
// or not that works.
func (s *site) awaitCalled(ctx context.Context, guarded kube.Object) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		if err := fixtures.CheckDenied(ctx, s.others, guarded); errors.Is(err, fixtures.ErrAdmitted) {
			return fmt.Errorf("no hook is called yet: %w", err)
		}
		return ctx.Err()
	})
}

// denies asks on a new connection, since one kept alive would hide a change of
// certificate or route.
func (s *site) denies(ctx context.Context, guarded kube.Object) error {
	if err := s.Cluster.CutConnections(ctx, s.app.Namespace); err != nil {
		return err
	}
	return fixtures.CheckDenied(ctx, s.others, guarded)
}
