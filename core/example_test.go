package core_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenterhook/tenterhook/core"
	"github.com/tenterhook/tenterhook/core/manifest"
)

// The hook calls port 443, as hooks do unless they say otherwise.
const release = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: pods.policy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: policy, name: webhook}}
---
apiVersion: v1
kind: Service
metadata: {namespace: policy, name: webhook}
spec: {selector: {app: webhook}, ports: [{port: 9443}]}
---
apiVersion: v1
kind: Pod
metadata: {namespace: policy, name: webhook, labels: {app: webhook}}
spec: {containers: [{name: webhook, image: example.com/policy}]}
`

func ExampleDiagnoseFiles() {
	files := []manifest.File{{Name: "install.yaml", Data: []byte(release)}}
	result, err := core.DiagnoseFiles(context.Background(), files, manifest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range result.Findings {
		fmt.Println(finding.Severity, finding.Cause, finding.Backend)
		fmt.Println(finding.Summary)
	}
	// Output:
	// error service-port-mismatch policy/webhook
	// The hook calls port 443, which Service webhook does not have.
}

// A bundle from "tenterhook capture" gives the findings, and the plans, of the cluster
// that it came from.
func ExampleDiagnoseFiles_bundle() {
	data, err := os.ReadFile("bundle/testdata/format-1/apiservice-stale-cabundle.bundle")
	if err != nil {
		log.Fatal(err)
	}
	result, err := core.DiagnoseFiles(context.Background(), []manifest.File{{Name: "report.json", Data: data}}, manifest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	finding := result.Findings[0]
	fmt.Println(finding.Cause)
	for _, change := range finding.Plan.Changes {
		fmt.Println(change.Action, change.Object.Kind, change.Edits[0].Path)
	}
	// Output:
	// cabundle-stale
	// patch APIService spec.caBundle
}

func ExampleFix() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	options := core.FixOptions{Options: core.Options{Hooks: []string{"policy"}}}
	options.DryRun = true
	outcome, err := core.Fix(context.Background(), config, options)
	if err != nil {
		log.Fatal(err)
	}
	for _, attempt := range outcome.Attempts {
		fmt.Println(attempt.Status, attempt.Finding.Plan.Summary, attempt.Finding.Plan.Effects)
	}
}
