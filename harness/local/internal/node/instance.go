package node

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenterhook/tenterhook/fixtures/server"
	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

const (
	runtimeScheme = "tenterhook://"
	// settle is how long a server that opens no port has to fail in, before it
	// counts as started.
	settle = 200 * time.Millisecond
)

// instance is one run of a container.
type instance struct {
	id, image string
	startedAt metav1.Time
	log       *logBuffer
	cancel    context.CancelFunc
	exited    chan struct{}
	// changed wakes the pod's worker.
	changed func()

	mu        sync.Mutex
	current   instanceState
	listeners []*network.Listener
	// opened is closed, and replaced, whenever the server asks for a port.
	opened chan struct{}
}

type instanceState struct {
	started, ready bool
	exit           *corev1.ContainerStateTerminated
}

func (i *instance) state() instanceState {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.current
}

func (i *instance) update(change func(*instanceState)) {
	i.mu.Lock()
	before := i.current
	if before.exit == nil {
		change(&i.current)
	}
	after := i.current
	i.mu.Unlock()
	if after != before {
		i.changed()
	}
}

func (i *instance) nextPort() <-chan struct{} {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.opened
}

func (i *instance) stop() {
	i.cancel()
	<-i.exited
}

func (i *instance) exit(code int32, reason, message string) {
	i.cancel()
	i.mu.Lock()
	listeners := i.listeners
	i.mu.Unlock()
	for _, listener := range listeners {
		listener.Kill()
	}
	i.log.close()
	i.update(func(s *instanceState) {
		*s = instanceState{exit: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, Message: message,
			StartedAt: i.startedAt, FinishedAt: metav1.Now(), ContainerID: i.id,
		}}
	})
	close(i.exited)
}

// launch runs the fixture server as a container.
func (w *worker) launch(ctx context.Context, c *container, env map[string]string) *instance {
	ctx, cancel := context.WithCancel(ctx)
	i := &instance{
		id:    fmt.Sprintf("%s%x", runtimeScheme, sha256.Sum256([]byte(rand.Text()))),
		image: c.spec.Image, startedAt: metav1.Now(), log: newLogBuffer(),
		cancel: cancel, changed: w.wake,
		exited: make(chan struct{}), opened: make(chan struct{}),
	}
	argv := commandLine(c.spec, env)
	if why := cannotExec(c.spec.WorkingDir, argv[0]); why != "" {
		message := "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: " + why
		w.node.kubelet.warn(w.subject(c), "Failed", "Error: "+message)
		i.exit(128, "StartError", message)
		return i
	}
	w.event(c, "Started", "Started container "+c.spec.Name)

	variables := map[string]string{}
	maps.Copy(variables, server.Images()[c.spec.Image])
	maps.Copy(variables, env)
	ip := w.ip
	process := server.Process{
		Args:   argv[1:],
		Getenv: func(key string) string { return variables[key] },
		Root:   w.rootFS(c.spec, env),
		Listen: func(port int) (net.Listener, error) { return i.listen(w.node.Network, w.namespace, ip, port) },
		Dial:   w.node.dialFromPod,
		Log:    i.log,
	}
	probes := &prober{node: w.node, instance: i, spec: c.spec, subject: w.subject(c), ip: ip}
	firstPort := i.nextPort()
	w.node.running.Go(func() {
		select {
		case <-ctx.Done():
			return
		case <-firstPort:
		case <-time.After(settle):
		}
		probes.run(ctx)
	})
	w.node.running.Go(func() {
		if err := server.Run(ctx, process); err != nil {
			i.exit(1, "Error", "")
		} else {
			i.exit(0, "Completed", "")
		}
	})
	return i
}

func (i *instance) listen(pods *network.Network, namespace string, ip netip.Addr, port int) (net.Listener, error) {
	listener, err := pods.Listen(namespace, ip, port)
	i.mu.Lock()
	defer i.mu.Unlock()
	close(i.opened)
	i.opened = make(chan struct{})
	if err != nil {
		return nil, err
	}
	i.listeners = append(i.listeners, listener)
	return listener, nil
}

func commandLine(spec *corev1.Container, env map[string]string) []string {
	argv := slices.Concat(spec.Command, spec.Args)
	for i, word := range argv {
		argv[i] = expand(word, env)
	}
	if len(spec.Command) == 0 {
		return slices.Insert(argv, 0, server.Entrypoint)
	}
	return argv
}

// cannotExec answers as runc does for an image that holds one program.
func cannotExec(workingDir, program string) (why string) {
	switch {
	case !strings.Contains(program, "/"):
		return fmt.Sprintf("exec: %q: executable file not found in $PATH", program)
	case path.Clean(program) == server.Entrypoint, !path.IsAbs(program) && path.Join("/", workingDir, program) == server.Entrypoint:
		return ""
	}
	return fmt.Sprintf("exec: %[1]q: stat %[1]s: no such file or directory", program)
}

// dialFromPod reaches the API server, and nothing else.
func (n *Node) dialFromPod(ctx context.Context, protocol, address string) (net.Conn, error) {
	if address != net.JoinHostPort(network.APIServerIP, apiServerPort) {
		return nil, fmt.Errorf("dial %s %s: connect: %w", protocol, address, syscall.ENETUNREACH)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", n.APIAddress)
}
