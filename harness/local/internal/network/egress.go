package network

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// silence outlasts the longest timeout that a hook can have. It has to end,
// because the API server never gives up on a proxy that does not answer.
const silence = 31 * time.Second

// route is the way from the API server to a port.
type route struct {
	// asked differs from endpoint when it is a ClusterIP.
	asked, endpoint netip.AddrPort
	// serviceNamespace is empty unless a Service was asked for.
	serviceNamespace string
}

// ServeEgress answers the API server's CONNECT requests until the context ends,
// and closes the listener.
func (n *Network) ServeEgress(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for {
		client, err := listener.Accept()
		if err == nil {
			handlers.Go(func() { n.tunnel(ctx, client) })
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond): // Out of file descriptors, for now.
		}
	}
}

func (n *Network) tunnel(ctx context.Context, client net.Conn) {
	defer context.AfterFunc(ctx, func() { client.Close() })()
	// The client sends nothing more until it has the reply, so the reader is left empty.
	request, err := http.ReadRequest(bufio.NewReader(client))
	if err != nil {
		client.Close()
		return
	}
	way, listener, err := n.connect(request.URL)
	if err == nil {
		// If the port closes just now, the client finds its connection closed.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		_ = listener.deliver(&conn{Conn: client, route: way})
		return
	}
	defer client.Close()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = client.SetReadDeadline(time.Now().Add(silence))
		_, _ = io.Copy(io.Discard, client)
	}
	// The API server quotes the status line, and nothing else, in its error.
	fmt.Fprintf(client, "HTTP/1.1 503 %v\r\n\r\n", err)
}

func (n *Network) connect(target *url.URL) (*route, *Listener, error) {
	asked, err := Resolve(target.Hostname(), target.Port())
	if err != nil {
		return nil, nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	way := &route{asked: asked, endpoint: asked}
	if serviceCIDR.Contains(asked.Addr()) {
		way.endpoint, way.serviceNamespace, err = n.kubeProxy().pick(asked)
	}
	if n.dropped(way) {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		return nil, nil, dialError(asked, err)
	}
	listener, err := n.listenerAt(way.endpoint)
	if err != nil {
		return nil, nil, dialError(asked, err)
	}
	return way, listener, nil
}

// Resolve knows the node's names only. A node does not use the cluster's
// DNS, and this one has no other.
func Resolve(host, port string) (netip.AddrPort, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return netip.AddrPort{}, &net.AddrError{Err: "invalid port", Addr: port}
	}
	switch strings.ToLower(host) {
	case NodeName:
		host = NodeIP
	case "localhost":
		host = "127.0.0.1"
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return netip.AddrPort{}, &net.DNSError{Err: "no such host", Name: host, Server: resolver, IsNotFound: true}
	}
	return netip.AddrPortFrom(ip, uint16(number)), nil
}
