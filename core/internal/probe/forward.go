package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/tenterhook/tenterhook/core/internal/api"
	"github.com/tenterhook/tenterhook/core/internal/collect"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// tunnelWait is generous, because a busy API server or kubelet is no fault of the hook.
const tunnelWait = 30 * time.Second

// errClosed is the container runtime's word that nothing listens on a port.
var errClosed = errors.New("connection refused")

// tunnelError is a failure of our way to the pod, not of the pod.
type tunnelError struct{ error }

func (e tunnelError) Unwrap() error { return e.error }

func (p *Prober) podTarget(pod *snapshot.Pod, port int32, host string, wait time.Duration) *target {
	return &target{host: host, port: port, wait: wait, dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
		return p.forward(ctx, pod, port)
	}}
}

// shakePod reports false when there is nothing to record.
func (p *Prober) shakePod(ctx context.Context, snap *collect.Builder, pod *snapshot.Pod, t *target) (snapshot.Handshake, bool) {
	handshake, err := t.shake(ctx)
	if err == nil && handshake.Outcome == snapshot.OK {
		return handshake, true
	}
	if apierrors.IsForbidden(err) {
		snap.NoteUnchecked(collect.Failed("certificates that pods serve in "+pod.Namespace, err, "create", "pods/portforward", pod.Namespace))
		return handshake, false
	}
	// A pod that a rollout has just stopped is not a broken one.
	now, getErr := p.api.Get(ctx, api.Core("pods", pod.Namespace), pod.Name)
	if apierrors.IsNotFound(getErr) || getErr == nil && (now.GetDeletionTimestamp() != nil || now.GetUID() != pod.UID) {
		snap.MarkLeaving(pod)
		return handshake, false
	}
	if err != nil && pod.Ready {
		snap.NoteUnchecked(collect.Failed("certificate of pod "+pod.Namespace+"/"+pod.Name, err, "create", "pods/portforward", pod.Namespace))
	}
	return handshake, err == nil
}

// forward opens a port-forward session for one connection. Sessions are not
// shared, because the runtime ends one when any of its ports is closed.
func (p *Prober) forward(ctx context.Context, pod *snapshot.Pod, port int32) (io.ReadWriteCloser, error) {
	type result struct {
		tunnel *tunnel
		err    error
	}
	// client-go's dialers take no context.
	opened := make(chan result)
	ctx, cancel := context.WithTimeout(ctx, tunnelWait)
	defer cancel()
	go func() {
		tunnel, err := p.open(pod, port)
		select {
		case opened <- result{tunnel, err}:
		case <-ctx.Done():
			if err == nil {
				_ = tunnel.Close()
			}
		}
	}()
	select {
	case r := <-opened:
		if r.err != nil {
			return nil, tunnelError{r.err}
		}
		return r.tunnel, nil
	case <-ctx.Done():
		return nil, tunnelError{fmt.Errorf("port-forward: %w", ctx.Err())}
	}
}

func (p *Prober) open(pod *snapshot.Pod, port int32) (*tunnel, error) {
	session, err := p.negotiate(pod)
	if err != nil {
		return nil, err
	}
	t := &tunnel{session: session, verdict: make(chan error, 1)}
	headers := http.Header{}
	headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	headers.Set(corev1.StreamType, corev1.StreamTypeError)
	start := time.Now()
	verdicts, err := session.CreateStream(headers)
	t.lag = time.Since(start)
	if err == nil {
		_ = verdicts.Close() // We only read from it.
		headers.Set(corev1.StreamType, corev1.StreamTypeData)
		t.data, err = session.CreateStream(headers)
	}
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	go func() {
		text, _ := io.ReadAll(io.LimitReader(verdicts, 4096))
		t.verdict <- verdictOf(string(text))
	}()
	return t, nil
}

// negotiate tries plain SPDY, which every supported release speaks, and then the
// WebSocket tunnel that a proxy in front of the API server may insist on.
func (p *Prober) negotiate(pod *snapshot.Pod) (httpstream.Connection, error) {
	address := p.api.Request(http.MethodPost, api.Core("pods", pod.Namespace), pod.Name, "portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(p.api.Config)
	if err != nil {
		return nil, err
	}
	session, _, err := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address).
		Dial(portforward.PortForwardProtocolV1Name)
	if err == nil {
		return session, nil
	}
	// The dialer flattens the API server's status into text.
	if strings.Contains(err.Error(), " is forbidden: ") {
		return nil, apierrors.NewForbidden(corev1.Resource("pods/portforward"), pod.Name, err)
	}
	if websocket, wsErr := portforward.NewSPDYOverWebsocketDialerForStreaming(address, p.api.Config); wsErr == nil {
		if session, _, wsErr = websocket.Dial(portforward.PortForwardProtocolV1Name); wsErr == nil {
			return session, nil
		}
	}
	return nil, err
}

func verdictOf(text string) error {
	switch lower := strings.ToLower(text); {
	case strings.Contains(lower, "connection refused"):
		return errClosed
	case text == "" || strings.Contains(lower, "connection reset") || strings.Contains(lower, "broken pipe"):
		return io.EOF
	default:
		return tunnelError{errors.New(text)}
	}
}

// tunnel is one forwarded connection.
type tunnel struct {
	session httpstream.Connection
	data    httpstream.Stream
	verdict chan error
	// lag is how long the kubelet took to accept a stream: one round trip.
	lag time.Duration

	once  sync.Once
	ended error
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.data.Read(p)
	return n, t.explain(err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.data.Write(p)
	return n, t.explain(err)
}

// explain replaces the end of the data stream with the runtime's reason for it,
// which comes on a stream of its own.
func (t *tunnel) explain(err error) error {
	if err == nil {
		return nil
	}
	t.once.Do(func() {
		select {
		case t.ended = <-t.verdict:
		case <-time.After(maxWait / 2):
			t.ended = io.EOF
		}
	})
	return t.ended
}

func (t *tunnel) Close() error {
	_ = t.data.Reset() // Unblocks a reader, which closing the session may not.
	return t.session.Close()
}
