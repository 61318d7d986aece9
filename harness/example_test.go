package harness_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/harness/local"
	"github.com/tenterhook/tenterhook/scenarios"
)

func ExampleRunner() {
	runner := harness.Runner{Backend: local.Backend{}}
	results, err := runner.Run(context.Background(), scenarios.NodeIPCert, scenarios.CNOnlyCert)
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println(result.Scenario, result.Status, result.Cause)
	}
	// Output:
	// node-ip-cert passed kubelet-port-clash
	// cn-only-cert passed cert-no-san
}
