package process

import "syscall"

// attributes also cover the moment before the child's guard is posted.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
