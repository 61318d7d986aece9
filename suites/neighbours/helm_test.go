package neighbours

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/scenarios"
)

// mishap is how a release of the chart comes to be broken.
type mishap struct {
	// values ship the fault. Anyone else who made it would own the field, and be
	// the one that Helm conflicts with.
	values string
	// later is what happens once the release is up.
	later func(*site, context.Context)
	// symptom is part of the API server's error.
	symptom string
}

var _ = Describe("a Helm upgrade", Label("helm"), func() {
	BeforeEach(func() {
		if _, err := exec.LookPath("helm"); err != nil {
			Skip("helm is not on PATH")
		}
	})

	DescribeTableSubtree("of a release", func(namespace string, m mishap) {
		DescribeTable("succeeds", func(ctx SpecContext, undo bool) {
			s := given(ctx, fmt.Sprintf("helm-%s-%t", namespace, undo), scenarios.Scenario{})
			s.installBroken(ctx, m)

			options := core.FixOptions{Options: core.Options{Hooks: []string{s.app.Namespace}}, Settings: s.settings}
			outcome, err := core.Fix(ctx, s.Cluster.RESTConfig(), options)
			Expect(err).NotTo(HaveOccurred())
			GinkgoWriter.Print(describe(outcome))
			Expect(outcome.Attempts).NotTo(BeEmpty())
			Expect(outcome.Findings).To(BeEmpty())
			s.expectReleaseWorks(ctx)
			if undo {
				Expect(s.undo(ctx)).To(Succeed())
			}

			// These differ from what the fault and the repair left, or nothing could conflict.
			s.helm(ctx, "upgrade", "doorman", "testdata/chart", "--set", m.values, "--set", "port=9555,track=next,serviceTrack=,targetPort=0,certificateHost=")
			s.expectReleaseWorks(ctx)
		},
			Entry("after fix", false, SpecTimeout(patience)),
			Entry("after fix and undo", true, SpecTimeout(patience)),
		)
	},
		Entry("whose certificate was replaced", "certificate", mishap{values: "certificateHost=elsewhere.example.com", symptom: "certificate is valid for"}),
		Entry("whose deleted Secret was made again", "secret", mishap{later: (*site).loseSecret, symptom: "connection refused"}),
		Entry("whose selector was corrected", "selector", mishap{values: "serviceTrack=canary", symptom: "connection refused"}),
		Entry("whose targetPort was corrected", "target-port", mishap{values: "targetPort=9000", symptom: "connection refused"}),
		Entry("that was moved off the kubelet's port", "kubelet", mishap{values: "hostNetwork=true,port=10250", symptom: "certificate is valid for"}),
	)
})

func (s *site) helm(ctx context.Context, args ...string) {
	GinkgoHelper()
	command := exec.CommandContext(ctx, "helm", append(args, "--namespace", s.app.Namespace, "--kubeconfig", sharedCluster(ctx).Kubeconfig())...)
	// Variables such as HELM_KUBEAPISERVER would send it to the developer's cluster.
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_") })
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "helm %s\n%s", strings.Join(args, " "), output)
}

// installBroken installs the chart, which has the names of the site's fixture.
func (s *site) installBroken(ctx context.Context, m mishap) {
	GinkgoHelper()
	Expect(s.Client.Create(ctx, s.Fixture.Namespace)).To(Succeed())
	Expect(s.others.AwaitRootCA(ctx, s.app.Namespace)).To(Succeed())
	s.helm(ctx, "install", "doorman", "testdata/chart", "--server-side=true", "--set", m.values)
	// Its pods may hold ports of the node that the next spec needs.
	DeferCleanup(func(ctx SpecContext) {
		Expect(edit(ctx, s, s.deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })).To(Succeed())
		s.awaitRolledOut(ctx)
	}, NodeTimeout(patience))
	s.awaitRolledOut(ctx)
	if m.later != nil {
		m.later(s, ctx)
	}
	Eventually(ctx, s.denies).WithArguments(s.app.Example()).Should(MatchError(ContainSubstring(m.symptom)))
}

func (s *site) loseSecret(ctx context.Context) {
	GinkgoHelper()
	Expect(s.others.Delete(ctx, s.secret())).To(Succeed())
	pods, err := s.others.Pods(ctx, s.app.Namespace, labels.Everything())
	Expect(err).NotTo(HaveOccurred())
	Expect(s.others.Kill(ctx, pods...)).To(Succeed())
	s.Scenario.Stuck, s.Scenario.Symptoms = true, []scenarios.Symptom{{In: scenarios.Event, Text: "FailedMount"}}
	Expect(s.breakDown(ctx)).To(Succeed())
}

func (s *site) expectReleaseWorks(ctx context.Context) {
	GinkgoHelper()
	s.awaitRolledOut(ctx)
	Eventually(ctx, s.denies).WithArguments(s.app.Example()).WithTimeout(recovery).Should(Succeed())
}
