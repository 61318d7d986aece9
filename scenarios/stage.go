package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// Stage is one scenario on one cluster. A runner calls Install, Break and
// Reproduce, has the fault repaired, and calls Verify. Each waits for as long as
// its context allows, so give it a deadline.
type Stage struct {
	Scenario Scenario
	Cluster  Cluster
	Client   *kube.Client
	// Fixture holds the objects of [Scenario.Fixture].
	Fixture *fixtures.Install

	// neighbours are the other apps of the fixture's namespace.
	neighbours []*fixtures.Install
	// started are the installs that Verify checks.
	started []*fixtures.Install
	words   map[string]string
	// restore lets packets through again.
	restore func(context.Context) error
}

// Stage readies the scenario for a cluster, and changes nothing there. A seed
// other than zero varies the fixture's names and layout.
func (s Scenario) Stage(cluster Cluster, seed int64) (*Stage, error) {
	client, err := kube.New(cluster.RESTConfig())
	if err != nil {
		return nil, err
	}
	app := s.Fixture
	app.Namespace = cmp.Or(app.Namespace, s.Name)
	if seed != 0 {
		name := fnv.New64a()
		name.Write([]byte(s.Name))
		app = app.Vary(rand.New(rand.NewPCG(uint64(seed), name.Sum64())))
	}
	install, err := app.Build(cluster.Image)
	if err != nil {
		return nil, fmt.Errorf("scenario %q: %w", s.Name, err)
	}
	app = install.App
	stage := &Stage{Scenario: s, Cluster: cluster, Client: client, Fixture: install, words: map[string]string{
		"namespace": app.Namespace, "service": app.Service, "host": app.Host(), "secret": app.Secret,
		"deployment": app.Name, "group": app.Group, "image": cluster.Image(app.Image),
	}}
	if s.Prepare != nil {
		if err := s.Prepare(stage); err != nil {
			return nil, fmt.Errorf("prepare scenario %q: %w", s.Name, err)
		}
	}
	return stage, nil
}

// Neighbour adds a second app to the fixture's namespace, with the same layout,
// and returns its objects. Call it from [Scenario.Prepare].
func (s *Stage) Neighbour(app fixtures.App) (*fixtures.Install, error) {
	app.Namespace, app.Layout = s.Fixture.App.Namespace, s.Fixture.App.Layout
	app.Group = app.Name + "." + s.Fixture.App.Group
	// Guarding another resource keeps the two apps' answers apart.
	app.Guards = cmp.Or(app.Guards, "serviceaccounts")
	install, err := app.Build(s.Cluster.Image)
	if err != nil {
		return nil, err
	}
	install.Namespace = nil
	s.neighbours = append(s.neighbours, install)
	return install, nil
}

// Define makes {name} stand for value in the scenario's texts.
func (s *Stage) Define(name, value string) { s.words[name] = value }

func (s *Stage) expand(text string) string {
	var pairs []string
	for name, value := range s.words {
		pairs = append(pairs, "{"+name+"}", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Install creates the scenario's objects.
func (s *Stage) Install(ctx context.Context) error {
	if s.Scenario.Install != nil {
		return s.Scenario.Install(ctx, s)
	}
	return InstallFixtures(ctx, s)
}

// InstallFixtures starts the fixture and its neighbours, and registers their
// hooks once they are ready.
func InstallFixtures(ctx context.Context, s *Stage) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	return s.register(ctx)
}

func (s *Stage) start(ctx context.Context) error {
	s.started = append([]*fixtures.Install{s.Fixture}, s.neighbours...)
	for _, install := range s.started {
		if err := install.Start(ctx, s.Client); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) register(ctx context.Context) error {
	breaksLater := s.Scenario.Break != nil
	if err := s.awaitSettled(ctx, s.Scenario.Stuck && !breaksLater); err != nil {
		return err
	}
	for _, install := range s.started {
		if err := install.Register(ctx, s.Client); err != nil {
			return err
		}
	}
	if !breaksLater {
		return nil
	}
	return await(ctx, s.checkFixtures)
}

// Break makes happen whatever goes wrong after the install.
func (s *Stage) Break(ctx context.Context) error {
	if s.Scenario.Break == nil {
		return nil
	}
	return s.Scenario.Break(ctx, s)
}

// Namespaces lists the namespaces created so far.
func (s *Stage) Namespaces() []string {
	var names []string
	for _, object := range s.Client.Created() {
		if object.GetKind() == "Namespace" {
			names = append(names, object.GetName())
		}
	}
	return names
}

// Hooks names the configurations, CRDs and APIServices that have registered a
// hook so far, as --hook takes them.
func (s *Stage) Hooks() []string {
	var names []string
	for _, object := range s.registrations() {
		names = append(names, object.GetName())
	}
	return names
}

func (s *Stage) registrations() []*unstructured.Unstructured {
	return slices.DeleteFunc(s.Client.Created(), func(object *unstructured.Unstructured) bool { return len(kube.Hooks(object)) == 0 })
}

// Mentions returns [Scenario.Mentions] with the fixture's names filled in.
func (s *Stage) Mentions() []string {
	var texts []string
	for _, text := range s.Scenario.Mentions {
		texts = append(texts, s.expand(text))
	}
	return texts
}

// Cure returns [Scenario.Cure] with the fixture's names filled in.
func (s *Stage) Cure() Cure {
	cure := s.Scenario.Cure
	cure.Answers.Set = maps.Clone(cure.Answers.Set)
	for key, value := range cure.Answers.Set {
		cure.Answers.Set[key] = s.expand(value)
	}
	return cure
}

// awaitSettled waits until the scenario's pods and endpoints have stopped
// changing. Unless some are stuck, that means every pod is ready.
func (s *Stage) awaitSettled(ctx context.Context, stuck bool) error {
	settled := s.Client.RolledOut
	if stuck {
		settled = s.Client.Settled
	}
	for _, namespace := range s.Namespaces() {
		if err := kube.Await(ctx, func(ctx context.Context) error { return settled(ctx, namespace) }); err != nil {
			return err
		}
	}
	return nil
}
