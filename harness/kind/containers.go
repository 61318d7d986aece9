package kind

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	kindcluster "sigs.k8s.io/kind/pkg/cluster"
)

const (
	clusterLabel = "io.x-k8s.kind.cluster"
	pollInterval = 100 * time.Millisecond
)

var ourName = regexp.MustCompile(`^tenterhook-` + backendName + `-[a-z0-9]{8}$`)

// Remove deletes what is left of a cluster that this package made, given its
// [Cluster.Name]. It is no error if nothing is left. Other names are refused.
func Remove(ctx context.Context, name string) error {
	if !ourName.MatchString(name) {
		return fmt.Errorf("kind cluster %q was not made by tenterhook", name)
	}
	// Someone else may be removing the same containers, which Docker reports as an
	// error. What counts is that they go.
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, cleanupTimeout, true, func(ctx context.Context) (bool, error) {
		ids, err := containers(ctx, name)
		if err != nil || len(ids) == 0 {
			return true, err
		}
		_, refusal = docker(ctx, append([]string{"rm", "--force", "--volumes"}, ids...)...)
		return refusal == nil, nil
	})
	if err != nil {
		return fmt.Errorf("remove kind cluster %s: %w", name, errors.Join(refusal, err))
	}
	return nil
}

func containers(ctx context.Context, cluster string) ([]string, error) {
	ids, err := docker(ctx, "ps", "--all", "--quiet", "--filter=label="+clusterLabel+"="+cluster)
	return strings.Fields(ids), err
}

// create runs kind, which takes no context: it is stopped by taking its
// containers away.
func (c *Cluster) create(ctx context.Context) (err error) {
	// kind refuses a name in use too, but then Close would delete the namesake.
	if ids, err := containers(ctx, c.Name()); err != nil {
		return err
	} else if len(ids) > 0 {
		return fmt.Errorf("a kind cluster named %s is already there", c.Name())
	}
	if c.watchdog, err = startWatchdog(c.Name()); err != nil {
		return err
	}

	created := make(chan error, 1)
	go func() {
		created <- c.provider.Create(c.Name(),
			kindcluster.CreateWithV1Alpha4Config(c.definition.DeepCopy()),
			kindcluster.CreateWithKubeconfigPath(c.Kubeconfig()),
			kindcluster.CreateWithRetain(true))
	}()
	cleanup := context.WithoutCancel(ctx)
	select {
	case err = <-created:
	case <-ctx.Done():
		for stopped := false; !stopped; {
			_ = Remove(cleanup, c.Name()) // Close tries again, and reports what fails
			select {
			case <-created:
				stopped = true
			case <-time.After(pollInterval):
			}
		}
		err = context.Cause(ctx)
	}
	if err != nil {
		c.awaitPendingContainers(cleanup)
		return fmt.Errorf("create the kind cluster: %w", withCommandOutput(err))
	}
	return c.watchdog.created()
}

// awaitPendingContainers closes a race. Ctrl-C also kills kind's "docker run",
// and the engine goes on making a container that it does not list yet. It does
// hold the name, so once we can take that ourselves, nothing is on its way.
func (c *Cluster) awaitPendingContainers(ctx context.Context) {
	count := map[v1alpha4.NodeRole]int{}
	for _, node := range c.definition.Nodes {
		name := c.Name() + "-" + string(node.Role)
		if count[node.Role]++; count[node.Role] > 1 {
			name += strconv.Itoa(count[node.Role])
		}
		_ = wait.PollUntilContextTimeout(ctx, pollInterval, cleanupTimeout, true, func(ctx context.Context) (bool, error) {
			if _, err := docker(ctx, "container", "inspect", name); err == nil {
				return true, nil
			}
			_, err := docker(ctx, "create", "--name="+name, "--label="+clusterLabel+"="+c.Name(), "--", node.Image)
			return err == nil || !strings.Contains(err.Error(), "already in use"), nil
		})
	}
}

// watchdog removes a cluster if this process is killed. Without it the nodes
// would run on, and so would the docker commands attached to them.
type watchdog struct {
	cmd *exec.Cmd
	// stdin is held by this process alone, so it closes however we end.
	stdin io.WriteCloser
}

// A line says that the containers exist. Before that, one may yet appear.
const watchdogScript = `
sweep() { for id in $(docker ps --all --quiet --filter "label=$1"); do docker rm --force --volumes "$id"; done; }
if read -r _; then read -r _; else sweep "$1"; sleep 2; fi
sweep "$1"`

func startWatchdog(name string) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "watchdog", clusterLabel+"="+name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the cluster's watchdog: %w", err)
	}
	return &watchdog{cmd: cmd, stdin: stdin}, nil
}

func (w *watchdog) created() error {
	if _, err := fmt.Fprintln(w.stdin); err != nil {
		return fmt.Errorf("reach the cluster's watchdog: %w", err)
	}
	return nil
}

func (w *watchdog) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // it can only report the kill
}
