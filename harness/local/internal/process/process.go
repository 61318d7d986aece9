// Package process runs child processes that cannot outlive their parent.
package process

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// Process is a running child, in a process group of its own: a terminal's
// Ctrl-C reaches only the parent, which then ends things in order.
type Process struct {
	pid  int
	done chan struct{}
	err  error
}

// Start starts a command.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child's life to the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		guard, err := startGuarded(cmd)
		if err != nil {
			started <- err
			return
		}
		defer reap(guard)
		p.pid = cmd.Process.Pid
		close(started)
		p.err = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(cmd.Path), err)
	}
	return p, nil
}

// startGuarded posts a shell beside the child. It reads from a pipe that only
// this process holds open, and kills the child's group when the pipe closes.
func startGuarded(cmd *exec.Cmd) (guard *exec.Cmd, err error) {
	cmd.SysProcAttr = attributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	guard = exec.Command("/bin/sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(cmd.Process.Pid))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = guard.StdinPipe(); err == nil {
		err = guard.Start()
	}
	if err != nil {
		reap(cmd)
		return nil, err
	}
	return guard, nil
}

func reap(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// Run runs a command until it exits or the context ends.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	p, err := Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Kill ends the process and its children, and waits for it. There is no gentle
// way: the API server takes over ten seconds to act on SIGTERM.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // It fails only if the group has just gone.
	}
	<-p.done
}
