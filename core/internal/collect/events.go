package collect

import (
	"bufio"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
)

// A few pods and the end of their logs say as much as all would.
const (
	maxSampledPods = 3
	logLines       = 200
	logBytes       = 256 << 10
)

// readEventsAndLogs adds what the kubelet and the programs say of some pods, the
// unready ones first.
func (r *Reader) readEventsAndLogs(ctx context.Context, pods []*snapshot.Pod) {
	seen := map[string]int{}
	sampled := lists.Filter(slices.Concat(
		lists.Filter(pods, func(p *snapshot.Pod) bool { return !p.Ready }),
		lists.Filter(pods, func(p *snapshot.Pod) bool { return p.Ready }),
	), func(p *snapshot.Pod) bool {
		seen[p.Workload]++
		return seen[p.Workload] <= maxSampledPods
	})
	pace.Each(width, sampled, func(pod *snapshot.Pod) {
		if !backend.Running(pod) {
			pod.Events = slices.DeleteFunc(r.readEvents(ctx, pod.Meta, "FailedMount"), func(n snapshot.Event) bool {
				return n.Symptom == symptom.RootCAMissing && r.hasRootCA(ctx, pod.Namespace)
			})
		}
		for _, status := range pod.Statuses {
			switch {
			case status.ExitCode != nil && !pod.Ready:
				r.readCrashLogs(ctx, pod, status.Name)
			case status.ExitCode != nil || status.Running:
				r.readLog(ctx, pod, status.Name, false)
			}
		}
		for _, event := range pod.Events {
			if event.Secret != "" && (podspec.MountOf(&pod.Spec, event.Secret) != nil || tlsWords.MatchString(event.Secret)) {
				r.readSecret(ctx, pod.Namespace, event.Secret)
			}
		}
	})
}

// hasRootCA tells an event from a namespace's first moments from a lasting fault.
func (r *Reader) hasRootCA(ctx context.Context, namespace string) bool {
	_, err := r.api.Get(ctx, api.Core("configmaps", namespace), snapshot.RootCA)
	if err != nil && !apierrors.IsNotFound(err) {
		r.snap.NoteUnchecked(Failed("ConfigMap "+namespace+"/"+snapshot.RootCA, err, "get", "configmaps", namespace))
	}
	return err == nil
}

// readEvents returns an object's events of one reason, newest first.
func (r *Reader) readEvents(ctx context.Context, object snapshot.Meta, reason string) []snapshot.Event {
	query := api.Core("events", object.Namespace)
	query.Fields = fields.Set{"involvedObject.uid": string(object.UID), "reason": reason}.String()
	var events []*corev1.Event
	_ = r.list(ctx, query, func(object metav1.Object) { events = append(events, object.(*corev1.Event)) })
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	var kept []snapshot.Event
	for _, event := range events {
		kept = append(kept, *eventOf(event.Message))
	}
	return lists.Distinct(kept)
}

// complaint matches Go's and Kubernetes' own words in a log line. The rest of
// the line is the program's, could be anything, and is dropped.
var complaint = regexp.MustCompile(`tls: failed to (?:find (?:any|certificate) PEM data in \w+ input|find PEM block with type ending in "PRIVATE KEY"|parse private key)` +
	`|tls: (?:private key (?:type )?does not match public key|found a certificate rather than a key)` +
	`|remote error: tls: (?:bad|unknown|expired) certificate` +
	`|open /[\w./-]+(?:\.crt|\.key|\.pem|/cert|/key): no such file or directory` +
	`|(?:flag provided but not defined|unknown flag): --?[a-z][a-z-]{0,62}|bind: address already in use` +
	`|[Ss]ecrets? "[a-z0-9.-]{1,253}" not found`)

// logRemoved matches what the kubelet sends in a log's place, with status 200, at each
// stage of removing a container.
var logRemoved = regexp.MustCompile(`^(?:failed to try resolving symlinks|failed to open log file|unable to retrieve container logs) `)

// readCrashLogs reads the logs of a container that crashes. It may have been restarted
// since its status was read, and not have complained yet. And as one run ends, the
// kubelet removes the run before, to which its status points for a moment longer.
func (r *Reader) readCrashLogs(ctx context.Context, pod *snapshot.Pod, container string) {
	_ = wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Steps: 3}, func(ctx context.Context) (bool, error) {
		noCurrent, noPrevious := r.readLog(ctx, pod, container, false), r.readLog(ctx, pod, container, true)
		return !noCurrent || !noPrevious, nil
	})
}

// readLog adds a log's complaints to the pod, and reports whether the kubelet has no
// line of it.
func (r *Reader) readLog(ctx context.Context, pod *snapshot.Pod, container string, previous bool) (blank bool) {
	ctx, cancel := context.WithTimeout(ctx, slowReadTimeout)
	defer cancel()
	stream, err := r.api.Request(http.MethodGet, api.Core("pods", pod.Namespace), pod.Name, "log").
		Param("container", container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).
		Stream(ctx)
	if err != nil {
		// The kubelet answers 400 or 404 for a container that has come or gone since.
		if blank = apierrors.IsBadRequest(err) || apierrors.IsNotFound(err); !blank {
			r.snap.NoteUnchecked(Failed("logs of pod "+pod.Namespace+"/"+pod.Name, err, "get", "pods/log", pod.Namespace))
		}
		return blank
	}
	defer stream.Close()
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, logBytes+1)
	for blank = true; lines.Scan(); {
		blank = blank && logRemoved.Match(lines.Bytes())
		if text := complaint.FindString(strings.ReplaceAll(lines.Text(), `\"`, `"`)); text != "" {
			if event := eventOf(text); !slices.Contains(pod.Events, *event) {
				pod.Events = append(pod.Events, *event)
			}
		}
	}
	return blank
}
