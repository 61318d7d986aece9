// Package undertest tells our own tests whether to start a cluster, and which.
//
// Call it inside a test. Go's test cache does not see a variable that is read
// during initialisation or in TestMain, and would answer with another version's pass.
package undertest

import (
	"os"
	"testing"
)

// NeedsCluster skips a test under -short, which starts no cluster and downloads nothing.
func NeedsCluster(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a cluster; leave out -short")
	}
}

// Kubernetes is $TENTERHOOK_KUBERNETES, which is empty for the default version.
func Kubernetes() string { return os.Getenv("TENTERHOOK_KUBERNETES") }

// OnKind reports whether $TENTERHOOK_BACKEND asks for kind, and so allows Docker.
func OnKind() bool { return os.Getenv("TENTERHOOK_BACKEND") == "kind" }
