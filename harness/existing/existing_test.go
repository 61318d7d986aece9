package existing

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/kind"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

// host plays the user's cluster.
type host struct {
	Backend
	// user is a client that the guard does not see.
	user kubernetes.Interface
}

func TestOnACluster(t *testing.T) {
	undertest.NeedsCluster(t)
	var backend harness.Backend = local.Backend{}
	if undertest.OnKind() {
		backend = kind.Backend{}
	}
	c := harnesstest.Cluster(t, backend, undertest.Kubernetes())
	version, config := c.Version(), c.RESTConfig()
	config.WarningHandlerWithContext = rest.NoWarnings{}
	h := host{Backend{Config: config}, kubernetes.NewForConfigOrDie(config)}

	t.Run("version", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(h.Resolve(t.Context(), "")).To(Equal(version))
		g.Expect(h.Resolve(t.Context(), "v"+version)).To(Equal(version))
		_, err := h.Resolve(t.Context(), "1.2")
		g.Expect(err).To(MatchError(ContainSubstring("runs Kubernetes " + version + ", not 1.2")))
	})
	t.Run("images", func(t *testing.T) {
		pushed := host{Backend: Backend{Config: config, ImageRegistry: "registry.example.com/team"}}
		lent, _ := pushed.start(t)
		NewWithT(t).Expect(lent.Image(server.Image)).To(Equal("registry.example.com/team/webhook:dev"))
	})
	t.Run("what was there", h.testForeignObjects)
	t.Run("a namesake made later", h.testNamesake)
	t.Run("a lost reply and a killed run", h.testLostReply)
	t.Run("blocked", h.testBlocked)
	t.Run("runs", h.testRuns)
}

func (h host) start(t *testing.T) (harness.Cluster, kubernetes.Interface) {
	c, err := h.Start(t.Context(), harness.ClusterSpec{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { NewWithT(t).Expect(c.Close(context.Background())).To(Succeed()) })
	return c, kubernetes.NewForConfigOrDie(c.RESTConfig())
}

var (
	create = metav1.CreateOptions{}
	get    = metav1.GetOptions{}
	remove = metav1.DeleteOptions{}
)

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (h host) testForeignObjects(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	theirs, err := h.user.CoreV1().ConfigMaps("default").Create(ctx, configMap("theirs"), create)
	g.Expect(err).NotTo(HaveOccurred())
	c, client := h.start(t)
	maps := client.CoreV1().ConfigMaps("default")

	_, err = client.CoreV1().Namespaces().Create(ctx, namespace("default"), create)
	g.Expect(err).To(And(Satisfy(apierrors.IsAlreadyExists), MatchError(ContainSubstring("does not reuse"))))
	refused := MatchError(ContainSubstring("which this run did not create"))
	patch := []byte(`{"data":{"a":"b"}}`)
	_, err = maps.Patch(ctx, "theirs", types.MergePatchType, patch, metav1.PatchOptions{})
	g.Expect(err).To(refused)
	g.Expect(maps.Delete(ctx, "theirs", remove)).To(refused)
	g.Expect(maps.DeleteCollection(ctx, remove, metav1.ListOptions{LabelSelector: "none"})).To(refused)
	g.Expect(maps.Patch(ctx, "theirs", types.MergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})).NotTo(BeNil())

	g.Expect(maps.Create(ctx, configMap("ours"), create)).To(HaveField("Name", "ours"))
	g.Expect(maps.Patch(ctx, "ours", types.MergePatchType, patch, metav1.PatchOptions{})).To(HaveField("Data", HaveKey("a")))
	g.Expect(c.Close(ctx)).To(Succeed())

	_, err = maps.Get(ctx, "ours", get)
	g.Expect(err).To(Satisfy(apierrors.IsNotFound))
	g.Expect(maps.Get(ctx, "theirs", get)).To(Equal(theirs))
	_, err = maps.Create(ctx, configMap("late"), create)
	g.Expect(err).To(MatchError(ContainSubstring("clean-up has begun")))
	g.Expect(c.Kubeconfig()).NotTo(BeAnExistingFile())
}

