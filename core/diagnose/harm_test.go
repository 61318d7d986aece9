package diagnose_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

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

// mountsOnly leaves the webhook with a certificate of its own making, and one
// mounted Secret that is merely named like a certificate.
func mountsOnly(in *install, data map[string][]byte) {
	spec := &in.deployment.Spec.Template.Spec
	spec.Containers[0].Args = []string{"--listen=:8443"}
	spec.Containers[0].VolumeMounts[0].MountPath = "/etc/db-tls"
	in.secret.Data = data
}

// harmCases are situations in which the obvious repair would break something else.
var harmCases = []ruleCase{
	{
		name: "a certificate that others trust is not replaced by ours", cause: diagnose.CABundleMissing, says: "api.example.com", writes: []string{},
		spoil: func(in *install) {
			in.serve(issue(pki.Server("gate.shop.svc", "gate.shop", "api.example.com"), in.ca))
			in.hook().ClientConfig.CABundle = nil
			delete(in.secret.Data, "ca.crt")
		},
	},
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

	{
		name: "a database's CA is no broken serving certificate",
		spoil: func(in *install) {
			mountsOnly(in, map[string][]byte{"db.pem": issue(pki.Authority("db"), nil).CertPEM})
		},
	},
	{
		name: "a database's client certificate is not overwritten", cause: diagnose.CertExpired, writes: []string{},
		spoil: func(in *install) {
			lives(-2*day, -day)(in)
			client := issue(pki.Server("db-user"), nil)
			mountsOnly(in, map[string][]byte{"tls.crt": client.CertPEM, "tls.key": client.KeyPEM})
		},
	},
	{
		name: "an optional Secret that the program does without is not created", cause: diagnose.CABundleMissing, writes: []string{},
		spoil: func(in *install) {
			mountsOnly(in, nil)
			in.secret, in.hook().ClientConfig.CABundle = nil, nil
			in.deployment.Spec.Template.Spec.Volumes[0].Secret.Optional = new(true)
		},
	},

	{
		name: "a neighbour's wildcard is not trusted for a backend that works",
		spoil: func(in *install) {
			mountsOnly(in, nil)
			in.deployment.Spec.Template.Spec.Volumes = nil
			other := newInstall("site")
			other.serve(issue(pki.Server("*.shop.svc"), other.ca))
			in.extra = append(in.extra, other.secret)
		},
	},

	{
		name: "a site's certificate, which an Ingress may serve, is left in place", cause: diagnose.CertNameMismatch,
		spoil: func(in *install) { in.serve(issue(pki.Server("gate.example.com"), in.ca)) },
		writes: []string{
			caBundle, "create Secret shop/gate-own-tls data.tls.crt data.tls.key data.ca.crt type",
			"patch Deployment shop/gate spec.template.spec.volumes[id].secret.secretName",
		},
	},
	{
		name: "a certificate for the Service's short names is replaced", cause: diagnose.CertNameMismatch,
		spoil:  func(in *install) { in.serve(issue(pki.Server("gate", "gate.shop"), in.ca)) },
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt", restart},
	},

	{
		name: "a listener that port-forward cannot reach is not closed",
		spoil: func(in *install) {
			in.handshakes = []snapshot.Handshake{{Port: 8443, Outcome: snapshot.Closed}, {Port: 8080, Outcome: snapshot.OK, Chain: in.handshakes[0].Chain}}
			in.probes.Review = nil
		},
	},

	{
		name: "a working hook that would block its last pod's successor is exempted first", cause: diagnose.CertExpiring, warning: true,
		says: "own-objects-of-gate",
		spoil: func(in *install) {
			lives(-358*day, 7*day)(in)
			in.hook().Rules[0].Resources = []string{"pods"}
			in.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		},
	},

	{
		name: "pods that work are not all deleted over a warning", cause: diagnose.CertExpiring, warning: true,
		says: "one pod at a time", writes: []string{},
		spoil: func(in *install) { lives(-358*day, 7*day)(in); in.deployment.Spec.Paused = true },
	},

	{
		name: "a Service's lone metrics port is not taken for the hook", cause: diagnose.ServicePortMismatch, writes: []string{},
		spoil: func(in *install) {
			in.service.Spec.Ports = []corev1.ServicePort{{Name: "http-metrics", Port: 8080}}
		},
	},

	{
		name: "a copy of a sibling's certificate is no shared Secret", cause: diagnose.CertNameMismatch,
		spoil: func(in *install) {
			sibling := newInstall("side")
			sibling.deployment.Spec.Template.Spec.Containers[0].Image = in.deployment.Spec.Template.Spec.Containers[0].Image
			in.extra = append(in.extra, sibling.objects()[1:]...)
			in.serve(sibling.leaf)
		},
		writes: []string{caBundle, "patch Secret shop/gate-id data.tls.crt data.tls.key data.ca.crt", restart},
	},

	{
		name: "a keystore is no broken Secret while it works",
		spoil: func(in *install) {
			in.secret.Data = map[string][]byte{"keystore.p12": {0x30, 0x82}, "password": []byte("x")}
		},
	},
}

func TestHarmIsAvoided(t *testing.T) { checkRules(t, harmCases) }
