package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// patience outlasts a kubelet that takes two minutes to refresh a mount.
const patience = 4 * time.Minute

// operator is an install under test.
type operator struct {
	faults.Target
	name    string
	cluster harness.Cluster
	client  *kube.Client
	// others names its registrations that call another Service than the Target's.
	others []string
	// works makes a user's requests, and returns nil if the hooks do their job.
	works func(context.Context) error
	// ownedBy names the owner of its Deployment, if it has one.
	ownedBy string
}

func newOperator(t *testing.T, cluster harness.Cluster, name string, target faults.Target) *operator {
	t.Helper()
	client, err := kube.New(cluster.RESTConfig())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return &operator{Target: target, name: name, cluster: cluster, client: client}
}

// install creates the objects in order, and the Deployments last.
func (o *operator) install(t *testing.T, objects []*unstructured.Unstructured, adjust func(*appsv1.Deployment)) {
	t.Helper()
	g := NewWithT(t)
	var deployments []kube.Object
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			deployment := typed[appsv1.Deployment](t, object)
			hurry(&deployment.Spec.Template.Spec)
			adjust(deployment)
			deployments = append(deployments, deployment)
			continue
		}
		g.Expect(o.client.Create(t.Context(), object)).To(Succeed())
		switch hooks := kube.Hooks(object); {
		case len(hooks) == 0:
		case hooks[0].Service()["name"] == o.Service:
			o.Hooks = append(o.Hooks, faults.Registration{Kind: object.GroupVersionKind(), Name: object.GetName()})
		default:
			o.others = append(o.others, object.GetName())
		}
	}
	g.Expect(o.client.Create(t.Context(), deployments...)).To(Succeed())
}

// hurry takes out waits that would make up most of the suite's time.
func hurry(pod *corev1.PodSpec) {
	pod.TerminationGracePeriodSeconds = new(int64(2))
	container := &pod.Containers[0]
	container.ImagePullPolicy = corev1.PullIfNotPresent
	container.ReadinessProbe.InitialDelaySeconds, container.ReadinessProbe.PeriodSeconds = 0, 1
	container.ReadinessProbe.TimeoutSeconds = 5
}

// options keeps to this operator's hooks, because the other is being broken too.
func (o *operator) options() core.Options {
	hooks := slices.Clone(o.others)
	for _, registration := range o.Hooks {
		hooks = append(hooks, registration.Name)
	}
	return core.Options{Hooks: hooks}
}

