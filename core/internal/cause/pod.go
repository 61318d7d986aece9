package cause

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

const (
	// startingTime is how long a pod with nothing against it may take to get ready.
	startingTime = 5 * time.Minute
	// ListeningTime is how long a program may take to open its port.
	ListeningTime = 10 * time.Second
	// rootCATime is how long it may wait for its namespace's root CA.
	rootCATime = 30 * time.Second
)

func (in *input) age(pod *snapshot.Pod) string {
	return duration.HumanDuration(max(0, in.Snapshot.Taken.Sub(pod.Created)))
}

func (in *input) startingPod() *snapshot.Pod {
	for _, pod := range in.Pods {
		if !pod.Ready && in.Snapshot.Taken.Sub(pod.Created) < startingTime && in.obstacle(pod) == "" {
			return pod
		}
	}
	return nil
}

// mayYetListen reports whether a pod has just been taken for ready without a probe.
func mayYetListen(pod *snapshot.Pod, now time.Time) bool {
	return !podspec.GatedByProbe(&pod.Spec) && now.Sub(pod.ReadySince) <= ListeningTime
}

var mountFailure = regexp.MustCompile(`^MountVolume.*(not found|non-existent)`)

// obstacle says what keeps a pod from running, if anything does.
func (in *input) obstacle(pod *snapshot.Pod) string {
	if pod.Unschedulable != "" {
		return "cannot be scheduled (" + pod.Unschedulable + ")"
	}
	for _, status := range pod.Statuses {
		switch {
		case status.ExitCode != nil:
			return fmt.Sprintf("has a container %s that exits with status %d (restarts: %d)", status.Name, *status.ExitCode, status.Restarts)
		case !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, status.Reason):
			return fmt.Sprintf("has a container %s that waits in %s", status.Name, status.Reason)
		}
	}
	for _, event := range pod.Events {
		// Events outlive their cause, and a new namespace gets its root CA a moment late.
		secret := in.Namespace.Secret(event.Secret)
		passing := secret != nil && !secret.Absent || event.Symptom == symptom.RootCAMissing && in.Snapshot.Taken.Sub(pod.Created) < rootCATime &&
			!in.MayBlock(backend.RootCAWrite, &snapshot.Workload{Meta: pod.Meta})
		if !backend.Running(pod) && mountFailure.MatchString(event.Text) && !passing {
			return "cannot mount a volume: " + event.Text
		}
	}
	return ""
}
