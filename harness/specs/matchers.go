package specs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega/types"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/internal/report"
)

// diagnoseTimeout bounds one diagnosis, since Gomega gives matchers no context.
const diagnoseTimeout = time.Minute

// HaveHealthyWebhooks matches a cluster in which a complete diagnosis finds no
// error, and fails with the findings in full. Warnings do not count. Hooks, if
// given, names the configurations, CRDs or APIServices to look at.
//
// The actual value is a *rest.Config, anything with a RESTConfig method, such as
// a [harness.Cluster], or a *diagnose.Result.
//
//	Eventually(cluster).WithTimeout(time.Minute).Should(HaveHealthyWebhooks())
func HaveHealthyWebhooks(hooks ...string) types.GomegaMatcher {
	return &matcher{hooks: hooks, expectation: "have healthy webhooks", unless: true, found: (*diagnose.Result).Broken}
}

// HaveWebhookFault matches a cluster in which a diagnosis finds a cause, perhaps
// among others. Hooks and the actual value are as for [HaveHealthyWebhooks].
func HaveWebhookFault(cause diagnose.ID, hooks ...string) types.GomegaMatcher {
	return &matcher{hooks: hooks, expectation: "have the fault " + string(cause), found: func(result *diagnose.Result) bool {
		return slices.ContainsFunc(result.Findings, func(f diagnose.Finding) bool { return f.Cause == cause })
	}}
}

// matcher succeeds if, or unless, something is found in a diagnosis.
type matcher struct {
	hooks       []string
	expectation string
	found       func(*diagnose.Result) bool
	unless      bool

	last *diagnose.Result
}

func (m *matcher) Match(actual any) (_ bool, err error) {
	if m.last, err = m.diagnose(actual); err != nil {
		return false, err
	}
	found := m.found(m.last)
	if !found && m.last.Incomplete() {
		// An error fails Should and ShouldNot alike, as not knowing must.
		return false, fmt.Errorf("cannot tell whether the cluster does %s:\n\n%s", m.expectation, m.account())
	}
	return found != m.unless, nil
}

func (m *matcher) diagnose(actual any) (*diagnose.Result, error) {
	var config *rest.Config
	switch actual := actual.(type) {
	case *diagnose.Result:
		if actual != nil {
			return actual, nil
		}
	case *rest.Config:
		config = actual
	case interface{ RESTConfig() *rest.Config }:
		config = actual.RESTConfig()
	}
	if config == nil {
		return nil, fmt.Errorf("expected a cluster, a *rest.Config or a *diagnose.Result that is not nil, but got %T", actual)
	}
	ctx, cancel := context.WithTimeout(context.Background(), diagnoseTimeout)
	defer cancel()
	return core.Diagnose(ctx, config, core.Options{Hooks: m.hooks})
}

// The messages never show the actual value, which holds credentials.

func (m *matcher) FailureMessage(any) string {
	return "Expected the cluster to " + m.expectation + ":\n\n" + m.account()
}

func (m *matcher) NegatedFailureMessage(any) string {
	return "Expected the cluster not to " + m.expectation + ":\n\n" + m.account()
}

func (m *matcher) account() string { return report.Text{}.Result(m.last) }
