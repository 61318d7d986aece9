package diagnose_test

import (
	"testing"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// beside adds the objects of an app that has no hook and no Service, and serves a
// site on the webhook's port.
func beside(in *install, issuer *pki.Pair) {
	site := newInstall("site")
	site.serve(issue(pki.Server("www.example.com"), issuer))
	in.extra = append(in.extra, site.objects()[2:]...)
}

// uninstall removes the webhook's own workload, which sorts first.
func uninstall(s *snapshot.Snapshot) {
	namespace := s.Namespace(shop)
	namespace.Workloads, namespace.Pods = namespace.Workloads[1:], namespace.Pods[1:]
}

// harmCases are situations in which the obvious repair would break something else.
var harmCases = []ruleCase{
	{
		name: "a neighbour's site does not get the hook's traffic", cause: diagnose.PlainHTTP, writes: []string{},
		spoil: func(in *install) {
			beside(in, nil)
			in.service.Name, in.hook().ClientConfig.Service.Name = "door", "door"
			in.deployment.Spec.Template.Spec.Volumes = nil
			delete(in.secret.Data, "tls.crt")
			in.handshakes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.Plaintext}}
		},
	},
	{
		name: "a neighbour's site does not inherit an empty Service", cause: diagnose.OrphanedRegistration,
		spoil: func(in *install) {
			beside(in, nil)
			in.after = uninstall
		},
	},
	{
		name: "a neighbour under the hook's CA does", cause: diagnose.SelectorMatchesNothing, writes: []string{"patch Service shop/gate spec.selector"},
		spoil: func(in *install) {
			beside(in, in.ca)
			in.after = uninstall
		},
	},
}

func TestHarmIsAvoided(t *testing.T) { checkRules(t, harmCases) }
