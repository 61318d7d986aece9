package safety

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// patience bounds a case on a busy machine. No passing case waits for it.
const patience = 3 * time.Minute

// shared is the cluster of every test that does not need one to itself.
var shared *cluster

func TestMain(m *testing.M) {
	// The cases mostly wait, so many more can run at once than there are cores.
	err := flag.Set("test.parallel", "12")
	if err == nil {
		shared, err = start(context.Background(), nil)
	}
	if err == nil {
		m.Run()
		err = shared.stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

// cluster is a local cluster that audits the writes of the tests' accounts.
type cluster struct {
	harness.Cluster
	client *kube.Client
	dir    string
}

// accounts is the namespace of the tests' ServiceAccounts.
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

func start(ctx context.Context, flags map[string]string) (_ *cluster, err error) {
	c := &cluster{}
	if c.dir, err = os.MkdirTemp("", "tenterhook-safety-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.stop())
		}
	}()
	all := map[string]string{"audit-policy-file": filepath.Join(c.dir, "policy.yaml"), "audit-log-path": c.auditLog()}
	maps.Copy(all, flags)
	if err := os.WriteFile(all["audit-policy-file"], []byte(auditPolicy), 0o600); err != nil {
		return nil, err
	}
	started, err := local.Backend{}.Start(ctx, harness.ClusterSpec{Kubernetes: undertest.Kubernetes(), APIServerFlags: all})
	if err != nil {
		return nil, err
	}
	c.Cluster = started
	if c.client, err = kube.New(c.RESTConfig()); err != nil {
		return nil, err
	}
	return c, c.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: accounts}})
}

func (c *cluster) auditLog() string { return filepath.Join(c.dir, "audit.log") }

func (c *cluster) stop() (err error) {
	if c.Cluster != nil {
		err = c.Close(context.Background())
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// private starts a cluster that lasts as long as a test.
func private(t *testing.T, flags map[string]string) *cluster {
	c, err := start(t.Context(), flags)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { NewWithT(t).Expect(c.stop()).To(Succeed()) })
	return c
}

// begin returns what a case asserts with, and its deadline.
func begin(t *testing.T) (context.Context, *WithT) {
	undertest.Kubernetes() // TestMain has read it where the test cache does not see.
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx, NewWithT(t)
}

// account is a new ServiceAccount with its credentials.
type account struct {
	name   string
	config *rest.Config
}

func (a account) username() string { return "system:serviceaccount:" + accounts + ":" + a.name }

// account makes an account that has ClusterRoles, and waits until they count.
func (c *cluster) account(ctx context.Context, g *WithT, roles ...string) account {
	a := account{name: "user-" + rand.String(8), config: rest.AnonymousClientConfig(c.RESTConfig())}
	g.Expect(c.client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: accounts, Name: a.name}})).To(Succeed())
	token, err := c.client.CoreV1().ServiceAccounts(accounts).CreateToken(ctx, a.name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	a.config.BearerToken = token.Status.Token
	for _, role := range roles {
		c.grant(ctx, g, a, role, "")
	}
	return a
}

// grant binds a ClusterRole in a namespace, or everywhere.
func (c *cluster) grant(ctx context.Context, g *WithT, a account, role, namespace string) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: a.name + "-" + role}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: accounts, Name: a.name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	var binding kube.Object = &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
	if namespace == "" {
		binding = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
	}
	g.Expect(c.client.Create(ctx, binding)).To(Succeed())

	granted, err := c.client.RbacV1().ClusterRoles().Get(ctx, role, metav1.GetOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	rule := granted.Rules[0]
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: a.username(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
			Name: strings.Join(rule.ResourceNames, ""),
		},
	}}
	g.Expect(kube.Await(ctx, func(ctx context.Context) error {
		answer, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			err = fmt.Errorf("%s does not have %s yet", a.name, role)
		}
		return err
	})).To(Succeed())
}

// create makes the objects of a YAML stream.
func (c *cluster) create(ctx context.Context, g *WithT, stream string) {
	for document := range strings.SplitSeq(stream, "\n---\n") {
		object := &unstructured.Unstructured{}
		g.Expect(yaml.Unmarshal([]byte(document), object)).To(Succeed())
		g.Expect(c.client.Create(ctx, object)).To(Succeed())
	}
}
