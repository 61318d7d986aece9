package process

import (
	"os/exec"
	"syscall"
)

// startTied has the kernel kill the child when the calling thread dies.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	return func() {}, cmd.Start()
}
