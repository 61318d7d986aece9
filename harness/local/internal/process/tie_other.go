//go:build !linux

package process

import (
	"os/exec"
	"strconv"
	"syscall"
)

// startTied posts a shell beside the child. It reads from a pipe that only
// this process holds open, and kills the child when the pipe closes.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	guard := exec.Command("/bin/sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(cmd.Process.Pid))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = guard.StdinPipe(); err == nil {
		err = guard.Start()
	}
	if err != nil {
		reap(cmd)
		return nil, err
	}
	return func() { reap(guard) }, nil
}

func reap(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
