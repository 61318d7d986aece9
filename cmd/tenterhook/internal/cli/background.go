package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tenterhook/tenterhook/cmd/tenterhook/internal/held"
)

// A cluster lives only as long as the process that started it. A command that
// must leave one running therefore runs again as a child in a session of its
// own. The child prints to the caller's streams until its work is done, sends
// the exit status down a pipe, and stays. Its standard input is a lifeline: a
// byte there says that the caller has the status, and an end without one that
// the caller was interrupted or killed.
const (
	backgroundEnv = "TENTERHOOK_BACKGROUND"
	statusFD      = 3
)

// lease is a running cluster and the way to end it.
type lease struct {
	name    string
	release func() error
}

// inBackground does work in a process that outlives this one, and that holds the
// clusters returned until the down command asks for them.
func (a *app) inBackground(ctx context.Context, work func(context.Context) ([]lease, error)) error {
	if os.Getenv(backgroundEnv) == "" {
		return a.spawn(ctx)
	}
	syscall.CloseOnExec(statusFD)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if _, err := a.In.Read(make([]byte, 1)); err != nil {
			cancel()
		}
	}()

	leases, err := work(ctx)
	var holders sync.WaitGroup
	defer holders.Wait()
	for _, l := range leases {
		entry, registerErr := held.Register(l.name)
		if registerErr != nil {
			err = errors.Join(registerErr, l.release())
			continue
		}
		// The down command is told of a failure. Nobody else is listening.
		holders.Go(func() { _ = entry.Hold(ctx, l.release) })
	}
	status := a.printError(ctx, err)
	if len(leases) > 0 && ctx.Err() == nil {
		if err := releaseCaller(status); err != nil {
			cancel()
			return fmt.Errorf("go into the background: %w", err)
		}
	}
	return status
}

// releaseCaller lets go of the caller's streams, whose reader may be waiting for
// their end, and sends the status.
func releaseCaller(status exitStatus) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	if err := errors.Join(unix.Dup2(int(null.Fd()), unix.Stdout), unix.Dup2(int(null.Fd()), unix.Stderr)); err != nil {
		return err
	}
	_, err = unix.Write(statusFD, []byte{byte(status)})
	return err
}

// spawn runs the command line again in the background, and returns its status.
func (a *app) spawn(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("go into the background: %w", err)
	}
	statusOut, statusIn, err := os.Pipe()
	if err != nil {
		return err
	}
	defer statusOut.Close()
	child := exec.Command(self, a.args...)
	child.Env = append(os.Environ(), backgroundEnv+"=1")
	child.Stdout, child.Stderr, child.ExtraFiles = a.Out, a.ErrOut, []*os.File{statusIn}
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := child.StdinPipe()
	if err == nil {
		a.progress.clear()
		err = child.Start()
	}
	statusIn.Close()
	if err != nil {
		return fmt.Errorf("go into the background: %w", err)
	}
	defer lifeline.Close()

	stop := context.AfterFunc(ctx, func() { lifeline.Close() })
	status := make([]byte, 1)
	if _, err := statusOut.Read(status); stop() && err == nil {
		if _, err := lifeline.Write(status); err == nil {
			return exitStatus(status[0])
		}
	}
	if err := child.Wait(); !child.ProcessState.Exited() {
		return fmt.Errorf("the background process ended: %w; 'tenterhook down' removes what it left", err)
	}
	if ctx.Err() != nil {
		return errIncomplete
	}
	return exitStatus(child.ProcessState.ExitCode())
}
