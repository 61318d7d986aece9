package harness

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// closeTimeout allows for a cluster whose namespaces must drain.
const closeTimeout = 5 * time.Minute

// Start is [Backend.Start] for a spec whose version is yet to be resolved, such
// as "" or "1.33".
func Start(ctx context.Context, backend Backend, spec ClusterSpec) (_ Cluster, err error) {
	if spec.Kubernetes, err = resolve(ctx, backend, spec.Kubernetes, spec.Progress); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	cluster, err := backend.Start(ctx, spec)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return cluster, nil
}

// Close closes a cluster even if ctx has ended, as it has after Ctrl-C.
func Close(ctx context.Context, cluster Cluster) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return cluster.Close(ctx)
}

// SideBySide is how many scenarios are at work in a cluster at once. A cluster
// whose pods are costly to start says so with a method of this name.
func SideBySide(cluster Cluster) int {
	if limited, ok := cluster.(interface{ SideBySide() int }); ok {
		return max(1, limited.SideBySide())
	}
	return 32
}

// resolve tells progress, if set, what a loose version such as "latest" came to.
func resolve(ctx context.Context, backend Backend, asked string, progress func(string)) (string, error) {
	version, err := backend.Resolve(ctx, asked)
	if err == nil && progress != nil && asked != "" && !strings.HasSuffix(asked, version) {
		progress(fmt.Sprintf("Kubernetes %s is %s", asked, version))
	}
	return version, err
}
