// Package undertest tells our own tests which cluster to start.
//
// Call it inside a test. Go's test cache does not see a variable that is read
// during initialisation or in TestMain, and would answer with another version's pass.
package undertest

import "os"

// Kubernetes is $TENTERHOOK_KUBERNETES, which is empty for the default version.
func Kubernetes() string { return os.Getenv("TENTERHOOK_KUBERNETES") }

// OnKind reports whether $TENTERHOOK_BACKEND asks for kind, and so allows Docker.
func OnKind() bool { return os.Getenv("TENTERHOOK_BACKEND") == "kind" }
