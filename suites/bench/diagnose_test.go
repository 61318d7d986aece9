package bench

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
)

const (
	hooksPerBackend = 5
	backends        = 40
	strangers       = 5000
	rounds          = 7
)

// BenchmarkDiagnose times the diagnosis of a crowded, healthy cluster: beside its
// peers, and then beside itself at ten times each kind of size.
func BenchmarkDiagnose(b *testing.B) {
	binary := build(b)
	base, _ := crowd(b, backends, strangers)
	b.Run("base", func(b *testing.B) {
		seconds := medians(rounds, diagnosis(b, binary, base, "--no-probe"), diagnosis(b, binary, base))
		report(b, map[string]float64{"no-probe-s": seconds[0], "probe-s": seconds[1]})
		reportLoad(b, binary, base)
		compareWithPeers(b, binary, base)
	})
	for name, size := range map[string][2]int{"unrelated-x10": {backends, 10 * strangers}, "hooks-x10": {10 * backends, strangers}} {
		b.Run(name, func(b *testing.B) {
			cluster, _ := crowd(b, size[0], size[1])
			seconds := medians(rounds, diagnosis(b, binary, cluster, "--no-probe"), diagnosis(b, binary, cluster), diagnosis(b, binary, base))
			report(b, map[string]float64{"no-probe-s": seconds[0], "probe-s": seconds[1], "probe/base": seconds[1] / seconds[2]})
			reportLoad(b, binary, cluster)
		})
	}
}

func diagnosis(b *testing.B, binary string, cluster harness.Cluster, flags ...string) func() time.Duration {
	return timed(b, binary, append([]string{"diagnose", "--kubeconfig", cluster.Kubeconfig()}, flags...)...)
}

// reportLoad says what a diagnosis asks of the API server, and of this machine.
func reportLoad(b *testing.B, binary string, cluster harness.Cluster) {
	var load meter
	config := cluster.RESTConfig()
	config.Wrap(load.wrap)
	if result, err := core.Diagnose(b.Context(), config, core.Options{}); err != nil || len(result.Findings) > 0 || result.Incomplete() {
		b.Fatalf("the cluster is not healthy: %+v, %v", result, err)
	}
	report(b, map[string]float64{
		"peak-MB":  peakMegabytes(b, binary, "diagnose", "--kubeconfig", cluster.Kubeconfig()),
		"requests": float64(load.total), "most-in-flight": float64(load.most),
	})
}

// compareWithPeers uses the peers that are on PATH.
func compareWithPeers(b *testing.B, binary string, cluster harness.Cluster) {
	kubeconfig := cluster.Kubeconfig()
	b.Setenv("XDG_CONFIG_HOME", b.TempDir())
	for _, peer := range []struct {
		rounds int
		args   []string
	}{
		{rounds, []string{
			"clusterlint", "--kubeconfig", kubeconfig, "run", "-c", "admission-controller-webhook",
			"-c", "admission-controller-webhook-replacement", "-c", "admission-controller-webhook-timeout",
		}},
		{1, []string{
			"k8sgpt", "analyze", "--kubeconfig", kubeconfig, "--no-cache",
			"--filter", "ValidatingWebhookConfiguration,MutatingWebhookConfiguration",
		}},
	} {
		name := peer.args[0]
		if _, err := exec.LookPath(name); err != nil {
			b.Logf("skipped %s, which is not on PATH", name)
			continue
		}
		seconds := medians(peer.rounds, timed(b, name, peer.args[1:]...), diagnosis(b, binary, cluster, "--no-probe"), diagnosis(b, binary, cluster))
		report(b, map[string]float64{name + "-s": seconds[0], "no-probe/" + name: seconds[1] / seconds[0], "probe/" + name: seconds[2] / seconds[0]})
	}
}

// meter counts requests, and how many wait for the API server at once.
type meter struct {
	mu               sync.Mutex
	total, now, most int
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (m *meter) wrap(next http.RoundTripper) http.RoundTripper {
	count := func(delta int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.total, m.now = m.total+max(delta, 0), m.now+delta
		m.most = max(m.most, m.now)
	}
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		count(1)
		defer count(-1)
		return next.RoundTrip(r)
	})
}

// crowd starts a cluster with healthy backends, and with unrelated pods and
// Secrets spread over the backends' own namespaces.
func crowd(b *testing.B, backendCount, strangerCount int) (harness.Cluster, []*fixtures.Install) {
	cluster, err := harness.Start(b.Context(), local.Backend{}, harness.ClusterSpec{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cluster.Close(context.Background()) })
	client, err := kube.New(cluster.RESTConfig())
	if err != nil {
		b.Fatal(err)
	}
	namespace := func(i int) string { return fmt.Sprint("team-", i%backendCount) }
	installs := make([]*fixtures.Install, backendCount)
	inParallel(b, backendCount, func(ctx context.Context, i int) (err error) {
		if installs[i], err = (fixtures.App{Namespace: namespace(i)}).Build(cluster.Image); err != nil {
			return err
		}
		return installs[i].Start(ctx, client)
	})
	inParallel(b, backendCount, func(ctx context.Context, i int) error {
		return kube.Await(ctx, func(ctx context.Context) error { return client.RolledOut(ctx, namespace(i)) })
	})

	typed := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1()
	inParallel(b, strangerCount, func(ctx context.Context, i int) error {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("stranger-", i), Labels: map[string]string{"app": fmt.Sprint("other-", i%100)}}
		_, err := typed.Pods(namespace(i)).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
			SchedulerName: "none", Containers: []corev1.Container{{Name: "main", Image: "example.com/other:1"}},
		}}, metav1.CreateOptions{})
		if err == nil && i%5 == 0 {
			secret := &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"blob": make([]byte, 1024)}}
			_, err = typed.Secrets(namespace(i)).Create(ctx, secret, metav1.CreateOptions{})
		}
		return err
	})

	inParallel(b, backendCount, func(ctx context.Context, i int) error {
		config := installs[i].Validating
		for n := 1; n < hooksPerBackend; n++ {
			hook := *config.Webhooks[0].DeepCopy()
			// Each asks for a review of its own, as hooks with their own paths would.
			hook.Name, hook.TimeoutSeconds = fmt.Sprint("copy-", n, ".", hook.Name), new(int32(10+n))
			config.Webhooks = append(config.Webhooks, hook)
		}
		return installs[i].Register(ctx, client)
	})
	inParallel(b, backendCount, func(ctx context.Context, i int) error {
		return kube.Await(ctx, func(ctx context.Context) error { return installs[i].Check(ctx, client) })
	})
	return cluster, installs
}

func inParallel(b *testing.B, n int, f func(context.Context, int) error) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), 20*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return f(ctx, i) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}
