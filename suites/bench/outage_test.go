package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/fixtures/kube"
	"github.com/tenterhook/tenterhook/scenarios"
	"github.com/tenterhook/tenterhook/scenarios/faults"
)

// BenchmarkOutage times the commands on a cluster whose every backend is broken,
// by one of three faults, at two sizes.
func BenchmarkOutage(b *testing.B) {
	binary := build(b)
	b.Setenv("XDG_STATE_HOME", b.TempDir())
	mix := []faults.Fault{faults.CABundleReset, faults.WrongTargetPort, faults.CertExpired}
	for _, size := range []int{12, 120} {
		b.Run(fmt.Sprint(size, "-backends"), func(b *testing.B) {
			cluster, installs := crowd(b, size, strangers)
			client, err := kube.New(cluster.RESTConfig())
			if err != nil {
				b.Fatal(err)
			}
			inParallel(b, size, func(ctx context.Context, i int) error {
				if err := scenarios.Inject(mix[i%len(mix)])(ctx, &scenarios.Stage{Client: client, Fixture: installs[i]}); err != nil {
					return err
				}
				return kube.Await(ctx, func(ctx context.Context) error { return client.RolledOut(ctx, installs[i].App.Namespace) })
			})

			bundle := filepath.Join(b.TempDir(), "outage.bundle")
			command := func(status int, args ...string) func() time.Duration {
				return func() time.Duration {
					return executeFor(b, status, exec.CommandContext(b.Context(), binary, append(args, "--kubeconfig", cluster.Kubeconfig())...))
				}
			}
			seconds := medians(3, command(1, "diagnose"), command(0, "capture", "--out", bundle), command(1, "diagnose", "-f", bundle), command(1, "fix", "--dry-run"))
			report(b, map[string]float64{
				"diagnose-s": seconds[0], "capture-s": seconds[1], "diagnose-bundle-s": seconds[2], "dry-run-s": seconds[3],
				"fix-s": command(0, "fix", "--yes")().Seconds(), "undo-s": command(0, "undo", "--yes")().Seconds(),
			})
		})
	}
}
