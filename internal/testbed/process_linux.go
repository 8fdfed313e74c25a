package testbed

import "syscall"

// diesWithParent keeps a test that crashes from leaving servers behind.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
