package upstream

import (
	"context"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

var certManager = schema.GroupVersion{Group: "cert-manager.io", Version: "v1"}

// managed is a fixture that leaves its Secret and caBundles to cert-manager.
type managed struct {
	*fixtures.Install
	// issuer and certificate may be set to nil.
	issuer, certificate *unstructured.Unstructured
	// injectFrom is the injection annotation, if any.
	injectFrom string
}

func (m *managed) spec() map[string]any { return m.certificate.Object["spec"].(map[string]any) }

// unmanage makes it an install that has never heard of cert-manager.
func (m *managed) unmanage() { m.issuer, m.certificate, m.injectFrom = nil, nil, "" }

var certManagerCases = []struct {
	name    string
	prepare func(*managed) error
	// fault is injected once the install works.
	fault *faults.Fault
	// cause is empty if cert-manager gets over it.
	cause diagnose.ID
	// does is in the summary of the first plan, and empty if a person has to act.
	does string
}{
	{name: "secret-deleted", fault: &faults.SecretDeleted},
	{name: "wrong-ca-in-secret", fault: &faults.WrongCAInSecret, cause: diagnose.CABundleStale, does: "delete Secret"},
	{
		name: "no-certificate", cause: diagnose.CertSecretMissing, does: "have cert-manager fill",
		prepare: func(m *managed) error { m.unmanage(); return nil },
	},
	{
		name: "ownerless-and-expired", cause: diagnose.CertExpired, does: "have cert-manager fill",
		prepare: func(m *managed) error {
			m.unmanage()
			m.Secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: m.App.Namespace, Name: m.App.Secret}}
			m.CABundle = m.CA.CertPEM
			return m.Issue(expired(m.Template()), m.CA)
		},
	},
	{
		name: "wrong-dns-names", cause: diagnose.CertNameMismatch, does: "to the dnsNames of Certificate serving",
		prepare: func(m *managed) error { m.spec()["dnsNames"] = []any{"webhook.system.svc"}; return nil },
	},
	{
		name: "wrong-secret-name", cause: diagnose.CertSecretMissing, does: "the secretName of Certificate serving",
		prepare: func(m *managed) error { m.spec()["secretName"] = "server-cert"; return nil },
	},
	{
		name: "wrong-annotation", cause: diagnose.CAInjectionBroken, does: "inject the CA of Certificate serving",
		prepare: func(m *managed) error { m.injectFrom = "CERTIFICATE_NAMESPACE/CERTIFICATE_NAME"; return nil },
	},
	{
		name: "no-annotation", cause: diagnose.CABundleMissing, does: "inject the CA of Certificate serving",
		prepare: func(m *managed) error { m.injectFrom = ""; return nil },
	},
	{
		name: "no-issuer", cause: diagnose.CertSecretMissing,
		prepare: func(m *managed) error { m.issuer = nil; return nil },
	},
}

func expired(cert *x509.Certificate) *x509.Certificate {
	cert.NotBefore, cert.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, -1)
	return cert
}

// TestCertManager needs no Docker: the controllers run beside a local cluster.
func TestCertManager(t *testing.T) {
	controllers := program(t, "controllers")
	cluster := harnesstest.Cluster(t, local.Backend{}, "")
	runCertManager(t, cluster, controllers)

	for _, c := range certManagerCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			o := installManaged(t, cluster, c.name, c.prepare)
			if c.fault != nil {
				o.awaitHealthy(t)
				g.Expect(c.fault.Inject(t.Context(), o.client, &o.Target)).To(Succeed())
			}
			if c.cause == "" {
				o.awaitHealthy(t)
				o.expectDocumented(t, c.name, "", "self-healed")
				return
			}
			o.awaitCauses(t, c.cause)
			outcome := o.fix(t, plan.Answers{})
			if c.does == "" {
				g.Expect(outcome.Attempts).To(BeEmpty())
				g.Expect(outcome.Findings).To(HaveExactElements(HaveField("Plan.Next", ContainSubstring("kubectl describe certificate serving"))))
				o.expectDocumented(t, c.name, c.cause, "by hand")
				return
			}
			g.Expect(outcome.Findings).To(BeEmpty())
			g.Expect(outcome.Attempts).To(HaveEach(HaveField("Status", BeElementOf(repair.Repaired, repair.Progressed))))
			g.Expect(outcome.Attempts[0].Finding.Plan.Summary).To(ContainSubstring(c.does))
			g.Expect(o.works(t.Context())).To(Succeed())
			o.expectManaged(t)
			o.expectDocumented(t, c.name, c.cause, "repaired")
		})
	}
	t.Run("issuer-left-over", func(t *testing.T) {
		t.Parallel()
		g := NewWithT(t)
		o := installManaged(t, cluster, "issuer-left-over", func(m *managed) error { m.unmanage(); return nil })
		planned := o.awaitCauses(t, diagnose.CertSecretMissing).Findings[0].Plan.Changes[0].Object
		issuer := kube.Named(certManager.WithKind("Issuer"), planned.Namespace, planned.Name)
		issuer.Object["spec"] = map[string]any{"selfSigned": map[string]any{}}
		g.Expect(o.client.Store(t.Context(), issuer)).To(Succeed())

		g.Expect(o.fix(t, plan.Answers{}).Findings).To(BeEmpty())
		o.expectManaged(t)
	})
}

