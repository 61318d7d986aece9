// Package cli holds tenterhook's commands, one to a file: flags and printing
// only.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tenterhook/tenterhook/internal/report"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In     io.Reader
	Out    io.Writer
	ErrOut io.Writer
}

// app is what every command is given.
type app struct {
	Streams
	// args is the command line, without the program's name.
	args     []string
	progress *progress
}

// exitStatus is the error of a command that has already said all there is to
// say. Any other error is printed as one line, and exits with 2.
type exitStatus int

const (
	// errFault: a fault was found or remains, or a scenario failed.
	errFault exitStatus = 1
	// errIncomplete: could not run, or found no fault but could not check all.
	errIncomplete exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// status turns what a command has found into its result, unless it ended in an error.
func status(err error, faulty, incomplete bool) error {
	switch {
	case err != nil:
		return err
	case faulty:
		return errFault
	case incomplete:
		return errIncomplete
	}
	return nil
}

// Main runs the process's own command line and returns its exit status.
func Main() int {
	// Later signals are swallowed too: an impatient second Ctrl-C must not cut
	// short the clean-up that the first began.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Nor must a reader that goes away, as in "tenterhook run | head".
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	klog.SetLogger(logr.Discard())
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	return Run(ctx, Streams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, os.Args[1:])
}

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, streams Streams, args []string) int {
	a := &app{Streams: streams, args: args, progress: newProgress(streams.ErrOut)}
	root := newRoot(a)
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	return int(a.printError(ctx, root.ExecuteContext(ctx)))
}

// printError prints a command's error, and returns the status that goes with it.
func (a *app) printError(ctx context.Context, err error) exitStatus {
	a.progress.clear()
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return status
	case errors.Is(err, syscall.EPIPE):
	default:
		fmt.Fprintln(a.ErrOut, "tenterhook:", oneLine(errorText(ctx, err)))
	}
	return errIncomplete
}

// errorText is an error's text, unless it is only the echo of an interruption.
func errorText(ctx context.Context, err error) string {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return "interrupted"
	}
	return err.Error()
}

// oneLine folds joined errors and quoted output into a line fit for a terminal.
func oneLine(text string) string {
	words := strings.Fields(strings.ReplaceAll(strings.TrimSpace(text), "\n", "; "))
	return report.Safe(strings.Join(words, " "))
}

// input returns standard input as a reader that gives up when ctx ends, so that
// Ctrl-C works at a prompt or on a pipe that stays open. Call it once.
func (a *app) input(ctx context.Context) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, a.In)
		w.CloseWithError(err)
	}()
	return r
}
