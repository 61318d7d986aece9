package local

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/undertest"
)

var (
	shared      harness.Cluster
	startShared = sync.OnceValue(func() (err error) {
		shared, err = Backend{}.Start(context.Background(), harness.ClusterSpec{Kubernetes: undertest.Kubernetes()})
		return err
	})
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(ownerVariable); dir != "" {
		ownCluster(dir)
	}
	code := m.Run()
	if shared != nil {
		if err := shared.Close(context.Background()); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	os.Exit(code)
}

// space is a test's namespace in the shared cluster.
type space struct {
	testing.TB
	ctx       context.Context
	namespace string
	kube      *kube.Client
	api       kubernetes.Interface
}

func newSpace(t testing.TB) *space {
	undertest.NeedsCluster(t)
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	s := &space{TB: t, namespace: "test-" + rand.String(8)}
	s.must(startShared())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	var err error
	s.ctx, s.api = ctx, kubernetes.NewForConfigOrDie(shared.RESTConfig())
	s.kube, err = kube.New(shared.RESTConfig())
	s.must(err)
	s.must(s.kube.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	s.await(func(ctx context.Context) error {
		return s.kube.Get(ctx, &corev1.ServiceAccount{ObjectMeta: s.meta("default")})
	})
	return s
}

func (s *space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *space) must(err error) {
	s.Helper()
	check(s, err)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *space) await(try func(context.Context) error) {
	s.Helper()
	s.must(kube.Await(s.ctx, try))
}

// awaitText waits until what read gives, or its error, matches a pattern.
func (s *space) awaitText(pattern string, read func(context.Context) ([]byte, error)) {
	s.Helper()
	s.await(func(ctx context.Context) error {
		text, err := read(ctx)
		if err != nil {
			text = fmt.Append(text, err)
		}
		if !regexp.MustCompile(pattern).Match(text) {
			return fmt.Errorf("no match for %q in:\n%s", pattern, text)
		}
		return nil
	})
}

// create takes YAML in which ${IMAGE} stands for the fixture image.
func (s *space) create(manifest string) {
	s.Helper()
	manifest = os.Expand(manifest, func(key string) string {
		return map[string]string{"IMAGE": server.Image, "NAMESPACE": s.namespace}[key]
	})
	object := &unstructured.Unstructured{}
	s.must(yaml.Unmarshal([]byte(manifest), object))
	object.SetNamespace(s.namespace)
	s.must(s.kube.Create(s.ctx, object))
}

func (s *space) createPod(name, spec string) {
	s.Helper()
	s.create("apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + ", labels: {app: " + name + "}}\nspec: {" + spec + "}")
}

func (s *space) createCertificate(name, certKey, keyKey string) {
	s.Helper()
	pair, err := pki.Issue(pki.Server("unimportant"), nil)
	s.must(err)
	s.must(s.kube.Create(s.ctx, &corev1.Secret{ObjectMeta: s.meta(name), Data: map[string][]byte{certKey: pair.CertPEM, keyKey: pair.KeyPEM}}))
}

func (s *space) deletePod(name string) {
	s.Helper()
	s.must(s.api.CoreV1().Pods(s.namespace).Delete(s.ctx, name, metav1.DeleteOptions{}))
}

// Patterns for [space.awaitPod].
const (
	ready = `"status":"True","type":"Ready"`
	gone  = `pods ".*" not found`
)

// awaitPod matches a pattern against the pod's status as JSON with sorted keys.
func (s *space) awaitPod(name, pattern string) *corev1.Pod {
	s.Helper()
	var pod *corev1.Pod
	s.awaitText(pattern, func(ctx context.Context) (text []byte, err error) {
		if pod, err = s.api.CoreV1().Pods(s.namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return nil, err
		}
		if text, err = yaml.Marshal(pod.Status); err != nil {
			return nil, err
		}
		return yaml.YAMLToJSON(text)
	})
	return pod
}

func (s *space) awaitEvent(pattern string) {
	s.Helper()
	s.awaitText(pattern, func(ctx context.Context) (text []byte, _ error) {
		events, err := s.api.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{})
		for _, event := range events.Items {
			text = fmt.Appendf(text, "%s %s: %s\n", event.InvolvedObject.Name, event.Reason, event.Message)
		}
		return text, err
	})
}

func (s *space) awaitLog(pod string, options corev1.PodLogOptions, pattern string) {
	s.Helper()
	s.awaitText(pattern, s.api.CoreV1().Pods(s.namespace).GetLogs(pod, &options).DoRaw)
}
