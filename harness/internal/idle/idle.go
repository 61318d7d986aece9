// Package idle lets the adapters' tests see which scenarios were run, and how
// their failures are reported, without paying for a control plane.
package idle

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/scenarios"
)

// Cluster has as much of a cluster as a [Failing] scenario touches.
type Cluster struct{ harness.Cluster }

// RESTConfig is never dialled.
func (Cluster) RESTConfig() *rest.Config { return &rest.Config{Host: "https://idle.invalid"} }

// Version is the default one.
func (Cluster) Version() string { return harness.DefaultKubernetes }

// Image returns its argument.
func (Cluster) Image(name string) string { return name }

// ExportLogs saves nothing.
func (Cluster) ExportLogs(context.Context, string) error { return nil }

// Failing returns a scenario that fails "as planned" before its first request.
func Failing(name string, labels ...string) scenarios.Scenario {
	return scenarios.Scenario{Name: name, Labels: labels, Prepare: func(*scenarios.Stage) error { return errors.New("as planned") }}
}