func runCertManager(t *testing.T, cluster harness.Cluster, controllers string) {
	t.Helper()
	g := NewWithT(t)
	client, err := kube.New(cluster.RESTConfig())
	g.Expect(err).NotTo(HaveOccurred())
	for _, crd := range manifests(t, files(source(t, "cert-manager", "github.com/cert-manager/cert-manager"), "deploy/crds")) {
		g.Expect(client.Create(t.Context(), crd)).To(Succeed())
	}
	await(t, "cert-manager's kinds are served", func(ctx context.Context) error {
		_, err := client.Dynamic.Resource(certManager.WithResource("issuers")).List(ctx, metav1.ListOptions{})
		return err
	})

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	g.Expect(err).NotTo(HaveOccurred())
	command := exec.CommandContext(t.Context(), controllers)
	// Its field managers are named after the program.
	command.Args[0], command.Env, command.Stderr = "cert-manager", []string{"KUBECONFIG=" + cluster.Kubeconfig()}, log
	g.Expect(command.Start()).To(Succeed())
	t.Cleanup(func() {
		g.Expect(command.Wait()).To(HaveOccurred(), "it runs until it is killed")
		g.Expect(log.Close()).To(Succeed())
		if text, err := os.ReadFile(log.Name()); t.Failed() && err == nil {
			t.Logf("end of cert-manager's log:\n%s", tail(string(text)))
		}
	})
}

func installManaged(t *testing.T, cluster harness.Cluster, namespace string, prepare func(*managed) error) *operator {
	t.Helper()
	g := NewWithT(t)
	install, err := fixtures.App{Namespace: namespace, Hooks: fixtures.Validating | fixtures.Conversion}.Build(cluster.Image)
	g.Expect(err).NotTo(HaveOccurred())
	app := install.App
	install.Secret, install.CABundle = nil, nil
	install.Extra = append(install.Extra, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ca"},
		Data:       map[string][]byte{corev1.TLSCertKey: install.CA.CertPEM, corev1.TLSPrivateKeyKey: install.CA.KeyPEM},
	})
	m := &managed{
		Install:     install,
		issuer:      kube.Named(certManager.WithKind("Issuer"), namespace, "ca"),
		certificate: kube.Named(certManager.WithKind("Certificate"), namespace, "serving"),
		injectFrom:  namespace + "/serving",
	}
	m.issuer.Object["spec"] = map[string]any{"ca": map[string]any{"secretName": "ca"}}
	m.certificate.Object["spec"] = map[string]any{"secretName": app.Secret, "dnsNames": []any{app.Host()}, "issuerRef": map[string]any{"name": "ca"}}
	if prepare != nil {
		g.Expect(prepare(m)).To(Succeed())
	}
	if m.injectFrom != "" {
		metav1.SetMetaDataAnnotation(&m.Validating.ObjectMeta, snapshot.InjectFromCertificate, m.injectFrom)
		metav1.SetMetaDataAnnotation(&m.CRDs[0].ObjectMeta, snapshot.InjectFromCertificate, m.injectFrom)
	}

	o := newOperator(t, cluster, "cert-manager", faults.Target{
		Namespace: namespace, Service: app.Service, Workload: app.Name, Secret: app.Secret,
		Hooks: []faults.Registration{{Kind: kube.ValidatingConfiguration, Name: m.Validating.Name}, {Kind: kube.CRD, Name: m.CRDs[0].Name}},
	})
	o.works = func(ctx context.Context) error { return install.Check(ctx, o.client) }
	g.Expect(install.Start(t.Context(), o.client)).To(Succeed())
	for _, object := range []*unstructured.Unstructured{m.issuer, m.certificate} {
		if object != nil {
			g.Expect(o.client.Store(t.Context(), object)).To(Succeed())
		}
	}
	// Until cert-manager has done what it can, every install lacks its Secret.
	if m.issuer != nil && m.certificate != nil {
		await(t, "the certificate is issued", func(ctx context.Context) error {
			return o.client.Get(ctx, kube.Named(corev1.SchemeGroupVersion.WithKind("Secret"), namespace, m.spec()["secretName"].(string)))
		})
	}
	g.Expect(install.Register(t.Context(), o.client)).To(Succeed())
	return o
}

// expectManaged checks that the Secret is all cert-manager's work, and that its
// injector keeps the caBundles from now on.
func (o *operator) expectManaged(t *testing.T) {
	t.Helper()
	g := NewWithT(t)
	secret := kube.Named(corev1.SchemeGroupVersion.WithKind("Secret"), o.Namespace, o.Secret)
	g.Expect(o.client.Get(t.Context(), secret)).To(Succeed())
	g.Expect(secret.GetAnnotations()).To(HaveKey("cert-manager.io/certificate-name"))
	g.Expect(secret.GetManagedFields()).NotTo(ContainElement(HaveField("Manager", "tenterhook")))

	g.Expect(faults.CABundleReset.Inject(t.Context(), o.client, &o.Target)).To(Succeed())
	o.awaitHealthy(t)
}
