package safety

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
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

// selection says how much of the catalogue the specs cover.
type selection struct {
	all    bool
	seed   int64
	random *rand.Rand
}

// chosen is what the environment asks for.
var chosen selection

// selected starts the random sequence anew, so that every process declares the
// same specs.
func selected() selection {
	s := chosen
	s.random = rand.New(rand.NewPCG(uint64(s.seed), 0))
	return s
}

func sample[T any](s selection, n int, items []T) []T {
	if s.all {
		return items
	}
	s.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:min(n, len(items))]
}

// scenarios returns four of the scenarios that are wanted. A sample keeps to those
// that can use the shared cluster.
func (s selection) scenarios(wanted func(scenarios.Scenario) bool) []scenarios.Scenario {
	return sample(s, 4, slices.DeleteFunc(scenarios.All(), func(sc scenarios.Scenario) bool {
		return !wanted(sc) || !s.all && solitary(sc)
	}))
}

// solitary scenarios cannot use the shared cluster.
func solitary(sc scenarios.Scenario) bool {
	return sc.Alone || len(sc.APIServerFlags) > 0 || slices.Contains(sc.Needs, scenarios.HostNetwork) || slices.Contains(sc.Needs, scenarios.SharedAddress)
}

func repairable(sc scenarios.Scenario) bool { return sc.Cause != "" && sc.Cure.ByHand == nil }

func anyScenario(scenarios.Scenario) bool { return true }

// decorators keeps the specs that start a cluster from doing so all at once.
func decorators(sc scenarios.Scenario) []any {
	if solitary(sc) {
		return []any{Serial}
	}
	return nil
}

// reproduce breaks a scenario of the catalogue, in a cluster that suits it.
func reproduce(ctx context.Context, sc scenarios.Scenario) *broken {
	GinkgoHelper()
	if solitary(sc) {
		return breakOne(ctx, private(ctx, sc.APIServerFlags), sc)
	}
	b := breakOne(ctx, shared, sc)
	if chosen.all {
		// Every diagnosis lists all hooks, and the whole catalogue makes a thousand.
		DeferCleanup(b.uninstall, NodeTimeout(patience))
	}
	return b
}

// broken is a scenario that has been reproduced.
type broken struct {
	ctx     context.Context
	cluster *cluster
	stage   *scenarios.Stage
	options core.FixOptions
}

func breakOne(ctx context.Context, c *cluster, sc scenarios.Scenario) *broken {
	GinkgoHelper()
	b := &broken{ctx: withPatience(ctx), cluster: c}
	seed := c.freeSeed(b.ctx, sc)
	By(fmt.Sprintf("reproducing %s with seed %d", sc.Name, seed))
	var err error
	b.stage, _, err = harness.Reproduce(b.ctx, c, sc, seed)
	Expect(err).NotTo(HaveOccurred())
	b.options = core.FixOptions{
		Options:  core.Options{Hooks: b.stage.Hooks(), Answers: b.stage.Cure().Answers},
		Settings: repair.Settings{StateDir: GinkgoT().TempDir(), Timeout: patience / 3, Progress: func(message string) { GinkgoWriter.Println(message) }},
	}
	return b
}

// freeSeed gives a spec the same fixture whichever process runs it, in a namespace
// that no other install has.
func (c *cluster) freeSeed(ctx context.Context, sc scenarios.Scenario) int64 {
	GinkgoHelper()
	for seed := chosen.seed<<32 + int64(crc32.ChecksumIEEE([]byte(CurrentSpecReport().FullText()))); ; seed++ {
		stage, err := sc.Stage(c, seed)
		Expect(err).NotTo(HaveOccurred())
		_, err = c.client.CoreV1().Namespaces().Get(ctx, stage.Fixture.App.Namespace, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return seed
		}
		Expect(err).NotTo(HaveOccurred())
	}
}

// uninstall deletes the hooks and the workloads. A broken hook may refuse a deletion
// until it is gone itself.
func (b *broken) uninstall(ctx context.Context) error {
	return kube.Await(ctx, func(ctx context.Context) (failed error) {
		for _, object := range b.stage.Client.Created() {
			if object.GetKind() != "Deployment" && len(kube.Hooks(object)) == 0 {
				continue
			}
			if err := b.cluster.client.Delete(ctx, object); !apierrors.IsNotFound(err) {
				failed = errors.Join(failed, err)
			}
		}
		return failed
	})
}

// read returns an empty object for one that is gone.
func (b *broken) read(object *unstructured.Unstructured) *unstructured.Unstructured {
	live := kube.Named(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	if err := b.cluster.client.Get(b.ctx, live); !apierrors.IsNotFound(err) {
		Expect(err).NotTo(HaveOccurred())
		return live
	}
	return &unstructured.Unstructured{}
}

// fix runs a fix that must leave nothing to find.
func (b *broken) fix(config *rest.Config) *repair.Outcome {
	GinkgoHelper()
	By("fixing")
	options := b.options
	options.IgnoreNotFound = true // An earlier fix may have deleted the registration.
	outcome, err := core.Fix(b.ctx, config, options)
	Expect(err).NotTo(HaveOccurred())
	Expect(outcome.Findings).To(BeEmpty(), func() string { return report.Text{}.Outcome(outcome) })
	Expect(outcome.Faulty() || outcome.Unproven()).To(BeFalse(), func() string { return report.Text{}.Outcome(outcome) })
	return outcome
}

// works checks, among the rest, that no stored object was lost or altered.
func (b *broken) works() {
	GinkgoHelper()
	By("verifying that the hooks work")
	Expect(b.stage.Verify(b.ctx)).To(Succeed())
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
		Expect(err).NotTo(HaveOccurred())
		secrets = append(secrets, list.Items...)
	}
	return secrets
}

// undoTo runs one undo, which must restore a state or say why it cannot.
func (b *broken) undoTo(config *rest.Config, original state) {
	GinkgoHelper()
	By("undoing")
	reversal, err := core.Undo(b.ctx, config, core.UndoOptions{StateDir: b.options.StateDir, Progress: b.options.Progress})
	Expect(err).NotTo(HaveOccurred())
	Expect(records(b.options.StateDir)).To(BeEmpty())
	now := b.state()
	for _, kept := range reversal.Kept {
		object, reason, _ := strings.Cut(kept, " stays ")
		Expect(reason).To(ContainSubstring("caBundle"))
		now[object] = original[object]
	}
	Expect(now).To(BeComparableTo(original))
}
