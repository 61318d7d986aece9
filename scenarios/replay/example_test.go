package replay_test

import (
	"fmt"
	"log"

	"github.com/tenterhook/tenterhook/scenarios/replay"
)

// A bug report becomes a regression test: give the scenario to a harness.Runner,
// or to any of its adapters.
func ExampleScenario() {
	s, err := replay.Scenario("../../core/bundle/testdata/format-1/missing-cert-secret.bundle")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Name, s.Cause)
	// Output: missing-cert-secret cert-secret-missing
}
