package local

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/tenterhook/tenterhook/fixtures"
	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

func (s *space) install(app fixtures.App, edit func(*fixtures.Install)) *fixtures.Install {
	s.Helper()
	app.Namespace = s.namespace
	install, err := app.Build(shared.Image)
	s.must(err)
	install.Namespace = nil
	if edit != nil {
		edit(install)
	}
	s.must(install.Start(s.ctx, s.kube))
	s.must(install.Register(s.ctx, s.kube))
	return install
}

func (s *space) awaitWorking(install *fixtures.Install) {
	s.Helper()
	s.await(func(ctx context.Context) error { return install.Check(ctx, s.kube) })
}

func (s *space) awaitBroken(install *fixtures.Install, pattern string) {
	s.Helper()
	s.awaitText(pattern, func(ctx context.Context) ([]byte, error) { return nil, install.Check(ctx, s.kube) })
}

func TestHooksAreReached(t *testing.T) {
	for name, hooks := range map[string]fixtures.Hooks{
		"service":    fixtures.Validating | fixtures.Mutating,
		"URL":        fixtures.Validating | fixtures.ByURL,
		"aggregated": fixtures.Aggregated,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			install := s.install(fixtures.App{Hooks: hooks}, nil)
			s.awaitWorking(install)
			if install.APIService != nil {
				s.must(s.kube.Delete(s.ctx, install.APIService))
			}
		})
	}
}

func TestKubeletAnswersOnItsPort(t *testing.T) {
	s := newSpace(t)
	install := s.install(fixtures.App{Layout: fixtures.Layout{Port: 10250, HealthPort: fixtures.NoPort}}, func(i *fixtures.Install) {
		i.Pod().HostNetwork = true
	})
	s.awaitBroken(install, "certificate is valid for "+network.NodeName+", not "+install.App.Host())
	s.awaitText("^Unauthorized", s.api.CoreV1().Services(s.namespace).ProxyGet("https", install.App.Service, "443", "healthz", nil).DoRaw)
	s.must(s.kube.Delete(s.ctx, install.Deployment))
}

func TestCutConnectionsShowsANewFault(t *testing.T) {
	s := newSpace(t)
	install := s.install(fixtures.App{}, nil)
	s.awaitWorking(install)
	s.must(s.kube.Update(s.ctx, install.Service, func() error {
		install.Service.Spec.Ports[0].TargetPort = intstr.FromInt32(1)
		return nil
	}))
	s.awaitText("connection refused", s.api.CoreV1().Services(s.namespace).ProxyGet("https", install.App.Service, "443", "/", nil).DoRaw)
	s.awaitWorking(install)
	s.must(shared.CutConnections(s.ctx, s.namespace))
	s.awaitBroken(install, `dial tcp 10.96.\d+.\d+:443: connect: connection refused`)
}

func TestDropPackets(t *testing.T) {
	s := newSpace(t)
	install := s.install(fixtures.App{}, func(i *fixtures.Install) { i.Validating.Webhooks[0].TimeoutSeconds = new(int32(1)) })
	s.awaitWorking(install)
	restore, err := shared.DropPackets(s.ctx, s.namespace)
	s.must(err)
	s.awaitBroken(install, "context deadline exceeded")
	s.must(restore(s.ctx))
	s.awaitWorking(install)
}

func TestPortForward(t *testing.T) {
	s := newSpace(t)
	s.createPod("p", plain)
	s.awaitLog("p", corev1.PodLogOptions{}, "serving webhooks")
	transport, upgrader, err := spdy.RoundTripperFor(shared.RESTConfig())
	s.must(err)
	url := s.api.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name("p").SubResource("portforward").URL()
	session, _, err := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url).Dial(portforward.PortForwardProtocolV1Name)
	s.must(err)
	defer session.Close()

	exchange := func(port string) func(context.Context) ([]byte, error) {
		open := func(kind string) io.ReadWriter {
			headers := http.Header{}
			headers.Set(corev1.StreamType, kind)
			headers.Set(corev1.PortHeader, port)
			headers.Set(corev1.PortForwardRequestIDHeader, port)
			stream, err := session.CreateStream(headers)
			s.must(err)
			return stream
		}
		return func(context.Context) ([]byte, error) {
			failure, data := open(corev1.StreamTypeError), open(corev1.StreamTypeData)
			fmt.Fprint(data, "GET /nowhere HTTP/1.0\r\n\r\n")
			return io.ReadAll(io.MultiReader(data, failure))
		}
	}
	s.awaitText("^HTTP/1.0 404", exchange("9443"))
	s.awaitText("^error forwarding port 1 to pod .*dial tcp4 127.0.0.1:1: connect: connection refused", exchange("1"))
}
