package probe

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/pace"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// examine shakes hands with a server on loopback and sends it one review.
func examine(t *testing.T, address string, timeoutSeconds int32) (snapshot.Handshake, *snapshot.Reply) {
	t.Helper()
	hook := &snapshot.Hook{TimeoutSeconds: timeoutSeconds, CRD: &snapshot.CRD{Group: "example.com"}}
	target := &target{host: "example.com", wait: maxWait, dial: dialDirectly(address)}
	defer target.close()
	handshake, err := target.shake(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	target.reviewAll(t.Context(), nil, []*snapshot.Hook{hook}, &handshake)
	return handshake, hook.Probes.Review
}

func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

func echo(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) == nil {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		_ = json.NewEncoder(w).Encode(review)
	}
}

// forever writes until the client has had enough.
func forever(w io.Writer, chunk string, pause time.Duration) {
	for {
		if _, err := io.WriteString(w, chunk); err != nil {
			return
		}
		if flusher, ok := w.(http.Flusher); ok && pause > 0 {
			flusher.Flush()
			time.Sleep(pause)
		}
	}
}

func TestEveryAnswerEndsInAVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    snapshot.Outcome
	}{
		"answers":  {echo, snapshot.OK},
		"404":      {http.NotFound, snapshot.NoSuchPath},
		"hangs up": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, snapshot.Dropped},
		"closes after each answer": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			echo(w, r)
		}, snapshot.OK},
		"hangs": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, snapshot.Silent},
		"drips":               {func(w http.ResponseWriter, _ *http.Request) { forever(w, " ", 20*time.Millisecond) }, snapshot.Silent},
		"streams without end": {func(w http.ResponseWriter, _ *http.Request) { forever(w, strings.Repeat("x", 1<<16), 0) }, snapshot.Malformed},
		"headers without end": {func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n")
				forever(conn, "X: "+strings.Repeat("x", 1<<14)+"\r\n", 0)
			}
		}, snapshot.Dropped},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := int32(10)
			if c.want == snapshot.Silent {
				timeout = 1
			}
			if _, reply := examine(t, serve(t, nil, c.handler), timeout); reply == nil || reply.Outcome != c.want {
				t.Errorf("got %+v, want %s", reply, c.want)
			}
		})
	}
}

func TestOneStallIsNotTakenForAHungBackend(t *testing.T) {
	var stalled atomic.Bool
	address := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if stalled.CompareAndSwap(false, true) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		echo(w, r)
	})
	if _, reply := examine(t, address, 1); reply == nil || reply.Outcome != snapshot.OK {
		t.Errorf("got %+v", reply)
	}
}

func TestOnlyAValidSampleProvesABadAnswer(t *testing.T) {
	discovery := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"APIResourceList","apiVersion":"v1","resources":[{"name":"widgets","kind":"Widget","verbs":["list"]}]}`)
	}))
	defer discovery.Close()
	cluster, err := api.New(&rest.Config{Host: discovery.URL})
	if err != nil {
		t.Fatal(err)
	}
	panics := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		group, resource string
		handler         http.HandlerFunc
		failed          bool
	}{
		"panics on a valid ConfigMap":     {"", "configmaps", panics, true},
		"panics on a Widget with no spec": {"example.com", "widgets", panics, false},
		"answers 200 with no review":      {"example.com", "widgets", func(http.ResponseWriter, *http.Request) {}, true},
	} {
		hook := &snapshot.Hook{TimeoutSeconds: 10, Admission: &snapshot.Admission{Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{c.group}, APIVersions: []string{"v1"}, Resources: []string{c.resource}},
		}}}}
		target := &target{host: "example.com", wait: maxWait, dial: dialDirectly(serve(t, nil, c.handler))}
		target.reviewAll(t.Context(), cluster, []*snapshot.Hook{hook}, &snapshot.Handshake{Outcome: snapshot.OK})
		target.close()
		if backend.ReplyFailed(hook.Probes.Review) != c.failed {
			t.Errorf("%s: got %+v", name, hook.Probes.Review)
		}
	}
}

func TestHandshakeOutcomes(t *testing.T) {
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	for name, c := range map[string]struct {
		address   string
		want      snapshot.Outcome
		wantsCert bool
	}{
		"plain HTTP":          {plain.Listener.Addr().String(), snapshot.Plaintext, false},
		"old TLS":             {serve(t, &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}, echo), snapshot.Refused, false},
		"optional client":     {serve(t, &tls.Config{ClientAuth: tls.RequestClientCert}, echo), snapshot.OK, false},
		"required in TLS 1.3": {serve(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert}, echo), snapshot.OK, true},
		"required in TLS 1.2": {serve(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}, echo), snapshot.Refused, true},
	} {
		if got, _ := examine(t, c.address, 10); got.Outcome != c.want || got.WantsClientCert != c.wantsCert {
			t.Errorf("%s: got %s (%s), wants a client certificate: %t", name, got.Outcome, got.Error, got.WantsClientCert)
		}
	}
}

// The clock here is synctest's, so the comparison is exact on any machine.
func TestFortyHungBackendsCostAboutAsMuchAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cost := func(backends int) time.Duration {
			start := time.Now()
			var silent sync.WaitGroup
			silent.Add(backends)
			pace.Each(width, make([]int, backends), func(int) {
				client, server := net.Pipe()
				defer server.Close()
				hung := &target{host: "example.com", wait: maxWait, dial: func(context.Context) (io.ReadWriteCloser, error) { return client, nil }}
				if handshake, _ := hung.shake(t.Context()); handshake.Outcome == snapshot.Silent {
					silent.Done()
				}
			})
			silent.Wait()
			return time.Since(start)
		}
		if one, forty := cost(1), cost(40); one != maxWait || forty > one+one/10 {
			t.Errorf("one costs %s and forty cost %s", one, forty)
		}
	})
}

func FuzzJudge(f *testing.F) {
	f.Add(200, []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"x"}}`))
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		// No answer can hold the uid of a review that it has not seen.
		if reply := newReview(&snapshot.Hook{}, foreign).judge(status, body); reply.Outcome == snapshot.OK || reply.Detail == "" {
			t.Errorf("got %+v", reply)
		}
	})
}
