package scenarios

import (
	"context"

	"k8s.io/client-go/rest"
)

// Cluster is what a scenario needs of the place where it runs.
type Cluster interface {
	// RESTConfig returns a fresh copy of the administrator's credentials.
	RESTConfig() *rest.Config
	// Version is the Kubernetes version, as in "1.34.3".
	Version() string
	// Supports reports whether the cluster can model a feature.
	Supports(Feature) bool
	// Image returns the name under which this cluster runs a fixture image.
	Image(name string) string
	// CutConnections closes the API server's kept-alive connections to the pods
	// and Services of a namespace, which would otherwise hide a new fault for
	// about 90 seconds. It needs [NetworkFaults].
	CutConnections(ctx context.Context, namespace string) error
	// DropPackets silently drops what the API server sends to the present pods
	// and Services of a namespace, until restore is called. Probes and
	// port-forwarding go on working. It needs [NetworkFaults].
	DropPackets(ctx context.Context, namespace string) (restore func(context.Context) error, err error)
}

// Feature is something that not every cluster can model. Its value completes
// the sentence "this scenario needs".
type Feature string

// The features.
const (
	NetworkFaults Feature = "control of the API server's network"
	HostNetwork   Feature = "a node whose ports are free to take"
	// SharedAddress is asked for with [SharedAddressAnnotation].
	SharedAddress Feature = "pods that share their node's address without hostNetwork"
	// Disposable marks a cluster that is ours to disturb as a whole.
	Disposable Feature = "a throw-away cluster"
)

// SharedAddressAnnotation gives a pod the address and the ports of its node, as
// on EKS Fargate, if its value is "true".
const SharedAddressAnnotation = "tenterhook.local/share-node-address"
