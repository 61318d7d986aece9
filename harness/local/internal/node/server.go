package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

const kubeletPort = 10250

// serve answers on the kubelet's port until the context ends.
func (n *Node) serve(ctx context.Context) error {
	certificate, err := selfSigned()
	if err != nil {
		return err
	}
	listener, err := n.Network.Listen("", nodeIP, kubeletPort)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	handle := func(pattern string, handler http.HandlerFunc) { mux.Handle(pattern, n.authenticated(handler)) }
	handle("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	handle("/containerLogs/{namespace}/{pod}/{container}", n.withPod(serveLogs))
	handle("/portForward/{namespace}/{pod}", n.withPod(n.servePortForward))
	for _, verb := range []string{"/exec/", "/attach/"} {
		handle(verb, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "the local back end's containers are not processes; use --backend kind", http.StatusBadRequest)
		})
	}
	server := &http.Server{
		Handler:     mux,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(n.Log, "", log.LstdFlags),
		TLSConfig:   &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert},
	}
	n.running.Go(func() { _ = server.ServeTLS(listener, "", "") }) // It ends when the listener does.
	n.running.Go(func() {
		<-ctx.Done()
		listener.Kill()
	})
	return nil
}

// selfSigned makes the certificate that a kubelet makes for itself.
func selfSigned() (tls.Certificate, error) {
	now := time.Now().Unix()
	ca, err := pki.Issue(pki.Authority(fmt.Sprintf("%s-ca@%d", network.NodeName, now)), nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := pki.Server(network.NodeName)
	template.Subject.CommonName = fmt.Sprintf("%s@%d", network.NodeName, now)
	leaf, err := pki.Issue(template, ca)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Cert.Raw, ca.Cert.Raw}, PrivateKey: leaf.Key}, nil
}

// authenticated refuses unknown clients after the handshake, as the kubelet does, so a
// hook that is misrouted here gets to see the certificate.
func (n *Node) authenticated(next http.HandlerFunc) http.HandlerFunc {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	options.Roots.AddCert(n.ClientCA)
	return func(w http.ResponseWriter, r *http.Request) {
		if certs := r.TLS.PeerCertificates; len(certs) > 0 {
			if _, err := certs[0].Verify(options); err == nil {
				next(w, r)
				return
			}
		}
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
	}
}

func (n *Node) withPod(next func(http.ResponseWriter, *http.Request, *sandbox)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if pod, err := n.pods.Pods(r.PathValue("namespace")).Get(r.PathValue("pod")); err == nil {
			if worker := n.worker(pod.UID); worker != nil && worker.sandbox.Load() != nil {
				next(w, r, worker.sandbox.Load())
				return
			}
		}
		http.Error(w, fmt.Sprintf("pod %q does not exist", r.PathValue("pod")), http.StatusNotFound)
	}
}
