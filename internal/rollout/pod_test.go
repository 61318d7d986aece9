package rollout_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenterhook/tenterhook/internal/rollout"
)

func TestObstacleTellsASlowPodFromAStuckOne(t *testing.T) {
	for _, c := range []struct {
		status, why string
		stuck       bool
	}{
		{"containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]", "", false},
		{"containerStatuses: [{restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]", "", false},
		{"containerStatuses: [{restartCount: 2, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]", "keeps exiting", true},
		{"initContainerStatuses: [{state: {waiting: {reason: InvalidImageName}}}]", "InvalidImageName", true},
		{`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`, "Unschedulable", false},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte(c.status), &pod.Status); err != nil {
			t.Fatal(err)
		}
		if why, stuck := rollout.Obstacle(&pod); stuck != c.stuck || !strings.Contains(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("%s: got %q, %v", c.status, why, stuck)
		}
	}
}
