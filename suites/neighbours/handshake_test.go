package neighbours

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/tenterhook/tenterhook/fixtures/kube"
)

// trustsBackend does what a client does that mounts the CA: it verifies the
// backend's pods against the CA in the Secret.
func (s *site) trustsBackend(ctx context.Context, host string) error {
	secret := s.secret()
	if err := s.others.Get(ctx, secret); err != nil {
		return err
	}
	config := &tls.Config{ServerName: host, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(secret.Data[s.app.CAKey])
	pods, err := s.others.Pods(ctx, s.app.Namespace, labels.SelectorFromSet(s.app.Labels()))
	if err != nil {
		return err
	}
	err = errors.New("the backend has no ready pod")
	for _, pod := range pods {
		if !kube.Ready(&pod) || pod.Labels[neighbourLabel] != "" {
			continue
		}
		if err = s.shakeHands(ctx, &pod, config); err != nil {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
	}
	return err
}

// shakeHands connects to a pod's first port through the API server.
func (s *site) shakeHands(ctx context.Context, pod *corev1.Pod, config *tls.Config) error {
	transport, upgrader, err := spdy.RoundTripperFor(s.Cluster.RESTConfig())
	if err != nil {
		return err
	}
	url := s.others.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	tunnel, _, err := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return err
	}
	defer tunnel.Close()

	// The node connects once it has both streams, and the data goes on the last.
	var stream io.ReadWriter
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(pod.Spec.Containers[0].Ports[0].ContainerPort)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if stream, err = tunnel.CreateStream(headers); err != nil {
			return err
		}
	}
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = io.Copy(stream, far) }()
	go func() {
		_, _ = io.Copy(far, stream)
		far.Close()
	}()
	return tls.Client(near, config).HandshakeContext(ctx)
}
