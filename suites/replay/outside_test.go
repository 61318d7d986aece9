package replay_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios/replay"
)

// testOutside replays servers of which nothing is known but the API server's error.
func testOutside(t *testing.T, cluster harness.Cluster) {
	hook := func(name, resource string, seen symptom.ID, reason string) *snapshot.Hook {
		return &snapshot.Hook{
			HookRef: snapshot.HookRef{Kind: snapshot.Validating, Object: name, Name: name + ".outside.invalid"}, TimeoutSeconds: 10, Path: "/check",
			Admission: &snapshot.Admission{Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"outside.invalid"}, APIVersions: []string{"v1"}, Resources: []string{resource + "s"}},
			}}},
			Probes: snapshot.HookProbes{Call: &snapshot.Call{
				Request: snapshot.Request{Verb: "create", Group: "outside.invalid", Version: "v1", Resource: resource + "s", Kind: strings.ToUpper(resource), Namespace: "default"},
				Symptom: seen,
				Error:   fmt.Sprintf(`failed calling webhook "%s.outside.invalid": failed to call webhook: Post "https://hooks.invalid/check": %s`, name, reason),
			}},
		}
	}
	byURL := hook("url", "a", symptom.OutsideValidity, "x509: certificate has expired or is not yet valid: current time 2026-05-02T00:00:00Z is after 2026-05-01T00:00:00Z")
	byURL.URL = "https://hooks.invalid"
	byName := hook("external-name", "b", symptom.WrongName, "x509: certificate is valid for hooks.invalid, not alias.outside.svc")
	byName.Service = &snapshot.ServiceRef{Namespace: "outside", Name: "alias", Port: 443}
	snap := &snapshot.Snapshot{Taken: time.Now(), Hooks: []*snapshot.Hook{byURL, byName}, Namespaces: map[string]*snapshot.Namespace{"outside": {
		Name: "outside", Services: []*snapshot.Service{{Meta: snapshot.Meta{Namespace: "outside", Name: "alias"}, ExternalName: "hooks.invalid"}},
	}}}

	r, err := replay.New("outside", snap)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.DefaultTimeout)
	defer cancel()
	report, err := r.Reproduce(ctx, cluster)
	must(t, err)
	if !report.Same || report.Causes.Replayed != "cert-expired, cert-name-mismatch" {
		t.Errorf("got %+v", report)
	}
	if gaps := strings.Join(report.Gaps, "\n"); !strings.Contains(gaps, "takes the place of https://hooks.invalid") || !strings.Contains(gaps, "outside/alias") {
		t.Errorf("the gaps do not say what was replaced:\n%s", gaps)
	}
}
