package safety

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// selection says how much of the catalogue a test covers.
type selection struct {
	all    bool
	seed   int64
	random *rand.Rand
}

func selected(t *testing.T) selection {
	g := NewWithT(t)
	g.Expect(os.Getenv("TENTERHOOK_SAFETY")).To(BeElementOf("", "all"), "TENTERHOOK_SAFETY")
	seed, err := strconv.ParseInt(cmp.Or(os.Getenv("TENTERHOOK_SEED"), "0"), 10, 64)
	g.Expect(err).NotTo(HaveOccurred(), "TENTERHOOK_SEED")
	return selection{all: os.Getenv("TENTERHOOK_SAFETY") == "all", seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

func sample[T any](s selection, n int, items []T) []T {
	if s.all {
		return items
	}
	s.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:min(n, len(items))]
}

// scenarios returns n of the scenarios that are wanted. A sample keeps to those
// that can use the shared cluster.
func (s selection) scenarios(n int, wanted func(scenarios.Scenario) bool) []scenarios.Scenario {
	return sample(s, n, slices.DeleteFunc(scenarios.All(), func(sc scenarios.Scenario) bool {
		return !wanted(sc) || !s.all && (solitary(sc) || len(sc.APIServerFlags) > 0)
	}))
}

// solitary scenarios cannot share a cluster, not even with a copy of themselves.
func solitary(sc scenarios.Scenario) bool {
	return sc.Alone || slices.Contains(sc.Needs, scenarios.HostNetwork) || slices.Contains(sc.Needs, scenarios.SharedAddress)
}

func repairable(sc scenarios.Scenario) bool { return sc.Cause != "" && sc.Cure.ByHand == nil }

// trial is a test of one freshly broken install.
type trial struct {
	name     string
	scenario scenarios.Scenario
	run      func(*broken)
}

// clusterful bounds the installs of one cluster, since every diagnosis lists all
// of its hooks.
const clusterful = 48

// seeds gives every install other names.
var seeds atomic.Int64

// run takes trials side by side, in as few clusters as they allow.
func (s selection) run(t *testing.T, trials []trial) {
	groups := map[string][]trial{}
	for i, tr := range trials {
		key := fmt.Sprint(tr.scenario.APIServerFlags)
		if solitary(tr.scenario) {
			key = strconv.Itoa(i)
		}
		groups[key] = append(groups[key], tr)
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		for batch := range slices.Chunk(groups[key], clusterful) {
			t.Run("cluster", func(t *testing.T) {
				c := func() *cluster { return shared }
				if s.all {
					// Started by the first trial, so that -run can pass it over.
					c = sync.OnceValue(func() *cluster { return private(t, batch[0].scenario.APIServerFlags) })
				}
				for _, tr := range batch {
					seed := s.seed<<20 + seeds.Add(1)
					t.Run(tr.name, func(t *testing.T) {
						t.Parallel()
						tr.run(breakOne(t, c(), tr.scenario, seed))
					})
				}
			})
		}
	}
}

// broken is a scenario that has been reproduced.
type broken struct {
	*WithT
	t       *testing.T
	ctx     context.Context
	cluster *cluster
	stage   *scenarios.Stage
	options core.FixOptions
}

func breakOne(t *testing.T, c *cluster, sc scenarios.Scenario, seed int64) *broken {
	b := &broken{t: t, cluster: c}
	b.ctx, b.WithT = begin(t)
	var err error
	b.stage, _, err = harness.Reproduce(b.ctx, c, sc, seed)
	b.Expect(err).NotTo(HaveOccurred())
	b.options = core.FixOptions{
		Options:  core.Options{Hooks: b.stage.Hooks(), Answers: b.stage.Cure().Answers},
		Settings: repair.Settings{StateDir: t.TempDir(), Timeout: patience / 3, Progress: func(message string) { t.Log(message) }},
	}
	return b
}

// read returns an empty object for one that is gone.
func (b *broken) read(object *unstructured.Unstructured) *unstructured.Unstructured {
	live := kube.Named(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	if err := b.cluster.client.Get(b.ctx, live); !apierrors.IsNotFound(err) {
		b.Expect(err).NotTo(HaveOccurred())
		return live
	}
	return &unstructured.Unstructured{}
}

// fix runs a fix that must leave nothing to find.
func (b *broken) fix(config *rest.Config) *repair.Outcome {
	b.t.Helper()
	options := b.options
	options.IgnoreNotFound = true // An earlier fix may have deleted the registration.
	outcome, err := core.Fix(b.ctx, config, options)
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(outcome.Findings).To(BeEmpty(), func() string { return report.Text{}.Outcome(outcome) })
	b.Expect(outcome.Faulty() || outcome.Unproven()).To(BeFalse(), func() string { return report.Text{}.Outcome(outcome) })
	return outcome
}

// works checks, among the rest, that no stored object was lost or altered.
func (b *broken) works() {
	b.t.Helper()
	b.Expect(b.stage.Verify(b.ctx)).To(Succeed())
}

// state is what people wrote, as opposed to controllers, of every object that a
// repair could touch.
type state map[string]map[string]any

func (b *broken) state() state {
	objects := slices.DeleteFunc(b.stage.Client.Created(), func(object *unstructured.Unstructured) bool {
		return !slices.Contains([]string{"Namespace", "Service", "Deployment"}, object.GetKind()) && len(kube.Hooks(object)) == 0
	})
	objects = append(objects, b.stage.Fixture.Stored...)
	for _, secret := range b.secrets() {
		objects = append(objects, kube.Named(corev1.SchemeGroupVersion.WithKind("Secret"), secret.Namespace, secret.Name))
	}
	now := state{}
	for _, object := range objects {
		// A repair lets a stuck deletion finish, and no undo is to bring that back.
		if namespace := object.GetNamespace(); object.GetKind() == "Namespace" && b.leaving(object.GetName()) || namespace != "" && b.leaving(namespace) {
			continue
		}
		live := b.read(object)
		annotations := live.GetAnnotations()
		delete(annotations, "deployment.kubernetes.io/revision")
		fields := map[string]any{"labels": fmt.Sprint(live.GetLabels()), "annotations": fmt.Sprint(annotations)}
		for _, key := range []string{"spec", "data", "webhooks"} {
			fields[key] = live.Object[key]
		}
		now[kube.Describe(object)] = fields
	}
	return now
}

// leaving reports whether a namespace is being deleted, or has been.
func (b *broken) leaving(namespace string) bool {
	live := b.read(kube.Named(corev1.SchemeGroupVersion.WithKind("Namespace"), "", namespace))
	return live.GetName() == "" || live.GetDeletionTimestamp() != nil
}

func (b *broken) secrets() []corev1.Secret {
	var secrets []corev1.Secret
	for _, namespace := range b.stage.Namespaces() {
		list, err := b.cluster.client.CoreV1().Secrets(namespace).List(b.ctx, metav1.ListOptions{})
		b.Expect(err).NotTo(HaveOccurred())
		secrets = append(secrets, list.Items...)
	}
	return secrets
}

// undoTo runs one undo, which must restore a state or say why it cannot.
func (b *broken) undoTo(config *rest.Config, original state) {
	b.t.Helper()
	reversal, err := core.Undo(b.ctx, config, core.UndoOptions{StateDir: b.options.StateDir, Progress: b.options.Progress})
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(records(b.options.StateDir)).To(BeEmpty())
	now := b.state()
	for _, kept := range reversal.Kept {
		object, reason, _ := strings.Cut(kept, " stays ")
		b.Expect(reason).To(ContainSubstring("caBundle"))
		now[object] = original[object]
	}
	b.Expect(now).To(BeComparableTo(original))
}
