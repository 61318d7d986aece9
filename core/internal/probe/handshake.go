package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// maxRead bounds what a backend can make us read on one connection.
const maxRead = 4 << 20

// maxChain is more certificates than any honest server presents.
const maxChain = 10

// target is one port of one server.
type target struct {
	host string
	port int32
	wait time.Duration
	dial func(context.Context) (io.ReadWriteCloser, error)
	// direct marks a server outside the cluster, which a public CA may vouch for.
	direct bool

	mu   sync.Mutex
	idle []*connection
}

// connection is a TLS connection that has not been verified.
type connection struct {
	*tls.Conn
	raw io.Closer
	// lag is the time of a round trip over our own link, which is not the server's.
	lag time.Duration
	// askedForCert says that the server asked for a client certificate.
	askedForCert bool
}

func dialDirectly(address string) func(context.Context) (io.ReadWriteCloser, error) {
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := (&net.Dialer{Timeout: maxWait}).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, tunnelError{err}
		}
		return conn, nil
	}
}

// shake makes a handshake, and keeps the connection for a review. An error is
// our failure, not the server's.
func (t *target) shake(ctx context.Context) (snapshot.Handshake, error) {
	handshake := snapshot.Handshake{Port: t.port, ServerName: t.host, Outcome: snapshot.OK}
	conn, err := t.connect(ctx, &handshake.Chain)
	if err == nil {
		t.release(conn)
		handshake.Public = t.direct && publiclyTrusted(handshake.Chain)
		return handshake, nil
	}
	if ours(ctx, err) {
		return handshake, err
	}
	handshake.Outcome, handshake.Error = classify(err), prose.Clip(err.Error())
	// Before TLS 1.3, the lack of a client certificate ends the handshake itself.
	handshake.WantsClientCert = handshake.Outcome == snapshot.Refused && conn.askedForCert
	return handshake, nil
}

// ours reports whether an error says nothing about the server.
func ours(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.As(err, &tunnelError{})
}

func (t *target) connect(ctx context.Context, chain *snapshot.Certificates) (*connection, error) {
	conn := &connection{}
	raw, err := t.dial(ctx)
	if err != nil {
		return conn, err
	}
	conn.raw = raw
	if forwarded, ok := raw.(*tunnel); ok {
		conn.lag = forwarded.lag
	}
	conn.Conn = tls.Client(stream{Reader: io.LimitReader(raw, maxRead), WriteCloser: raw}, &tls.Config{
		ServerName: t.host,
		NextProtos: []string{"http/1.1"},
		MinVersion: tls.VersionTLS12,
		// The chain is judged later, as the API server would. Nothing sent here
		// is secret.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			*chain = state.PeerCertificates[:min(len(state.PeerCertificates), maxChain)]
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			conn.askedForCert = true
			return &tls.Certificate{}, nil
		},
	})
	if err = conn.within(ctx, t.wait+3*conn.lag, conn.Handshake); err != nil {
		_ = raw.Close()
	}
	return conn, err
}

// within runs f, and closes the connection under it if it takes too long.
func (c *connection) within(ctx context.Context, wait time.Duration, f func() error) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = c.raw.Close() })
	err := f()
	if !stop() {
		return ctx.Err()
	}
	return err
}

// take returns an idle connection, or else a new one.
func (t *target) take(ctx context.Context) (conn *connection, reused bool, err error) {
	t.mu.Lock()
	if last := len(t.idle) - 1; last >= 0 {
		conn, t.idle = t.idle[last], t.idle[:last]
	}
	t.mu.Unlock()
	if conn != nil {
		return conn, true, nil
	}
	conn, err = t.connect(ctx, new(snapshot.Certificates))
	return conn, false, err
}

func (t *target) release(conn *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = append(t.idle, conn)
}

func (t *target) close() {
	for _, conn := range t.idle {
		_ = conn.raw.Close()
	}
}

func classify(err error) snapshot.Outcome {
	var alert *net.OpError
	switch {
	case errors.Is(err, errClosed):
		return snapshot.Closed
	case errors.Is(err, context.DeadlineExceeded):
		return snapshot.Silent
	case errors.As(err, &tls.RecordHeaderError{}):
		return snapshot.Plaintext
	case errors.As(err, &alert) && alert.Op == "remote error":
		return snapshot.Refused
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), alert != nil && alert.Op != "local error":
		return snapshot.Dropped
	default:
		// Our side gave up on what the server offered, as the API server would.
		return snapshot.Refused
	}
}

func publiclyTrusted(chain snapshot.Certificates) bool {
	// Validity is judged apart from trust.
	_, err := chain[0].Verify(x509.VerifyOptions{Intermediates: backend.Pool(chain[1:]), CurrentTime: chain[0].NotBefore.Add(time.Hour)})
	return err == nil
}

// stream is the net.Conn that crypto/tls asks for, over a tunnel that has no
// addresses and no deadlines.
type stream struct {
	io.Reader
	io.WriteCloser
}

func (stream) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (stream) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (stream) SetDeadline(time.Time) error      { return nil }
func (stream) SetReadDeadline(time.Time) error  { return nil }
func (stream) SetWriteDeadline(time.Time) error { return nil }
