// Package network is the local cluster's network. Its addresses exist in this
// process only: a connection is one end of a Unix socket, handed to whoever
// listens at the address that was asked for.
package network

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
)

// The addresses are kind's.
const (
	NodeName    = "tenterhook-control-plane"
	NodeIP      = "172.18.0.2"
	PodCIDR     = "10.244.0.0/16"
	ServiceCIDR = "10.96.0.0/16"
	APIServerIP = "10.96.0.1"
	resolver    = "172.18.0.1:53"
)

var (
	nodeIP      = netip.MustParseAddr(NodeIP)
	podCIDR     = netip.MustParsePrefix(PodCIDR)
	serviceCIDR = netip.MustParsePrefix(ServiceCIDR)
	// gateway is the node's address as its pods see it.
	gateway = podCIDR.Addr().Next()
)

// Network holds the pods' addresses, their open ports and the connections to
// them.
type Network struct {
	mu        sync.Mutex
	pods      map[netip.Addr]string // to the pod's namespace
	lastPod   netip.Addr
	listeners map[netip.AddrPort]*Listener
	conns     map[*conn]struct{}
	lastPort  uint16
	drops     map[*drop]struct{}
	services  *services
}

// New returns a network with a node and no pods.
func New() *Network {
	return &Network{
		pods:      map[netip.Addr]string{},
		lastPod:   gateway,
		listeners: map[netip.AddrPort]*Listener{},
		conns:     map[*conn]struct{}{},
		drops:     map[*drop]struct{}{},
		services:  newServices(),
	}
}

// AddPod gives a pod an address. Addresses are reused as late as possible, so
// that a stale endpoint does not lead to another pod.
func (n *Network) AddPod(namespace string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for range 1 << (32 - podCIDR.Bits()) {
		if n.lastPod = n.lastPod.Next(); !podCIDR.Contains(n.lastPod) {
			n.lastPod = gateway.Next()
		}
		if _, taken := n.pods[n.lastPod]; !taken {
			n.pods[n.lastPod] = namespace
			return n.lastPod, nil
		}
	}
	return netip.Addr{}, errors.New("no IP addresses available in range set: " + PodCIDR)
}

// RemovePod frees a pod's address.
func (n *Network) RemovePod(ip netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.pods, ip)
}

// Dial connects from the node, as the kubelet does, which no fault affects.
func (n *Network) Dial(address netip.AddrPort) (net.Conn, error) {
	listener, err := n.listenerAt(address)
	if err != nil {
		return nil, dialError(address, err)
	}
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	if err := listener.deliver(&conn{Conn: far}); err != nil {
		near.Close()
		return nil, dialError(address, err)
	}
	return near, nil
}

func (n *Network) listenerAt(address netip.AddrPort) (*Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ip := address.Addr()
	if ip.IsLoopback() {
		ip = nodeIP
	}
	if listener := n.listeners[netip.AddrPortFrom(ip, address.Port())]; listener != nil {
		return listener, nil
	}
	switch _, isPod := n.pods[ip]; {
	case isPod || ip == nodeIP:
		return nil, syscall.ECONNREFUSED
	case podCIDR.Contains(ip):
		return nil, syscall.EHOSTUNREACH
	}
	return nil, syscall.ENETUNREACH
}

// dialError words a failure as net.Dial does.
func dialError(address netip.AddrPort, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = os.NewSyscallError("connect", errno)
	}
	return &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(address), Err: err}
}

// socketPair is like net.Pipe, but buffers and can be half closed, as TLS and
// port-forwarding expect of TCP.
func socketPair() (near, far net.Conn, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	nearFile, farFile := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	defer nearFile.Close()
	defer farFile.Close()
	if near, err = net.FileConn(nearFile); err != nil {
		return nil, nil, err
	}
	if far, err = net.FileConn(farFile); err != nil {
		near.Close()
		return nil, nil, err
	}
	return near, far, nil
}
