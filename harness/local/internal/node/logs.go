package node

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// keptLines bounds a container's log, as rotation does on a real node.
const keptLines = 10_000

type logLine struct {
	at   time.Time
	text string
}

// logBuffer is an instance's output.
type logBuffer struct {
	mu      sync.Mutex
	lines   []logLine
	dropped int
	// grown is closed at the next write. It is nil once the log is complete.
	grown chan struct{}
}

func newLogBuffer() *logBuffer { return &logBuffer{grown: make(chan struct{})} }

// Write takes whole lines, as a logger writes them.
func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grown == nil {
		return len(p), nil
	}
	for text := range strings.Lines(string(p)) {
		b.lines = append(b.lines, logLine{time.Now(), text})
	}
	excess := max(0, len(b.lines)-keptLines)
	b.lines, b.dropped = b.lines[excess:], b.dropped+excess
	close(b.grown)
	b.grown = make(chan struct{})
	return len(p), nil
}

func (b *logBuffer) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.grown)
	b.grown = nil
}

// from returns the lines from a position on, and the position after them.
func (b *logBuffer) from(position int) (lines []logLine, next int, grown <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.lines[max(0, position-b.dropped):]), b.dropped + len(b.lines), b.grown
}

func serveLogs(w http.ResponseWriter, r *http.Request, pod *sandbox) {
	options, err := logOptions(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	log, err := pod.log(r.PathValue("pod"), r.PathValue("container"), options.Previous)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var since time.Time
	if options.SinceTime != nil {
		since = options.SinceTime.Time
	} else if options.SinceSeconds != nil {
		since = time.Now().Add(-time.Duration(*options.SinceSeconds) * time.Second)
	}
	budget := ptr.Deref(options.LimitBytes, math.MaxInt64)
	lines, position, grown := log.from(0)
	lines = lines[max(0, int64(len(lines))-max(0, ptr.Deref(options.TailLines, math.MaxInt64))):]
	w.Header().Set("Content-Type", "text/plain")
	for {
		for _, line := range lines {
			if line.at.Before(since) {
				continue
			}
			if options.Timestamps {
				line.text = line.at.UTC().Format("2006-01-02T15:04:05.000000000Z ") + line.text
			}
			written, err := io.WriteString(w, line.text[:max(0, min(budget, int64(len(line.text))))])
			if budget -= int64(written); err != nil || budget <= 0 {
				return
			}
		}
		if !options.Follow || grown == nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-grown:
			lines, position, grown = log.from(position)
		}
	}
}

// logOptions reads the query that the API server builds from a PodLogOptions.
func logOptions(query url.Values) (corev1.PodLogOptions, error) {
	options := corev1.PodLogOptions{
		Follow:     query.Get("follow") == "true",
		Previous:   query.Get("previous") == "true",
		Timestamps: query.Get("timestamps") == "true",
	}
	since := query["sinceTime"]
	errs := []error{metav1.Convert_Slice_string_To_Pointer_v1_Time(&since, &options.SinceTime, nil)}
	for name, field := range map[string]**int64{"tailLines": &options.TailLines, "limitBytes": &options.LimitBytes, "sinceSeconds": &options.SinceSeconds} {
		if query.Has(name) {
			number, err := strconv.ParseInt(query.Get(name), 10, 64)
			*field, errs = &number, append(errs, err)
		}
	}
	return options, errors.Join(errs...)
}

func (s *sandbox) log(pod, name string, previous bool) (*logBuffer, error) {
	c, ok := s.containers[name]
	switch {
	case !ok:
		return nil, fmt.Errorf("container %q in pod %q is not available", name, pod)
	case previous && c.last() == nil:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", name, pod)
	case previous:
		return c.last().log, nil
	case c.current != nil:
		return c.current.log, nil
	}
	why := c.status(false).State.Waiting.Reason
	switch why {
	case "ErrImagePull":
		why = "image can't be pulled"
	case "ImagePullBackOff":
		why = "trying and failing to pull image"
	}
	return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod, why)
}
