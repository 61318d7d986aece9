package harnesstest_test

import (
	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/harnesstest"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios"
)

// This is the body of a test function, whose argument is t. The version is as in
// "1.33", or empty for the default.
func ExampleRun() {
	harnesstest.Run(t, harness.Runner{Backend: local.Backend{}, Kubernetes: version},
		scenarios.CNOnlyCert,
		scenarios.Scenario{Name: "my-own-control"},
	)
}
