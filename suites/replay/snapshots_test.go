package replay_test

import (
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// outsideServers has servers of which nothing is known but the API server's error.
func outsideServers() *snapshot.Snapshot {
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
	return &snapshot.Snapshot{Taken: time.Now(), Hooks: []*snapshot.Hook{byURL, byName}, Namespaces: map[string]*snapshot.Namespace{"outside": {
		Name: "outside", Services: []*snapshot.Service{{Meta: snapshot.Meta{Namespace: "outside", Name: "alias"}, ExternalName: "hooks.invalid"}},
	}}}
}

// looksDeadlocked has a Deployment with no pod, because it was created paused, behind a
// hook on pods. Nothing has refused a pod, but the rules take it for a deadlock.
func looksDeadlocked() *snapshot.Snapshot {
	meta, podLabels := snapshot.Meta{Namespace: "paused", Name: "webhook"}, map[string]string{"app": "webhook"}
	hook := &snapshot.Hook{
		HookRef: snapshot.HookRef{Kind: snapshot.Validating, Object: "paused", Name: "pods.paused.invalid"}, TimeoutSeconds: 10,
		Service: &snapshot.ServiceRef{Namespace: meta.Namespace, Name: meta.Name, Port: 443},
		Admission: &snapshot.Admission{Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}}},
		Probes: snapshot.HookProbes{Call: &snapshot.Call{
			Request: snapshot.Request{Verb: "create", Version: "v1", Resource: "pods", Kind: "Pod", Namespace: meta.Namespace},
			Symptom: symptom.ConnectionRefused,
			Error: `failed calling webhook "pods.paused.invalid": failed to call webhook: Post "https://webhook.paused.svc:443/": ` +
				"dial tcp 10.96.0.9:443: connect: connection refused",
		}},
	}
	return &snapshot.Snapshot{Taken: time.Now(), Hooks: []*snapshot.Hook{hook}, Namespaces: map[string]*snapshot.Namespace{meta.Namespace: {
		Name: meta.Namespace, Explored: true,
		Services: []*snapshot.Service{{
			Meta: meta, Selector: podLabels, PodsKnown: true,
			Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(9443)}},
		}},
		Workloads: []*snapshot.Workload{{
			Meta: meta, Kind: "Deployment", Replicas: 1, Rollout: snapshot.Paused, PodLabels: podLabels,
			Template: snapshot.PodSpec{Containers: []snapshot.Container{{Name: "webhook"}}},
		}},
	}}}
}
