package bundle

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// Each case puts words that are not Kubernetes' own where a cluster might.
func TestForeignWordsAreCut(t *testing.T) {
	const failed = `Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: `
	call := func(seen symptom.ID, status int, text string) func(*snapshot.Snapshot, *snapshot.Namespace) {
		return func(s *snapshot.Snapshot, _ *snapshot.Namespace) {
			probes := &s.Hooks[0].Probes
			probes.Call.Symptom, probes.Call.Error, probes.Review.Status = seen, text, status
		}
	}
	blocked := func(text string) func(*snapshot.Snapshot, *snapshot.Namespace) {
		return func(_ *snapshot.Snapshot, n *snapshot.Namespace) {
			n.Workloads[0].Blocked = &snapshot.Event{Text: text}
		}
	}
	unchecked := func(text string) func(*snapshot.Snapshot, *snapshot.Namespace) {
		return func(s *snapshot.Snapshot, _ *snapshot.Namespace) {
			s.Unchecked = []snapshot.Unchecked{{What: "a call", Reason: text}}
		}
	}
	for name, c := range map[string]struct {
		plant func(*snapshot.Snapshot, *snapshot.Namespace)
		kept  string
	}{
		"a webhook's own error": {call(symptom.CallFailed, 200, failed+"bad token HUSH"), "failed to call webhook: …"},
		"one that reads as Go's": {
			call(symptom.ConnectionRefused, 500, failed+"dial HUSH:5432: connection refused"), "failed to call webhook: …",
		},
		"a proxy's password": {
			call(symptom.NoRoute, 200, failed+`Post "https://webhook.a.svc:443/check?timeout=10s": http://me:HUSH@proxy: no route to host`),
			"webhook.a.svc:443/check?timeout=10s",
		},
		"a token in a URL": {func(s *snapshot.Snapshot, _ *snapshot.Namespace) {
			hook := s.Hooks[0]
			hook.URL, hook.Path, hook.Service = "https://hooks.invalid", "/t/HUSH HUSH", nil
			hook.Probes.Call.Error = failed + `Post "https://hooks.invalid/t/HUSH%20HUSH?timeout=10s": EOF`
		}, "https://hooks.invalid/redacted-1?timeout=10s"},
		"an answer that is not HTTP": {func(s *snapshot.Snapshot, _ *snapshot.Namespace) {
			s.Hooks[0].Probes.Route.Detail = `malformed HTTP response "HUSH"`
		}, "malformed HTTP response"},
		"an invalid pod":           {blocked(`Pod "a" is invalid: spec.containers[0].env[0].value: Invalid value: "HUSH"`), "is invalid"},
		"a policy":                 {blocked(`pods "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: HUSH`), "is forbidden"},
		"a quota":                  {blocked(`pods "a" is forbidden: exceeded quota: HUSH, requested: pods=1`), "is forbidden: exceeded quota"},
		"another's denial":         {unchecked(`admission webhook "b.example.com" denied the request: HUSH`), "denied the request"},
		"the API server's address": {unchecked(`Get "https://HUSH:6443/api": context deadline exceeded`), "context deadline exceeded"},
		"a storage driver": {func(_ *snapshot.Snapshot, n *snapshot.Namespace) {
			n.Pods[0].Events = []snapshot.Event{{Symptom: symptom.CallFailed, Text: `MountVolume.SetUp failed for volume "vault" : rpc error: token HUSH`}}
		}, `MountVolume.SetUp failed for volume`},
		"another product, whose Service has the same name": {func(s *snapshot.Snapshot, _ *snapshot.Namespace) {
			s.Namespaces["HUSH"] = &snapshot.Namespace{Name: "HUSH", Services: []*snapshot.Service{{Meta: snapshot.Meta{Namespace: "HUSH", Name: "webhook"}}}}
			s.Hooks = append(s.Hooks, &snapshot.Hook{
				HookRef: snapshot.HookRef{Kind: snapshot.Validating, Object: "other", Name: "other"}, Bystander: true, TimeoutSeconds: 10,
				Service: &snapshot.ServiceRef{Namespace: "HUSH", Name: "webhook", Port: 443}, Admission: &snapshot.Admission{},
			})
		}, "net-istio-webhook"},
		"a neighbour's Secret": {func(_ *snapshot.Snapshot, n *snapshot.Namespace) {
			n.Secrets = append(n.Secrets, &snapshot.Secret{Meta: snapshot.Meta{Namespace: n.Name, Name: "zoo"}, Entries: []snapshot.Entry{{Key: "HUSH"}}})
		}, "webhook-certs"},
		"labels, but for the one that names the installer": {func(_ *snapshot.Snapshot, n *snapshot.Namespace) {
			n.Secrets[0].Labels = map[string]string{"owner": "HUSH"}
			n.Workloads[1].Owner = nil
			n.Workloads[1].Labels = map[string]string{"owner": "HUSH", "helm.toolkit.fluxcd.io/name": "serving"}
		}, "helm.toolkit.fluxcd.io/name"},
	} {
		t.Run(name, func(t *testing.T) {
			snap := read(t, sample(t, swapped))
			c.plant(snap, snap.Namespaces["knative-serving-upgrade"])
			before := findingsOf(snap)
			file := string(encode(t, snap))
			for line := range strings.Lines(file) {
				if strings.Contains(line, "HUSH") {
					t.Errorf("the bundle has %s", line)
				}
			}
			if !strings.Contains(file, c.kept) {
				t.Errorf("the bundle has lost %q", c.kept)
			}
			if !bytes.Equal(findingsOf(snap), before) {
				t.Error("making a bundle changed the snapshot")
			}
		})
	}
}
