package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

// prober runs the probes of one instance.
type prober struct {
	node     *Node
	instance *instance
	spec     *corev1.Container
	subject  *corev1.ObjectReference
	ip       netip.Addr
}

func (p *prober) run(ctx context.Context) {
	if probe := p.spec.StartupProbe; probe != nil {
		passed := false
		p.watch(ctx, "Startup", probe, func(ok bool) bool { passed = ok; return false })
		if !passed {
			p.kill(ctx, "startup")
			return
		}
	}
	p.instance.update(func(s *instanceState) { s.started, s.ready = true, p.spec.ReadinessProbe == nil })
	if probe := p.spec.LivenessProbe; probe != nil {
		p.node.running.Go(func() {
			p.watch(ctx, "Liveness", probe, func(ok bool) bool { return ok })
			p.kill(ctx, "liveness")
		})
	}
	if probe := p.spec.ReadinessProbe; probe != nil {
		p.watch(ctx, "Readiness", probe, func(ok bool) bool {
			p.instance.update(func(s *instanceState) { s.ready = ok })
			return true
		})
	}
}

func (p *prober) kill(ctx context.Context, probe string) {
	if ctx.Err() == nil {
		p.node.kubelet.note(p.subject, "Killing", fmt.Sprintf("Container %s failed %s probe, will be restarted", p.spec.Name, probe))
		p.instance.cancel()
	}
}

// watch passes on each result that has met its threshold, until verdict returns
// false. So that a pod is ready as soon as it serves, it also looks ahead of the
// period whenever the server opens a port; such a look cannot count as a failure.
func (p *prober) watch(ctx context.Context, kind string, probe *corev1.Probe, verdict func(ok bool) (more bool)) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(time.Until(p.instance.startedAt.Add(seconds(probe.InitialDelaySeconds)))):
	}
	period := time.NewTicker(seconds(probe.PeriodSeconds))
	defer period.Stop()
	var successes, failures int32
	for due := false; ; {
		opened := p.instance.nextPort()
		err := p.check(ctx, probe)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			successes, failures = successes+1, 0
			if successes >= probe.SuccessThreshold && !verdict(true) {
				return
			}
			opened = nil
		case due:
			successes, failures = 0, failures+1
			p.node.kubelet.warn(p.subject, "Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
			if failures >= probe.FailureThreshold && !verdict(false) {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-opened:
			due = false
		case <-period.C:
			due = true
		}
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func (p *prober) check(ctx context.Context, probe *corev1.Probe) error {
	switch {
	case probe.HTTPGet != nil:
		return p.get(ctx, probe.HTTPGet, seconds(probe.TimeoutSeconds))
	case probe.TCPSocket != nil:
		address, err := p.address(probe.TCPSocket.Host, probe.TCPSocket.Port)
		if err != nil {
			return err
		}
		conn, err := p.node.Network.Dial(address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return errors.New("the fixture images have no program to execute and no gRPC health service")
}

func (p *prober) get(ctx context.Context, action *corev1.HTTPGetAction, timeout time.Duration) error {
	address, err := p.address(action.Host, action.Port)
	if err != nil {
		return err
	}
	url := strings.ToLower(string(action.Scheme)) + "://" + address.String() + "/" + strings.TrimPrefix(action.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	client := http.Client{Timeout: timeout, Transport: &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return p.node.Network.Dial(address) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // As the kubelet does.
		DisableKeepAlives: true,
	}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}

func (p *prober) address(host string, port intstr.IntOrString) (netip.AddrPort, error) {
	number := port.IntValue()
	for _, declared := range p.spec.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = int(declared.ContainerPort)
		}
	}
	if number == 0 {
		return netip.AddrPort{}, fmt.Errorf("port %s not found", port.StrVal)
	}
	return network.Resolve(cmp.Or(host, p.ip.String()), strconv.Itoa(number))
}