func await(t *testing.T, what string, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := kube.Await(ctx, try); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// awaitFailure waits until the error that a user gets has the given text.
func (o *operator) awaitFailure(t *testing.T, text string) {
	t.Helper()
	var failure string
	await(t, "a request fails with "+text, func(ctx context.Context) error {
		err := o.works(ctx)
		if err == nil {
			return errors.New("it succeeds")
		}
		if failure = err.Error(); !strings.Contains(failure, text) {
			return err
		}
		return nil
	})
	t.Log(failure)
}

// awaitCauses diagnoses until exactly these causes are found, and everything could
// be checked. It logs each diagnosis that differs from the one before.
func (o *operator) awaitCauses(t *testing.T, want ...diagnose.ID) (result *diagnose.Result) {
	t.Helper()
	var last string
	await(t, fmt.Sprint("the causes are ", want), func(ctx context.Context) (err error) {
		if result, err = core.Diagnose(ctx, o.cluster.RESTConfig(), o.options()); err != nil {
			return err
		}
		var got []diagnose.ID
		for _, finding := range result.Findings {
			got = append(got, finding.Cause)
		}
		if state := fmt.Sprint(got, result.Incomplete()); state != last {
			last = state
			t.Logf("diagnosis:\n%s", report.Text{}.Result(result))
		}
		if !slices.Equal(got, want) || result.Incomplete() {
			return fmt.Errorf("found %v, unchecked %v", got, result.Unchecked)
		}
		return nil
	})
	return result
}

// awaitHealthy waits until the hooks do their job, and nothing is found.
func (o *operator) awaitHealthy(t *testing.T) {
	t.Helper()
	await(t, o.name+" works", func(ctx context.Context) error {
		if err := o.client.RolledOut(ctx, o.Namespace); err != nil {
			return err
		}
		return o.works(ctx)
	})
	o.awaitCauses(t)
}

func (o *operator) fix(t *testing.T, answers plan.Answers) *repair.Outcome {
	t.Helper()
	options := core.FixOptions{Options: o.options(), Settings: repair.Settings{StateDir: t.TempDir(), Progress: func(line string) { t.Log(line) }}}
	options.Answers = answers
	outcome, err := core.Fix(t.Context(), o.cluster.RESTConfig(), options)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Logf("fix:\n%s", report.Text{}.Outcome(outcome))
	return outcome
}

// cure expects one repair to do it, and returns its plan. When fix says that it is
// done, a user's next request has to work.
func (o *operator) cure(t *testing.T, answers plan.Answers) plan.Plan {
	t.Helper()
	g := NewWithT(t)
	outcome := o.fix(t, answers)
	g.Expect(outcome.Attempts).To(HaveExactElements(HaveField("Status", repair.Repaired)))
	g.Expect(outcome.Findings).To(BeEmpty())
	g.Expect(o.works(t.Context())).To(Succeed())
	return outcome.Attempts[0].Finding.Plan
}

// logs returns what the containers of the namespace have written, by pod.
func (o *operator) logs(t *testing.T) map[string]string {
	t.Helper()
	pods, err := o.client.Pods(t.Context(), o.Namespace, labels.Everything())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	logs := map[string]string{}
	for _, pod := range pods {
		for _, previous := range []bool{true, false} {
			// A container that has not run, or not run before, has no log.
			text, err := o.client.CoreV1().Pods(o.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Previous: previous}).DoRaw(t.Context())
			if err == nil {
				logs[pod.Name] += string(text)
			}
		}
	}
	return logs
}

// panicked matches the words of Go's runtime, of net/http and of Kubernetes'
// libraries. The bare word is also in the names of Knative's settings.
var panicked = regexp.MustCompile(`(?i)panic:|panic serving|observed a panic`)

func (o *operator) expectNoPanic(t *testing.T) {
	t.Helper()
	logs := o.logs(t)
	NewWithT(t).Expect(logs).NotTo(BeEmpty())
	for pod, text := range logs {
		if at := panicked.FindStringIndex(text); at != nil {
			t.Errorf("pod %s logs: %s", pod, text[at[0]:min(len(text), at[0]+2000)])
		}
	}
}

// step runs one case. Each starts from what the last one left, so a failure ends
// the operator's turn.
func (o *operator) step(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	passed := t.Run(name, func(t *testing.T) {
		run(t)
		o.expectNoPanic(t)
	})
	if !passed {
		for pod, text := range o.logs(t) {
			t.Logf("end of the log of pod %s:\n%s", pod, tail(text))
		}
		t.FailNow()
	}
}

func tail(log string) string { return log[max(0, len(log)-4000):] }

// expectDocumented keeps the published table to what a run shows.
func (o *operator) expectDocumented(t *testing.T, fault string, cause diagnose.ID, result string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "operators.md"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	found := "none"
	if cause != "" {
		found = "`" + string(cause) + "`"
	}
	if row := fmt.Sprintf("| %s | %s | %s | %s", fault, o.name, found, result); !strings.Contains(string(page), row) {
		t.Errorf("docs/operators.md has no row that starts with\n%s", row)
	}
}

// expectDenied returns nil if a webhook turns an object down.
func expectDenied(ctx context.Context, c *kube.Client, object *unstructured.Unstructured) error {
	_, err := c.DryRun(ctx, object)
	switch {
	case err == nil:
		return fmt.Errorf("an invalid %s was admitted", object.GetKind())
	case strings.Contains(err.Error(), "denied the request"):
		return nil
	}
	return err
}
