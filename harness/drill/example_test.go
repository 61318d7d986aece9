package drill_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenterhook/tenterhook/harness/drill"
	"github.com/tenterhook/tenterhook/harness/kind"
)

// This upgrades to a chart, and demands that its operator heals every fault itself.
func Example() {
	result, err := drill.Drill{
		Backend: kind.Backend{},
		Images:  []string{"example.com/operator:dev"},
		Release: drill.Release{Chart: "charts/operator"},
		From:    drill.Release{Chart: "testdata/operator-1.4.0.tgz"},
		Objects: []string{"config/samples"},
		FailOn:  drill.FailOnFixed,
	}.Run(context.Background())
	fmt.Print(result)
	if err != nil {
		log.Fatal(err)
	}
	if result.Failed() {
		log.Fatal("the release is not fit to ship")
	}
}
