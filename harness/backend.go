package harness

import (
	"context"

	"github.com/tenterhook/tenterhook/scenarios"
)

// DefaultKubernetes is the version that runs when none is asked for.
const DefaultKubernetes = "1.34.3"

// UnsupportedImage is the reason for which a container waits on a back end that
// runs only the fixture images.
const UnsupportedImage = "UnsupportedImage"

// Backend makes clusters. Packages local, kind and existing each have one.
type Backend interface {
	// Name is the back end's name on the command line.
	Name() string
	// Supports reports whether its clusters can model a feature.
	Supports(scenarios.Feature) bool
	// Resolve turns "", "latest", "1.33" or "v1.33.4" into a version such as
	// "1.33.4".
	Resolve(ctx context.Context, version string) (string, error)
	// Start returns a cluster that is ready to run the fixture images. The
	// context bounds the start, not the cluster's life. A start that fails or is
	// cancelled leaves nothing behind.
	Start(ctx context.Context, spec ClusterSpec) (Cluster, error)
}

// ClusterSpec describes the cluster to start.
type ClusterSpec struct {
	// Kubernetes is a version that [Backend.Resolve] returned.
	Kubernetes string
	// APIServerFlags are added to kube-apiserver's own, named without dashes.
	APIServerFlags map[string]string
	// Progress, if set, is told what is being done, a short line at a time.
	Progress func(message string)
}

// Report passes a line to Progress.
func (s ClusterSpec) Report(message string) {
	if s.Progress != nil {
		s.Progress(message)
	}
}

// Cluster is a running cluster. It may also set its own [SideBySide].
type Cluster interface {
	scenarios.Cluster
	// Kubeconfig is the path of a private, self-contained kubeconfig file.
	Kubeconfig() string
	// ExportLogs saves the logs of the cluster's own components under dir.
	ExportLogs(ctx context.Context, dir string) error
	// Close removes everything that was made. It may be called twice.
	Close(ctx context.Context) error
}
