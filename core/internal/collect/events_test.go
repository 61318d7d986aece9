package collect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

func TestComplaintOfAContainerThatTheKubeletIsRestarting(t *testing.T) {
	const (
		complaint = "flag provided but not defined: -old"
		removed   = "unable to retrieve container logs for containerd://3981f1"
		unlinked  = `failed to try resolving symlinks in path "/var/log/pods/shop_gate_1/main/0.log": no such file or directory`
		none      = "400"
	)
	for name, c := range map[string]struct {
		// logs are the kubelet's answers in turn: of this run, the one before, and again.
		logs  []string
		found bool
	}{
		"not yet restarted":        {[]string{complaint, none}, true},
		"restarted a moment ago":   {[]string{"", complaint}, true},
		"between two statuses":     {[]string{removed, none, complaint, removed}, true},
		"in the midst of removal":  {[]string{unlinked, unlinked, complaint, removed}, true},
		"words that are its own":   {[]string{"no licence", none}, false},
		"a program that is silent": {[]string{"", none, "", none, "", none}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var asked atomic.Int32
			routes := http.NewServeMux()
			routes.HandleFunc("/api/v1/namespaces/shop/events", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "EventList"}`)
			})
			routes.HandleFunc("/api/v1/namespaces/shop/pods/gate/log", func(w http.ResponseWriter, r *http.Request) {
				n := int(asked.Add(1)) - 1
				if previous := r.URL.Query().Get("previous") == "true"; n >= len(c.logs) || c.logs[n] == none || previous != (n%2 == 1) {
					w.WriteHeader(http.StatusBadRequest)
					return
				}
				_, _ = io.WriteString(w, c.logs[n])
			})
			server := httptest.NewServer(routes)
			defer server.Close()
			client, err := api.New(&rest.Config{Host: server.URL})
			if err != nil {
				t.Fatal(err)
			}
			reader := NewReader(client)
			pod := &snapshot.Pod{Meta: snapshot.Meta{Namespace: "shop", Name: "gate"}, Statuses: []snapshot.ContainerStatus{{Name: "main", ExitCode: new(int32(1))}}}

			reader.readEventsAndLogs(t.Context(), []*snapshot.Pod{pod})
			if got := int(asked.Load()); got != len(c.logs) || len(reader.snap.Unchecked) > 0 {
				t.Errorf("read %d logs, want %d; unchecked: %v", got, len(c.logs), reader.snap.Unchecked)
			}
			if found := len(pod.Events) == 1 && pod.Events[0].Text == complaint; found != c.found {
				t.Errorf("the pod's events are %v", pod.Events)
			}
		})
	}
}
