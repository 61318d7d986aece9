package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

const (
	portForwardProtocol = "portforward.k8s.io"
	// drainTimeout is how long containerd lets a pod answer a client that has
	// stopped sending.
	drainTimeout = time.Second
)

// stream may be written to once the client has been told that it is accepted.
type stream struct {
	httpstream.Stream
	accepted <-chan struct{}
}

// servePortForward speaks SPDY; the API server translates for WebSocket clients.
// The ready-made servers are not used because they print every closed port
// through the global logger.
func (n *Node) servePortForward(w http.ResponseWriter, r *http.Request, pod *sandbox) {
	if !pod.ip.IsValid() {
		http.Error(w, "pod does not have a running sandbox", http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portForwardProtocol}); err != nil {
		return // Handshake has answered.
	}
	// Each forwarded connection is a pair of streams with one request ID.
	var unpaired sync.Map
	upgraded := make(chan struct{})
	var session httpstream.Connection
	session = spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, accepted <-chan struct{}) error {
		id := s.Headers().Get(corev1.PortForwardRequestIDHeader)
		first, paired := unpaired.LoadOrStore(id, stream{s, accepted})
		if !paired {
			return nil
		}
		unpaired.Delete(id)
		data, failure := stream{s, accepted}, first.(stream)
		if data.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			data, failure = failure, data
		}
		go func() {
			<-upgraded
			<-data.accepted
			<-failure.accepted
			n.forward(r.PathValue("pod"), pod.ip, data, failure)
			session.RemoveStreams(data.Stream, failure.Stream)
		}()
		return nil
	})
	if session == nil {
		return // So has UpgradeResponse.
	}
	close(upgraded)
	defer session.Close()
	select {
	case <-session.CloseChan():
	case <-r.Context().Done():
	}
}

func (n *Node) forward(pod string, ip netip.Addr, data, failure stream) {
	hangUp := func() {
		failure.Close()
		data.Close()
	}
	if conn, err := n.dialForwarded(pod, ip, data.Headers().Get(corev1.PortHeader)); err != nil {
		fmt.Fprint(failure, err)
		hangUp()
	} else {
		// Either side may hang up at any time, so neither copy can be said to fail.
		go func() {
			_, _ = io.Copy(data, conn)
			conn.Close()
			hangUp()
		}()
		_, _ = io.Copy(conn, data)
		_ = conn.CloseWrite()
		_ = conn.SetReadDeadline(time.Now().Add(drainTimeout))
	}
	// Unread data would stall the session's other streams.
	_, _ = io.Copy(io.Discard, data)
}

// dialForwarded fails in containerd's words.
func (n *Node) dialForwarded(pod string, ip netip.Addr, port string) (*net.UnixConn, error) {
	address, err := network.Resolve(ip.String(), port)
	if err != nil {
		return nil, err
	}
	conn, err := n.Network.Dial(address)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("error forwarding port %[1]s to pod %[2]s, uid : failed to execute portforward in network namespace %[2]q: "+
			"failed to connect to localhost:%[1]s inside namespace %[2]q, IPv4: dial tcp4 127.0.0.1:%[1]s: %[3]w IPv6 dial tcp6 [::1]:%[1]s: %[3]w", port, pod, failed.Err)
	} else if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
