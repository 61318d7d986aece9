package safety

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
)

// cluster is a local cluster that audits the writes of the specs' accounts.
type cluster struct {
	harness.Cluster
	client   *kube.Client
	auditLog string
}

// accounts is the namespace of the specs' ServiceAccounts.
const accounts = "safety"

// A deletion says in its body that it is a dry run.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [get, list, watch]}
- {level: Request, userGroups: ["system:serviceaccounts:` + accounts + `"]}
`

// auditing is the local back end with an audit log.
type auditing struct {
	local.Backend
	log string
}

func newAuditing() auditing { return auditing{log: filepath.Join(GinkgoT().TempDir(), "audit.log")} }

func (a auditing) Start(ctx context.Context, spec harness.ClusterSpec) (harness.Cluster, error) {
	policy := filepath.Join(filepath.Dir(a.log), "policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return nil, err
	}
	flags := map[string]string{"audit-policy-file": policy, "audit-log-path": a.log}
	maps.Copy(flags, spec.APIServerFlags)
	spec.APIServerFlags = flags
	return a.Backend.Start(ctx, spec)
}

// connect readies a running cluster for the specs of this process.
func connect(ctx context.Context, running harness.Cluster, auditLog string) *cluster {
	GinkgoHelper()
	client, err := kube.New(running.RESTConfig())
	Expect(err).NotTo(HaveOccurred())
	Expect(client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: accounts}})).To(Or(Succeed(), MatchError(apierrors.IsAlreadyExists, "IsAlreadyExists")))
	return &cluster{Cluster: running, client: client, auditLog: auditLog}
}

// private starts a cluster that lasts as long as a spec, or as its ordered container.
func private(ctx context.Context, flags map[string]string) *cluster {
	GinkgoHelper()
	By("starting a cluster")
	backend := newAuditing()
	running, err := harness.Start(ctx, backend, harness.ClusterSpec{Kubernetes: version, APIServerFlags: flags})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx SpecContext) error { return harness.Close(ctx, running) })
	return connect(ctx, running, backend.log)
}

// account is a new ServiceAccount with its credentials.
type account struct {
	name   string
	config *rest.Config
}

func (a account) username() string { return "system:serviceaccount:" + accounts + ":" + a.name }

// account makes an account that has ClusterRoles, and waits until they count.
func (c *cluster) account(ctx context.Context, roles ...string) account {
	a := account{name: "user-" + rand.String(8), config: rest.AnonymousClientConfig(c.RESTConfig())}
	Expect(c.client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: accounts, Name: a.name}})).To(Succeed())
	token, err := c.client.CoreV1().ServiceAccounts(accounts).CreateToken(ctx, a.name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	a.config.BearerToken = token.Status.Token
	for _, role := range roles {
		c.grant(ctx, a, role, "")
	}
	return a
}

// grant binds a ClusterRole in a namespace, or everywhere.
func (c *cluster) grant(ctx context.Context, a account, role, namespace string) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: a.name + "-" + role}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: accounts, Name: a.name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	var binding kube.Object = &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
	if namespace == "" {
		binding = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
	}
	Expect(c.client.Create(ctx, binding)).To(Succeed())

	granted, err := c.client.RbacV1().ClusterRoles().Get(ctx, role, metav1.GetOptions{})
	Expect(err).NotTo(HaveOccurred())
	rule := granted.Rules[0]
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: a.username(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
			Name: strings.Join(rule.ResourceNames, ""),
		},
	}}
	Expect(kube.Await(ctx, func(ctx context.Context) error {
		answer, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			err = fmt.Errorf("%s does not have %s yet", a.name, role)
		}
		return err
	})).To(Succeed())
}

// create makes the objects of a YAML stream.
func (c *cluster) create(ctx context.Context, stream string) {
	for document := range strings.SplitSeq(stream, "\n---\n") {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(document), object)).To(Succeed())
		Expect(c.client.Create(ctx, object)).To(Succeed())
	}
}
