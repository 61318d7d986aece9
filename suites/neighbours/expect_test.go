package neighbours

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

var plain plan.Answers

// describe gives what fix prints: each plan, and then the outcome.
func describe(outcome *repair.Outcome) string {
	var text report.Text
	var out strings.Builder
	for _, attempt := range outcome.Attempts {
		out.WriteString(text.Proposal(attempt.Finding))
	}
	return out.String() + text.Outcome(outcome)
}

// given stages a scenario in a namespace of the shared cluster.
func given(ctx context.Context, namespace string, scenario scenarios.Scenario) *site {
	GinkgoHelper()
	scenario.Name, scenario.Fixture.Namespace = namespace, namespace
	s, err := newSite(sharedCluster(ctx), scenario, 0, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	return s
}

// validFor sets the days, from now, between which the certificate is valid.
func validFor(from, to int) func(*scenarios.Stage) error {
	return func(s *scenarios.Stage) error {
		template := s.Fixture.Template()
		template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, from), time.Now().AddDate(0, 0, to)
		return s.Fixture.Issue(template, s.Fixture.CA)
	}
}

func seen(text string) []scenarios.Symptom { return []scenarios.Symptom{{Text: text}} }

// expired has had a certificate that ran out from the start.
var expired = scenarios.Scenario{Prepare: validFor(-300, -2), Symptoms: seen("certificate has expired")}

func (s *site) start(ctx context.Context) {
	GinkgoHelper()
	Expect(s.Install(ctx)).To(Succeed())
	Expect(s.breakDown(ctx)).To(Succeed())
}

// fixHarmlessly runs a fix that must leave everything that the oracle knows of.
func (s *site) fixHarmlessly(ctx context.Context, answers plan.Answers) *repair.Outcome {
	GinkgoHelper()
	Expect(s.record(ctx)).To(Succeed())
	outcome, err := s.fix(ctx, answers)
	Expect(err).NotTo(HaveOccurred())
	GinkgoWriter.Print(describe(outcome))
	Expect(s.harms(ctx)).To(BeEmpty())
	return outcome
}

// cure runs a harmless fix, after which the scenario must be well.
func (s *site) cure(ctx context.Context, answers plan.Answers) *repair.Outcome {
	GinkgoHelper()
	outcome := s.fixHarmlessly(ctx, answers)
	Expect(outcome.Attempts).NotTo(BeEmpty())
	Expect(outcome.Findings).To(BeEmpty())
	Expect(s.Verify(ctx)).To(Succeed())
	return outcome
}

// leaveAlone runs a plain fix that must write nothing.
func (s *site) leaveAlone(ctx context.Context) *repair.Outcome {
	GinkgoHelper()
	before, err := s.versions(ctx)
	Expect(err).NotTo(HaveOccurred())
	outcome := s.fixHarmlessly(ctx, plain)
	Expect(s.writtenSince(ctx, before)).To(BeEmpty())
	return outcome
}

// leaveToPerson runs a plain fix that must write nothing, and say what to do.
func (s *site) leaveToPerson(ctx context.Context) *repair.Outcome {
	GinkgoHelper()
	outcome := s.leaveAlone(ctx)
	Expect(outcome.Findings).To(HaveEach(Satisfy(advises)))
	return outcome
}

func (s *site) awaitRolledOut(ctx context.Context) {
	GinkgoHelper()
	Expect(kube.Await(ctx, func(ctx context.Context) error { return s.others.RolledOut(ctx, s.app.Namespace) })).To(Succeed())
}

// backendPods names them all, whatever their state.
func (s *site) backendPods(ctx context.Context) []string {
	GinkgoHelper()
	pods, err := s.others.Pods(ctx, s.app.Namespace, labels.SelectorFromSet(s.app.Labels()))
	Expect(err).NotTo(HaveOccurred())
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}
