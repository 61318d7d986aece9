package replay

import (
	"context"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/scenarios"
)

// cureOf leaves the placeholders of --set as the plan has them. A plan may also be empty
// for want of a right or of a provider, and will not be so here.
func (sc *scope) cureOf(finding diagnose.Finding) scenarios.Cure {
	var c scenarios.Cure
	for _, need := range finding.Plan.Needs {
		switch key, value, _ := strings.Cut(need.Value, "="); need.Flag {
		case "set":
			c.Answers.Set = map[string]string{key: value}
		case "allow":
			c.Answers.Allow = append(c.Answers.Allow, need.Value)
		default:
			c.Answers.Warnings = true
		}
	}
	byHand := finding.Cause == diagnose.RulesMatchNothing || slices.ContainsFunc(sc.model.requests, func(r *request) bool {
		return among(finding.Hooks)(r.hook) && sc.model.hasManualFault(r)
	})
	if byHand && len(finding.Plan.Changes)+len(finding.Plan.Needs) == 0 {
		c.Summary = "take the fault out of the stand-ins"
	}
	return c
}

// curedOtherwise lists the findings that the cure of the first would not repair. A
// scenario has one cure, and must be well after it.
func (sc *scope) curedOtherwise() []diagnose.Finding {
	return lists.Filter(sc.findings, func(f diagnose.Finding) bool {
		return f.Backend != sc.findings[0].Backend && !reflect.DeepEqual(sc.cureOf(f), sc.cureOf(sc.findings[0]))
	})
}

// cure gives fix the answers that are right for the stand-ins.
func (sc *scope) cure() scenarios.Cure {
	hook := sc.model.requests[0].hook
	c := sc.cureOf(sc.findingOf(hook))
	if set := c.Answers.Set; set[plan.SetImage] != "" {
		set[plan.SetImage] = server.ServingImage
	} else if set[plan.SetPath] != "" {
		set[plan.SetPath] = sc.model.sparePath(hook.Kind)
	}
	return c
}

// prepareCure has the run play the person, or the owner, to whom fix leaves a repair.
func (r *run) prepareCure() {
	p := r.scope.findingOf(r.model.requests[0].hook).Plan
	switch {
	case r.scope.cure().Summary != "":
		r.Scenario.Cure.ByHand = r.cureByHand
	case len(p.Changes)+len(p.Needs) == 0:
		// No operator is here to be told, so its workloads are fix's to repair.
		for _, s := range r.model.standIns {
			s.Owner = nil
		}
	}
}

// hasManualFault reports whether a request meets a fault that [model.removeManualFaults]
// takes out: one in a program, an expression or the network, which fix cannot repair.
func (m *model) hasManualFault(r *request) bool {
	faulty := func(s *standIn) bool {
		return slices.Contains(s.hooks, r.hook) && (s.state.forced() || s.replicas == 0 && (s.Owner != nil || s.Kind == "DaemonSet") ||
			slices.ContainsFunc(s.programs, func(p *program) bool { return len(p.faultFlags) > 0 }))
	}
	return slices.ContainsFunc(m.standIns, faulty) || slices.Contains(m.cutOff, r.hook.Service.Namespace) || headless(r.facts.Service) ||
		r.captured.Symptom == symptom.ConditionFailed || r.captured.Symptom == symptom.UnknownVersion
}

// defaultTimeout is the API server's, in seconds.
const defaultTimeout = 10

func (m *model) removeManualFaults() error {
	for _, s := range m.standIns {
		if s.replicas = max(s.replicas, 1); s.state.forced() {
			s.state = serving
		}
		for _, p := range s.programs {
			// One that spoke no TLS needs something to serve.
			if len(p.faultFlags) > 0 && p.secret == nil {
				p.secret = m.addSecret(s)
				if err := m.issue(s, p.secret, symptom.Match{}); err != nil {
					return err
				}
			}
			p.faultFlags = nil
		}
	}
	for _, hook := range m.snap.Hooks {
		// A match condition fails only where the captured call says so.
		hook.TimeoutSeconds, hook.Probes.Call = defaultTimeout, nil
	}
	for _, r := range m.requests {
		if crd := r.hook.CRD; crd != nil && !hasVersion(crd, r.storedIn) {
			r.hook.CRD = withVersion(crd, r.storedIn)
		}
	}
	return nil
}

// cureByHand does what the reporter would.
func (r *run) cureByHand(ctx context.Context, _ *scenarios.Stage) error {
	if err := r.model.removeManualFaults(); err != nil {
		return err
	}
	for _, request := range r.model.requests {
		if r.scope.findingOf(request.hook).Cause == diagnose.RulesMatchNothing {
			request.hook.Admission.Rules = []admissionv1.RuleWithOperations{request.rule()}
		}
	}
	return inOrder(ctx, append(r.restores, r.giveClusterIPs, r.putSecrets, r.putWorkloads, r.putRegistrations)...)
}
