package bench

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/kind/pkg/cluster"

	"github.com/tenterhook/tenterhook/harness"
	kindconfigs "github.com/tenterhook/tenterhook/kind-configs"
	"github.com/tenterhook/tenterhook/scenarios"
)

// BenchmarkReported compares the reported scenarios with an empty cluster.
func BenchmarkReported(b *testing.B) {
	binary := build(b)
	up := func() time.Duration {
		kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
		cmd := exec.CommandContext(b.Context(), binary, "up", "--kubeconfig-out", kubeconfig)
		start := time.Now()
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		defer func() {
			_ = cmd.Process.Signal(os.Interrupt)
			_ = cmd.Wait()
		}()
		for range time.Tick(5 * time.Millisecond) {
			if _, err := os.Stat(kubeconfig); err == nil {
				break
			} else if time.Since(start) > 10*time.Minute {
				b.Fatal("no cluster came up")
			}
		}
		return time.Since(start)
	}
	seconds := medians(5, up, timed(b, binary, "run", "--label", scenarios.Reported))
	report(b, map[string]float64{"up-s": seconds[0], "run-s": seconds[1], "run/up": seconds[1] / seconds[0]})
}

// BenchmarkAgainstKind compares runs with what an empty kind cluster costs.
func BenchmarkAgainstKind(b *testing.B) {
	if err := exec.CommandContext(b.Context(), "docker", "info").Run(); err != nil {
		b.Skip("skipped: no Docker engine answers")
	}
	binary := build(b)
	// kind's own library and nothing of ours: no fixture image is loaded.
	provider, kubeconfig := cluster.NewProvider(cluster.ProviderWithDocker()), filepath.Join(b.TempDir(), "kubeconfig")
	definition := cluster.CreateWithRawConfig([]byte(kindconfigs.Default))
	if path := os.Getenv("TENTERHOOK_KIND_CONFIG"); path != "" {
		definition = cluster.CreateWithConfigFile(path)
	}
	image := cmp.Or(os.Getenv("TENTERHOOK_KIND_IMAGE"), "kindest/node:v"+harness.DefaultKubernetes)
	var created time.Duration
	create := func() time.Duration {
		name, start := "tenterhook-bench-"+rand.String(8), time.Now()
		err := provider.Create(name, definition, cluster.CreateWithNodeImage(image),
			cluster.CreateWithKubeconfigPath(kubeconfig), cluster.CreateWithWaitForReady(5*time.Minute))
		created = time.Since(start)
		if err := errors.Join(err, provider.Delete(name, kubeconfig)); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	}
	seconds := medians(3, create, func() time.Duration { return created },
		timed(b, binary, "run"), timed(b, binary, "run", "--label", scenarios.Reported, "--backend", "kind"))
	report(b, map[string]float64{
		"kind-create+delete-s": seconds[0], "kind-create-s": seconds[1], "catalogue-local-s": seconds[2], "reported-kind-s": seconds[3],
		"kind-each/catalogue":  seconds[0] * float64(len(scenarios.All())) / seconds[2],
		"reported-kind/create": seconds[3] / seconds[1],
	})
}
