package safety

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

// deploy holds the ClusterRoles that we ship.
const deploy = "../../deploy"

// rules reads the rules of shipped roles.
func rules(roles ...string) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	for _, name := range roles {
		var role rbacv1.ClusterRole
		data, err := os.ReadFile(filepath.Join(deploy, name+".yaml"))
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.UnmarshalStrict(data, &role)).To(Succeed())
		all = append(all, role.Rules...)
	}
	return all
}

func without(rules []rbacv1.PolicyRule, resources ...string) []rbacv1.PolicyRule {
	var left []rbacv1.PolicyRule
	for _, rule := range rules {
		rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return slices.Contains(resources, resource) })
		if len(rule.Resources) > 0 {
			left = append(left, rule)
		}
	}
	return left
}

func (c *cluster) role(ctx context.Context, rules []rbacv1.PolicyRule) string {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "role-" + rand.String(8)}, Rules: rules}
	Expect(c.client.Create(ctx, role)).To(Succeed())
	return role.Name
}

func (b *broken) user(rules ...rbacv1.PolicyRule) account {
	return b.cluster.account(b.ctx, b.cluster.role(b.ctx, rules))
}

// ownKinds is what the roles tell their user to add for a CRD.
func (b *broken) ownKinds(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{b.stage.Fixture.App.Group}, Resources: []string{"*"}, Verbs: verbs}
}

// tenant has rights in the scenario's namespaces, and beyond them may only get
// its hooks by name.
func (b *broken) tenant(rules []rbacv1.PolicyRule) account {
	user := b.user(rbacv1.PolicyRule{
		APIGroups: []string{"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io"},
		Resources: []string{"*"}, Verbs: []string{"get"},
	})
	role := b.cluster.role(b.ctx, without(rules, "mutatingwebhookconfigurations", "validatingwebhookconfigurations", "customresourcedefinitions", "apiservices"))
	for _, namespace := range b.stage.Namespaces() {
		// Nothing can be granted in a namespace that is being deleted.
		if !b.leaving(namespace) {
			b.cluster.grant(b.ctx, user, role, namespace)
		}
	}
	return user
}

var _ = Describe("limited rights:", Label("catalogue", "rights"), func() {
	for _, sc := range selected().scenarios(anyScenario) {
		It(sc.Name, decorators(sc), func(ctx SpecContext) {
			b := reproduce(ctx, sc)
			probing := rules("read", "probe")
			calling := append(rules("read", "probe", "dry-run"), b.ownKinds("get", "list"))
			var wrong []error
			for name, user := range map[string]account{
				"read":            b.user(rules("read")...),
				"probe":           b.user(probing...),
				"no Secrets":      b.user(without(calling, "secrets")...),
				"no port-forward": b.user(without(calling, "pods/portforward")...),
				"no proxy":        b.user(without(calling, "services/proxy")...),
				"no pods":         b.user(without(calling, "pods")...),
				"no workloads":    b.user(without(calling, "deployments", "replicasets")...),
				"no lists":        b.tenant(calling),
			} {
				By("diagnosing with the rights: " + name)
				wrong = append(wrong, b.seesTrulyOrSaysSo(name, user))
			}
			Expect(errors.Join(wrong...)).To(Succeed())

			By("diagnosing with every role that only looks")
			result, err := core.Diagnose(b.ctx, b.user(calling...).config, b.options.Options)
			Expect(err).NotTo(HaveOccurred())
			Expect(causes(result)).To(ConsistOf(b.stage.Scenario.Causes()), report.Text{}.Result(result))
			Expect(result.Incomplete()).To(BeFalse(), report.Text{}.Result(result))

			if repairable(b.stage.Scenario) {
				By("repairing with the shipped roles alone")
				original := b.state()
				fixer := b.user(append(rules("read", "probe", "fix"), b.ownKinds("list"))...)
				b.fix(fixer.config)
				b.works()
				b.undoTo(fixer.config, original)
			}
		})
	}
})

func causes(result *diagnose.Result) []diagnose.ID {
	var ids []diagnose.ID
	for _, finding := range result.Findings {
		ids = append(ids, finding.Cause)
	}
	return ids
}

// vaguer lists, for a cause, the others that are true of it too but say less.
var vaguer = map[diagnose.ID][]diagnose.ID{
	diagnose.SwappedImage:               {diagnose.CertNameMismatch},
	diagnose.SelectorMatchesForeignPods: {diagnose.CertNameMismatch, diagnose.ReplicasDisagree},
	diagnose.SelectorMatchesNothing:     {diagnose.BackendDown},
	diagnose.TargetPortMismatch:         {diagnose.PlainHTTP},
	diagnose.BackendStarting:            {diagnose.BackendDown},
	diagnose.SelfDeadlock:               {diagnose.BackendDown},
	diagnose.CertSecretMissing:          {diagnose.BackendDown, diagnose.CAInjectionBroken},
	diagnose.CertSecretInvalid:          {diagnose.BackendDown},
	diagnose.CertSecretShared:           {diagnose.CertNameMismatch},
	diagnose.CertNotReloaded:            {diagnose.CABundleStale},
	diagnose.ChainIncomplete:            {diagnose.CABundleStale},
}

// alsoTrue reports whether a cause is a second fault that the install has.
func (b *broken) alsoTrue(cause diagnose.ID) bool {
	fixture := b.stage.Fixture
	bundle := fixture.CABundle
	// A fault may have emptied it since the install.
	if live := fixture.Validating.DeepCopy(); live != nil && b.cluster.client.Get(b.ctx, live) == nil {
		bundle = live.Webhooks[0].ClientConfig.CABundle
	}
	return cause == diagnose.CABundleMissing && len(bundle) == 0 || cause == diagnose.CertSecretMissing && fixture.Secret == nil
}

// seesTrulyOrSaysSo allows a diagnosis with few rights to miss a cause, or to
// give a vaguer one and no repair, if it names the permission that it lacked. It
// may never name a wrong one, or hold our own refusal against the hook.
func (b *broken) seesTrulyOrSaysSo(rights string, user account) error {
	result, err := core.Diagnose(b.ctx, user.config, b.options.Options)
	if err != nil {
		return fmt.Errorf("%s: %w", rights, err)
	}
	expected := b.stage.Scenario.Causes()
	var tolerated []diagnose.ID
	for _, id := range expected {
		tolerated = append(append(tolerated, vaguer[id]...), diagnose.Unexplained)
	}
	wrong := slices.ContainsFunc(result.Findings, func(f diagnose.Finding) bool {
		return !slices.Contains(expected, f.Cause) && !b.alsoTrue(f.Cause) && (!slices.Contains(tolerated, f.Cause) || f.Plan.Ready()) ||
			strings.Contains(f.Summary+strings.Join(f.Evidence, ""), user.username())
	})
	missed := slices.ContainsFunc(expected, func(id diagnose.ID) bool { return !slices.Contains(causes(result), id) })
	saysSo := slices.ContainsFunc(result.Unchecked, func(u snapshot.Unchecked) bool { return u.Permission != "" })
	if wrong || missed && !saysSo {
		return fmt.Errorf("%s: got %v, want %v or the permission that is needed:\n%s", rights, causes(result), expected, report.Text{}.Result(result))
	}
	return nil
}
