package network

import (
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

const (
	firstEphemeralPort = 32768
	ephemeralPorts     = 28232
)

// Listener is an open port.
type Listener struct {
	network   *Network
	address   netip.AddrPort
	namespace string
	incoming  chan net.Conn
	closed    chan struct{}
}

// Listen opens a port for a pod of a namespace, or for the kubelet, which has
// none. Port 0 picks a free one.
func (n *Network) Listen(namespace string, ip netip.Addr, port int) (*Listener, error) {
	if port < 0 || port > math.MaxUint16 {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: &net.AddrError{Err: "invalid port", Addr: (&net.TCPAddr{Port: port}).String()}}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	address := netip.AddrPortFrom(ip, uint16(port))
	if port == 0 {
		address = n.ephemeral(ip)
	}
	if n.listeners[address] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: &net.TCPAddr{Port: port}, Err: os.NewSyscallError("bind", syscall.EADDRINUSE)}
	}
	l := &Listener{network: n, address: address, namespace: namespace, incoming: make(chan net.Conn, syscall.SOMAXCONN), closed: make(chan struct{})}
	n.listeners[address] = l
	return l, nil
}

func (n *Network) ephemeral(ip netip.Addr) netip.AddrPort {
	n.lastPort = (n.lastPort + 1) % ephemeralPorts
	return netip.AddrPortFrom(ip, firstEphemeralPort+n.lastPort)
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.incoming:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

// Close frees the port. Connections that were accepted stay open.
func (l *Listener) Close() error {
	l.network.mu.Lock()
	if l.network.listeners[l.address] == l {
		delete(l.network.listeners, l.address)
		close(l.closed)
	}
	l.network.mu.Unlock()
	for {
		select {
		case c := <-l.incoming:
			c.Close()
		default:
			return nil
		}
	}
}

// Kill frees the port and closes its connections, as the end of a process does.
func (l *Listener) Kill() {
	l.Close()
	l.network.closeConns(func(c *conn) bool { return c.listener == l })
}

// deliver queues a connection to be accepted, or closes it.
func (l *Listener) deliver(c *conn) error {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	source := gateway
	if l.address.Addr() == nodeIP {
		source = nodeIP
	}
	c.listener, c.source = l, n.ephemeral(source)
	if n.listeners[l.address] == l {
		select {
		case l.incoming <- c:
			n.conns[c] = struct{}{}
			return nil
		default:
		}
	}
	c.Conn.Close()
	return syscall.ECONNREFUSED
}

// conn is the server's end of a connection.
type conn struct {
	net.Conn
	listener *Listener
	source   netip.AddrPort
	// route is how the API server got here; nil for the kubelet's connections.
	route *route
}

func (c *conn) LocalAddr() net.Addr  { return c.listener.Addr() }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.source) }

// Close lingers. A write to a closed Unix socket fails at once, where TCP would
// take it, and "broken pipe" would then hide the server's parting TLS alert.
func (c *conn) Close() error {
	n := c.listener.network
	n.mu.Lock()
	delete(n.conns, c)
	n.mu.Unlock()
	if unix, ok := c.Conn.(*net.UnixConn); ok {
		if duplicate, err := unix.File(); err == nil {
			defer func() { go linger(duplicate) }()
		}
		_ = unix.CloseWrite()
	}
	return c.Conn.Close()
}

func linger(socket *os.File) {
	defer socket.Close()
	if socket.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.Copy(io.Discard, socket)
	}
}

func (n *Network) closeConns(match func(*conn) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if match(c) {
			delete(n.conns, c)
			c.Conn.Close()
		}
	}
}
