package snapshot

import (
	"time"

	"github.com/tenterhook/tenterhook/core/symptom"
)

// Outcome is how a probe ended. A probe that we failed to make has no outcome:
// it is recorded as [Unchecked].
type Outcome string

// The outcomes.
const (
	// OK means that the backend answered as it should.
	OK Outcome = "ok"
	// Closed means that nothing listens on the port.
	Closed Outcome = "closed"
	// Plaintext means that the port answers, but not in TLS.
	Plaintext Outcome = "plaintext"
	// Refused means that the backend sent a TLS alert.
	Refused Outcome = "refused"
	// Dropped means that the connection ended without an answer.
	Dropped Outcome = "dropped"
	// Silent means that no answer came in time.
	Silent Outcome = "silent"
	// Unrouted means that the network itself turned the connection away.
	Unrouted Outcome = "unrouted"
	// NoSuchPath means that the backend does not serve the hook's path.
	NoSuchPath Outcome = "no-such-path"
	// Malformed means that the answer is not one that the API server accepts.
	Malformed Outcome = "malformed"
)

// Handshake is a fresh TLS handshake with one port.
type Handshake struct {
	Port int32 `json:"port"`
	// ServerName is the name that was asked for.
	ServerName string       `json:"serverName"`
	Outcome    Outcome      `json:"outcome"`
	Error      string       `json:"error,omitempty"`
	Chain      Certificates `json:"chain,omitempty"`
	// Public says that the system's roots trust the chain.
	Public bool `json:"public,omitempty"`
	// WantsClientCert says that the backend refuses clients without one.
	WantsClientCert bool `json:"wantsClientCert,omitempty"`
}

// HookProbes is what was seen of one hook. A probe that was not made is nil.
type HookProbes struct {
	// Direct is a handshake with a URL, made from this machine.
	Direct *Handshake `json:"direct,omitempty"`
	// Review is a synthetic review, sent straight to a pod.
	Review *Reply `json:"review,omitempty"`
	// Route is a request along the API server's own route, which verifies nothing.
	Route *Reply `json:"route,omitempty"`
	// Call is a request that makes the API server call the hook.
	Call *Call `json:"call,omitempty"`
}

// Reply is the answer to one request.
type Reply struct {
	Outcome Outcome `json:"outcome"`
	// Detail says what was wrong in our words or Go's, never in the backend's.
	Detail string        `json:"detail,omitempty"`
	Status int           `json:"status,omitempty"`
	Took   time.Duration `json:"took,omitempty"`
}

// Call is a read or a dry run that the hook should have been asked about. One
// that passed proves little: connections are kept alive, and lists are cached.
type Call struct {
	Request Request `json:"request"`
	// Symptom and Error are empty when the hook did not fail.
	Symptom symptom.ID `json:"symptom,omitempty"`
	Error   string     `json:"error,omitempty"`
}

// Request describes what was asked of the API server.
type Request struct {
	// Verb is "create", "patch", "list" or "get".
	Verb      string            `json:"verb"`
	Group     string            `json:"group,omitempty"`
	Version   string            `json:"version"`
	Resource  string            `json:"resource,omitempty"`
	Kind      string            `json:"kind,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}
