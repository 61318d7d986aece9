package kind

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	kindexec "sigs.k8s.io/kind/pkg/exec"
)

// engineTimeout is how long an engine that is starting or hung may stay silent.
const engineTimeout = 30 * time.Second

// docker runs the docker command and returns what it printed.
func docker(ctx context.Context, args ...string) (string, error) {
	return dockerWithInput(ctx, nil, args...)
}

func dockerWithInput(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &stdout, &stderr
	// Out of the terminal's reach: the context decides what Ctrl-C stops, and
	// clean-up is not among those things.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("docker %s: %w", args[0], cmp.Or(context.Cause(ctx), errorLine(stderr.Bytes()), err))
	}
	return strings.TrimSpace(stdout.String()), nil
}

// errorLine picks from a failed command's output the line that says why: the
// last that starts by calling itself an error, or else the first.
func errorLine(output []byte) error {
	why := ""
	for line := range strings.Lines(string(output)) {
		line = strings.TrimSpace(line)
		if lower := strings.ToLower(line); why == "" || strings.HasPrefix(lower, "error") || strings.HasPrefix(lower, "docker: ") {
			why = line
		}
	}
	if why == "" {
		return nil
	}
	return errors.New(why)
}

// withCommandOutput replaces kind's "exit status 1" with what the command said.
func withCommandOutput(err error) error {
	if run := kindexec.RunErrorForError(err); run != nil {
		return cmp.Or(errorLine(run.Output), err)
	}
	return err
}

// engineArchitecture is that of the nodes, which need not be this program's.
func engineArchitecture(ctx context.Context) (string, error) {
	const instead = "or use --backend local, which needs no Docker"
	asking, cancel := context.WithTimeoutCause(ctx, engineTimeout, fmt.Errorf("no answer in %s", engineTimeout))
	defer cancel()
	arch, err := docker(asking, "version", "--format={{.Server.Arch}}")
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("kind needs Docker, and docker is not on PATH; install it, %s", instead)
	case err != nil:
		return "", fmt.Errorf("kind needs Docker, which does not answer (%w); start it, %s", errors.Unwrap(err), instead)
	}
	return arch, nil
}

// pullIfAbsent does what kind would, but can be cancelled.
func pullIfAbsent(ctx context.Context, image string, report func(string)) error {
	if _, err := docker(ctx, "image", "inspect", "--format={{.Id}}", "--", image); err == nil {
		return nil
	}
	report("Pulling " + image)
	if _, err := docker(ctx, "pull", "--", image); err != nil {
		return fmt.Errorf("cannot pull node image %s (%w); choose another version, name an image with --kind-image, or use --backend local",
			image, errors.Unwrap(err))
	}
	return nil
}
