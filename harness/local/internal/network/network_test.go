package network

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve adds a Service in namespace "a" whose port 443 leads to port 8443.
func serve(t *testing.T, n *Network, clusterIP string, endpoints ...discoveryv1.Endpoint) {
	meta := metav1.ObjectMeta{Namespace: "a", Name: clusterIP, Labels: map[string]string{discoveryv1.LabelServiceName: clusterIP}}
	if err := errors.Join(
		n.services.services.Add(&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			ClusterIP: clusterIP, ClusterIPs: []string{clusterIP},
			Ports: []corev1.ServicePort{{Name: "https", Port: 443, Protocol: corev1.ProtocolTCP}},
		}}),
		n.services.slices.Add(&discoveryv1.EndpointSlice{
			ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints,
			Ports: []discoveryv1.EndpointPort{{Name: new("metrics"), Port: new(int32(80))}, {Name: new("https"), Port: new(int32(8443))}},
		}),
	); err != nil {
		t.Fatal(err)
	}
}

func endpoint(ip string, ready, draining bool) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{
		Ready: &ready, Serving: new(ready || draining), Terminating: &draining,
	}}
}

func reach(n *Network, target string) string {
	_, listener, err := n.connect(&url.URL{Host: target})
	if err != nil {
		return err.Error()
	}
	return listener.Addr().String()
}

func TestRoutes(t *testing.T) {
	n := New()
	must(n.Listen("a", must(n.AddPod("a")), 8443))
	must(n.AddPod("a"))
	must(n.Listen("", nodeIP, 10250))
	serve(t, n, "10.96.0.10", endpoint("10.244.0.2", true, false), endpoint("10.244.0.3", false, true))
	serve(t, n, "10.96.0.11", endpoint("10.244.0.2", false, false))
	serve(t, n, "10.96.0.12", endpoint("10.244.0.2", false, true))
	serve(t, n, "10.96.0.13", endpoint("10.244.0.3", true, false))

	for target, want := range map[string]string{
		"10.96.0.10:443":    "10.244.0.2:8443",
		"10.96.0.10:444":    "dial tcp 10.96.0.10:444: i/o timeout",
		"10.96.0.11:443":    "dial tcp 10.96.0.11:443: connect: connection refused",
		"10.96.0.12:443":    "10.244.0.2:8443",
		"10.96.0.13:443":    "dial tcp 10.96.0.13:443: connect: connection refused",
		"10.244.0.2:8443":   "10.244.0.2:8443",
		"10.244.0.9:8443":   "dial tcp 10.244.0.9:8443: connect: no route to host",
		NodeName + ":10250": NodeIP + ":10250",
		"localhost:10251":   "dial tcp 127.0.0.1:10251: connect: connection refused",
		"192.0.2.1:443":     "dial tcp 192.0.2.1:443: connect: network is unreachable",
		"hook.invalid:443":  "dial tcp: lookup hook.invalid on 172.18.0.1:53: no such host",
	} {
		if got := reach(n, target); got != want {
			t.Errorf("%s gave %q, want %q", target, got, want)
		}
	}
}

func TestDropSparesOthers(t *testing.T) {
	n := New()
	pod := must(n.Listen("a", must(n.AddPod("a")), 8443))
	must(n.Listen("b", must(n.AddPod("b")), 8443))
	must(n.Listen("a", nodeIP, 9443))
	must(n.Listen("", nodeIP, 10250))
	serve(t, n, "10.96.0.10")
	dropped := map[string]bool{
		"10.244.0.2:8443": true, "10.96.0.10:443": true, NodeIP + ":9443": true,
		"10.244.0.3:8443": false, NodeIP + ":10250": false,
	}

	restore := n.DropPackets("a")
	for target, want := range dropped {
		if got := reach(n, target); strings.Contains(got, "i/o timeout") != want {
			t.Errorf("%s gave %q", target, got)
		}
	}
	must(n.Dial(pod.address)).Close()
	restore()
	for target := range dropped {
		if got := reach(n, target); strings.Contains(got, "i/o timeout") {
			t.Errorf("after restoring, %s gave %q", target, got)
		}
	}
}

// open connects to a port as the API server does, and returns both ends.
func open(t *testing.T, n *Network, listener *Listener) (client, server net.Conn) {
	client, proxy, err := socketPair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	fmt.Fprintf(client, "CONNECT %s HTTP/1.1\r\n\r\n", listener.Addr())
	n.tunnel(t.Context(), proxy)
	if reply := must(bufio.NewReader(client).ReadString('\n')); !strings.Contains(reply, http.StatusText(http.StatusOK)) {
		t.Fatal(reply)
	}
	return client, must(listener.Accept())
}

func TestCutSparesOthers(t *testing.T) {
	n := New()
	a := must(n.Listen("a", must(n.AddPod("a")), 1))
	cut, _ := open(t, n, a)
	other, _ := open(t, n, must(n.Listen("b", must(n.AddPod("b")), 1)))
	forwarded := must(n.Dial(a.address))
	defer forwarded.Close()

	n.CutConnections("a")
	if _, err := cut.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the cut connection gave %v", err)
	}
	must(other.Write([]byte("x")))
	must(forwarded.Write([]byte("x")))
}

func TestPartingWordsAreRead(t *testing.T) {
	n := New()
	client, server := open(t, n, must(n.Listen("a", must(n.AddPod("a")), 1)))
	fmt.Fprint(server, "alert")
	server.Close()
	if _, err := fmt.Fprint(client, "request"); err != nil {
		t.Errorf("a write that TCP would take failed: %v", err)
	}
	if got := must(io.ReadAll(client)); string(got) != "alert" {
		t.Errorf("read %q", got)
	}
}

func TestPortIsHeldUntilClosed(t *testing.T) {
	n := New()
	first := must(n.Listen("a", nodeIP, 9443))
	if _, err := n.Listen("b", nodeIP, 9443); fmt.Sprint(err) != "listen tcp :9443: bind: address already in use" {
		t.Errorf("got %v", err)
	}
	first.Close()
	second := must(n.Listen("b", nodeIP, 9443))
	first.Kill()
	if got := must(n.listenerAt(netip.AddrPortFrom(nodeIP, 9443))); got != second {
		t.Error("the port's earlier holder took it from the later")
	}
}
