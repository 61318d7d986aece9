package replay

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/scenarios"
)

// cure is what it takes, beyond a plain fix, to repair a replay.
type cure struct {
	answers plan.Answers
	byHand  bool
}

// personal lists the causes that lie in a program or a network, where a replay
// puts them on purpose. A plan that is empty for any other cause is so for want of
// a right or of a provider, and will not be here.
var personal = []diagnose.ID{
	diagnose.NetworkPolicy, diagnose.UnreachableFromAPIServer, diagnose.BackendDown, diagnose.BackendStarting,
	diagnose.NotListening, diagnose.SlowWebhook, diagnose.PlainHTTP, diagnose.BadResponse, diagnose.TLSHandshakeRefused,
	diagnose.StoredVersionStranded, diagnose.ConversionRejected, diagnose.Unexplained,
	diagnose.ServiceTypeUnsupported, diagnose.MatchConditionError, diagnose.RulesMatchNothing,
}

// cureOf leaves the placeholders of --set as the plan has them.
func cureOf(finding diagnose.Finding) cure {
	p := finding.Plan
	c := cure{byHand: len(p.Changes)+len(p.Needs) == 0 && slices.Contains(personal, finding.Cause)}
	for _, need := range p.Needs {
		switch key, value, _ := strings.Cut(need.Value, "="); need.Flag {
		case "set":
			c.answers.Set = map[string]string{key: value}
		case "allow":
			c.answers.Allow = append(c.answers.Allow, need.Value)
		default:
			c.answers.Warnings = true
		}
	}
	return c
}

// keepOneCure leaves out the broken backends that the cure of the first would not
// repair: a scenario has one cure, and must be well after it.
func (m *model) keepOneCure() {
	for _, finding := range slices.Clone(m.findings) {
		if reflect.DeepEqual(cureOf(finding), cureOf(m.findings[0])) {
			continue
		}
		for _, b := range backend.All(m.snap) {
			if slices.ContainsFunc(b.Hooks, brokenBy(finding)) {
				m.forget(b)
			}
		}
		m.findings = slices.DeleteFunc(m.findings, func(f diagnose.Finding) bool { return slices.Equal(f.Hooks, finding.Hooks) })
		m.gap("%s in %s takes another cure, and is left out", finding.Cause, finding.Backend)
	}
}

func (m *model) chooseCure() {
	first := m.subjects[0]
	m.cure = cureOf(first.finding)
	if set := m.cure.answers.Set; set[plan.SetImage] != "" {
		set[plan.SetImage] = server.ServingImage
	} else if set[plan.SetPath] != "" {
		set[plan.SetPath] = m.sparePath(first.hook.Kind)
	}
}

// patientTimeout is the API server's default for a webhook.
const patientTimeout = int64(10)

// mend does what the reporter would: it lifts the faults that fix cannot.
func (st *staging) mend(ctx context.Context, _ *scenarios.Stage) error {
	for _, restore := range st.restores {
		if err := restore(ctx); err != nil {
			return err
		}
	}
	for _, object := range st.Client.Created() {
		if kind := object.GroupVersionKind(); kind != kube.ValidatingConfiguration && kind != kube.MutatingConfiguration {
			continue
		}
		now := object.DeepCopy()
		err := st.Client.Update(ctx, now, func() error {
			for _, hook := range kube.Hooks(now) {
				hook.Webhook["timeoutSeconds"] = patientTimeout
				delete(hook.Webhook, "matchConditions")
				// The last is the rule that the replay added for its own request.
				if rules, _ := hook.Webhook["rules"].([]any); len(rules) > 1 && st.Scenario.Cause == diagnose.RulesMatchNothing {
					hook.Webhook["rules"] = rules[len(rules)-1:]
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, s := range st.model.standIns {
		if err := st.put(ctx, s.object(st.Cluster, revision{replicas: max(s.replicas, 1), image: s.image, mended: true})); err != nil {
			return err
		}
	}
	for _, s := range st.model.subjects {
		if service := backend.FindService(st.model.snap, s.hook.Service.String()); service != nil && service.ClusterIP == corev1.ClusterIPNone {
			object := st.model.serviceObject(service)
			object.Spec.ClusterIP = ""
			if err := errors.Join(st.Client.Delete(ctx, object.DeepCopy()), st.Client.Create(ctx, object)); err != nil {
				return err
			}
		}
		if crd := s.hook.CRD; crd != nil && !hasVersion(crd, s.storedIn) {
			if err := st.putConverter(ctx, s.hook, storingIn(storingIn(crd, s.storedIn), backend.StorageVersion(crd))); err != nil {
				return err
			}
		}
	}
	return nil
}
