package rollout_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/tenterhook/tenterhook/internal/rollout"
)

func TestProgress(t *testing.T) {
	for name, c := range map[string]struct {
		object                   string
		replaced, complete, held bool
	}{
		"done":                      {object: `{spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2}}`, replaced: true, complete: true},
		"spec not seen yet":         {object: `{metadata: {generation: 2}, spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1}}`},
		"old pod beside a new one":  {object: `{spec: {replicas: 1}, status: {replicas: 2, updatedReplicas: 1, readyReplicas: 1}}`},
		"no room for every replica": {object: `{spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 1}}`, replaced: true},
		"paused":                    {object: `{spec: {replicas: 1, paused: true}, status: {replicas: 1, readyReplicas: 1}}`, held: true},
		"on delete":                 {object: `{spec: {replicas: 1, updateStrategy: {type: OnDelete}}, status: {replicas: 1, readyReplicas: 1}}`, replaced: true, complete: true, held: true},
		"partition reached": {
			object:   `{spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {replicas: 3, updatedReplicas: 1, readyReplicas: 3}}`,
			replaced: true, complete: true,
		},
		"old daemon":           {object: `{status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1, numberReady: 2}}`},
		"new daemon not ready": {object: `{status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 1}}`, replaced: true},
	} {
		var object map[string]any
		if err := yaml.Unmarshal([]byte(c.object), &object); err != nil {
			t.Fatal(err)
		}
		w, err := rollout.Of(object)
		if err != nil {
			t.Fatal(err)
		}
		if w.Replaced() != c.replaced || w.Complete() != c.complete || w.Held() != c.held {
			t.Errorf("%s: replaced %t, complete %t, held %t", name, w.Replaced(), w.Complete(), w.Held())
		}
	}
}
