package scenarios

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// Symptom is something that the user saw.
type Symptom struct {
	// ID is what package symptom makes of the text, if anything.
	ID symptom.ID
	In Source
	// Text must occur in what was seen. Three dots stand for any text.
	Text string
	// Since declares how later releases of Kubernetes differ: from each minor
	// release, as in "1.36", its text replaces the earlier ones.
	Since map[string]string
}

// Source is where a symptom shows.
type Source uint8

// The sources.
const (
	// Response is the error of the scenario's request.
	Response Source = iota
	// Event is a warning in one of the scenario's namespaces.
	Event
	// Log is a line logged by one of the scenario's pods.
	Log
	// CrashLog is a line logged by a container that has exited.
	CrashLog
)

func (s Source) String() string {
	return [...]string{"the response", "a warning event", "a pod's log", "the log of a crashed container"}[s]
}

// On returns the symptom's text on a version of Kubernetes.
func (s Symptom) On(kubernetes string) (string, error) {
	running, err := version.ParseGeneric(kubernetes)
	if err != nil {
		return "", fmt.Errorf("version of the cluster: %w", err)
	}
	text, newest := s.Text, version.MajorMinor(0, 0)
	for release, changed := range s.Since {
		since, err := version.ParseGeneric(release)
		if err != nil {
			return "", fmt.Errorf("release of symptom %q: %w", s.Text, err)
		}
		if running.AtLeast(since) && since.AtLeast(newest) {
			text, newest = changed, since
		}
	}
	return text, nil
}

// Reproduce waits until the cluster has settled and shows every symptom, and
// returns the text of the first. For a scenario with no symptoms it waits until
// everything works, and returns nothing.
func (s *Stage) Reproduce(ctx context.Context) (string, error) {
	if err := s.awaitSettled(ctx, s.Scenario.Stuck); err != nil {
		return "", err
	}
	if len(s.Scenario.Symptoms) == 0 {
		return "", await(ctx, s.checkWorking)
	}
	var seen []string
	err := await(ctx, func(ctx context.Context) error {
		seen = nil
		response := s.request().Try(ctx)
		if ctx.Err() != nil {
			// Our own impatience must not pass for the API server's timeout.
			return fmt.Errorf("no answer to %s", s.Request())
		}
		for _, expected := range s.Scenario.Symptoms {
			text, err := s.find(ctx, expected, response)
			if err != nil {
				return err
			}
			seen = append(seen, text)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return seen[0], nil
}

// awaitSeen waits for a symptom that needs no request.
func (s *Stage) awaitSeen(ctx context.Context, expected Symptom) error {
	return kube.Await(ctx, func(ctx context.Context) error {
		_, err := s.find(ctx, expected, nil)
		return err
	})
}

func (s *Stage) find(ctx context.Context, expected Symptom, response error) (string, error) {
	want, err := expected.On(s.Cluster.Version())
	if err != nil {
		return "", kube.Final(err)
	}
	want = s.expand(want)
	texts, err := s.read(ctx, expected.In, response)
	if err != nil {
		return "", err
	}
	if n := slices.IndexFunc(texts, pattern(want).MatchString); n >= 0 {
		return texts[n], nil
	}
	switch {
	case len(texts) > 0:
		return "", fmt.Errorf("expected `%s` in %s, but saw: %s", want, expected.In, texts[len(texts)-1])
	case expected.In == Response:
		return "", fmt.Errorf("expected `%s`, but the request succeeded", want)
	default:
		return "", fmt.Errorf("expected `%s` in %s, but there is none", want, expected.In)
	}
}

func pattern(text string) *regexp.Regexp {
	return regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(text), regexp.QuoteMeta("..."), ".*"))
}

func (s *Stage) read(ctx context.Context, source Source, response error) ([]string, error) {
	if source == Response {
		if response == nil {
			return nil, nil
		}
		return []string{response.Error()}, nil
	}
	var texts []string
	for _, namespace := range s.Namespaces() {
		var more []string
		var err error
		if source == Event {
			more, err = s.warnings(ctx, namespace)
		} else {
			more, err = s.logs(ctx, namespace, source == CrashLog)
		}
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	return texts, nil
}

func (s *Stage) warnings(ctx context.Context, namespace string) ([]string, error) {
	events, err := s.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil {
		return nil, fmt.Errorf("list events in %s: %w", namespace, err)
	}
	var texts []string
	for _, event := range events.Items {
		texts = append(texts, event.Reason+": "+event.Message)
	}
	return texts, nil
}

func (s *Stage) logs(ctx context.Context, namespace string, crashed bool) ([]string, error) {
	pods, err := s.Client.Pods(ctx, namespace, labels.Everything())
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			exited := container.State.Terminated != nil || container.LastTerminationState.Terminated != nil
			if crashed && !exited || !crashed && container.State.Running == nil {
				continue
			}
			log, err := s.Client.CoreV1().Pods(namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container.Name}).DoRaw(ctx)
			if err != nil {
				return nil, fmt.Errorf("read the log of pod %s/%s: %w", namespace, pod.Name, err)
			}
			for line := range strings.Lines(string(log)) {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
	}
	return lines, nil
}