func (h host) testNamesake(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	c, client := h.start(t)
	theirs := h.user.CoreV1().ConfigMaps("default")
	g.Expect(client.CoreV1().ConfigMaps("default").Create(ctx, configMap("namesake"), create)).NotTo(BeNil())
	g.Expect(theirs.Delete(ctx, "namesake", remove)).To(Succeed())
	g.Expect(theirs.Create(ctx, configMap("namesake"), create)).NotTo(BeNil())

	g.Expect(c.Close(ctx)).To(Succeed())
	g.Expect(theirs.Get(ctx, "namesake", get)).NotTo(BeNil())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// deaf loses the reply to every create.
func deaf(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.Method == http.MethodPost {
			return nil, errors.Join(errors.New("reply lost"), resp.Body.Close())
		}
		return resp, err
	})
}

func (h host) testLostReply(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	theirs := h.user.CoreV1().ConfigMaps("default")
	g.Expect(theirs.Create(ctx, configMap("bystander"), create)).NotTo(BeNil())
	h.Config = rest.CopyConfig(h.Config)
	h.Config.Wrap(deaf)
	c, client := h.start(t)
	for _, name := range []string{"unheard", "bystander"} {
		_, err := client.CoreV1().ConfigMaps("default").Create(ctx, configMap(name), create)
		g.Expect(err).To(MatchError(ContainSubstring("reply lost")))
	}
	g.Expect(theirs.Get(ctx, "unheard", get)).NotTo(BeNil())

	// From the directory alone, as the down command does.
	g.Expect(Remove(ctx, filepath.Dir(c.Kubeconfig()))).To(Succeed())
	_, err := theirs.Get(ctx, "unheard", get)
	g.Expect(err).To(Satisfy(apierrors.IsNotFound))
	g.Expect(theirs.Get(ctx, "bystander", get)).NotTo(BeNil())
}

func (h host) testBlocked(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	c, client := h.start(t)
	g.Expect(client.CoreV1().Namespaces().Create(ctx, namespace("blocked"), create)).NotTo(BeNil())
	held, theirs := configMap("held"), h.user.CoreV1().ConfigMaps("blocked")
	held.Finalizers = []string{"example.com/backup"}
	g.Expect(theirs.Create(ctx, held, create)).NotTo(BeNil())

	g.Eventually(func() error {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return c.Close(brief)
	}, 2*time.Minute).Should(MatchError(MatchRegexp(`blocked by namespaces blocked \(.*example.com/backup`)))
	g.Expect(c.Kubeconfig()).To(BeAnExistingFile(), "for another try")
	g.Expect(theirs.Patch(ctx, "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})).NotTo(BeNil())
}

func TestParsePath(t *testing.T) {
	core := func(resource string) schema.GroupVersionResource {
		return corev1.SchemeGroupVersion.WithResource(resource)
	}
	for path, want := range map[string]struct {
		target      ref
		subresource string
	}{
		"/api/v1/namespaces":                      {target: ref{Resource: core("namespaces")}},
		"/api/v1/namespaces/a":                    {target: ref{Resource: core("namespaces"), Name: "a"}},
		"/api/v1/namespaces/a/finalize":           {ref{Resource: core("namespaces"), Name: "a"}, "finalize"},
		"/api/v1/namespaces/a/pods":               {target: ref{Resource: core("pods"), Namespace: "a"}},
		"/api/v1/namespaces/a/pods/b:80/proxy/go": {ref{Resource: core("pods"), Namespace: "a", Name: "b:80"}, "proxy"},
		"/apis/example.com/v2/widgets/b": {
			target: ref{Resource: schema.GroupVersionResource{Group: "example.com", Version: "v2", Resource: "widgets"}, Name: "b"},
		},
	} {
		target, subresource := parsePath(path)
		NewWithT(t).Expect([]any{target, subresource}).To(Equal([]any{want.target, want.subresource}), path)
	}
}

func TestNeedsAnExplicitCluster(t *testing.T) {
	_, err := Backend{}.Start(t.Context(), harness.ClusterSpec{})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("--kubeconfig or --context")))
}

func TestRemoveFromAClusterThatIsGone(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	gone := httptest.NewServer(nil)
	gone.Close()
	g.Expect(writeKubeconfig(&rest.Config{Host: gone.URL}, filepath.Join(dir, kubeconfigFile))).To(Succeed())
	g.Expect((&ledger{Created: []ref{{Name: "left"}}}).save(dir)).To(Succeed())
	g.Expect(Remove(t.Context(), dir)).To(MatchError(HaveSuffix("gone for good, delete " + dir)))
}
