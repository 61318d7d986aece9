package safety

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// noWrite matches the paths that take a POST and store nothing.
var noWrite = regexp.MustCompile(`/(pods|services)/[^/]+/(portforward|proxy)(/|\?|$)|^/apis/(authorization|authentication)\.k8s\.io/`)

// wire stands between tenterhook and the API server. It counts the real writes,
// one at a time, and lets a test interfere with them.
type wire struct {
	// around, if set, decides the fate of write n, counted from 1.
	around func(n int, send sender) (*http.Response, error)

	mu     sync.Mutex
	writes []string
	// followUp says of each write whether it holds nothing but managedFields.
	followUp []bool
	dryRuns  []string
	cut      atomic.Bool
}

type sender func() (*http.Response, error)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// dead answers a killed process with something that it will not retry.
var dead = apierrors.NewBadRequest("the sender has been killed")

// to returns credentials whose requests go over the wire.
func (w *wire) to(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return w.carry(next, r) })
	})
	return config
}

func (w *wire) carry(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	if w.cut.Load() {
		return refuse(dead)
	}
	if r.Method == http.MethodGet || noWrite.MatchString(r.URL.Path) {
		return next.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	send := func() (*http.Response, error) { return next.RoundTrip(r) }

	w.mu.Lock()
	if r.URL.Query().Has("dryRun") || bytes.Contains(body, []byte(`"dryRun":["All"]`)) {
		w.dryRuns = append(w.dryRuns, r.Method+" "+r.URL.Path+" "+string(body))
		w.mu.Unlock()
		return send()
	}
	defer w.mu.Unlock()
	if w.cut.Load() {
		return refuse(dead)
	}
	w.writes = append(w.writes, r.Method+" "+r.URL.Path)
	w.followUp = append(w.followUp, onlyManagedFields(body))
	if w.around == nil {
		return send()
	}
	return w.around(len(w.writes), send)
}

func (w *wire) written() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.writes)
}

// changed is written without the follow-ups.
func (w *wire) changed() (writes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, write := range w.writes {
		if !w.followUp[i] {
			writes = append(writes, write)
		}
	}
	return writes
}

func onlyManagedFields(body []byte) bool {
	var patch map[string]map[string]any
	if json.Unmarshal(body, &patch) != nil {
		return false
	}
	delete(patch["metadata"], "resourceVersion")
	return len(patch) == 1 && len(patch["metadata"]) == 1 && patch["metadata"]["managedFields"] != nil
}

// refuse answers in the API server's place.
func refuse(failure *apierrors.StatusError) (*http.Response, error) {
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	return &http.Response{
		StatusCode: int(status.Code),
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
	}, err
}

// loseReply lets a write arrive, and its sender never know.
func loseReply(send sender) (*http.Response, error) {
	response, err := send()
	if err == nil {
		err = errors.Join(response.Body.Close(), os.ErrDeadlineExceeded)
	}
	return nil, err
}

// killAfter runs a command until its write n has arrived. It returns a state
// directory as it was at that instant, so nothing that the command does on its
// way out counts, as after SIGKILL. It reports whether there was such a write.
func killAfter(ctx context.Context, n int, config *rest.Config, stateDir string, command func(context.Context, *rest.Config)) (string, bool) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	left := GinkgoT().TempDir()
	var copying error
	w := &wire{}
	w.around = func(this int, send sender) (*http.Response, error) {
		if this < n {
			return send()
		}
		defer kill()
		defer w.cut.Store(true)
		copying = copyRecords(left, stateDir)
		return loseReply(send)
	}
	command(ctx, w.to(config))
	Expect(copying).NotTo(HaveOccurred())
	if !w.cut.Load() {
		return stateDir, false
	}
	return left, true
}

func records(stateDir string) []string {
	paths, _ := filepath.Glob(filepath.Join(stateDir, "*", "undo-*.json"))
	return paths
}

func copyRecords(to, from string) error {
	for _, path := range records(from) {
		dir := filepath.Join(to, filepath.Base(filepath.Dir(path)))
		data, err := os.ReadFile(path)
		if err := errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, filepath.Base(path)), data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
