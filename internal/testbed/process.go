// Package testbed runs clusters of real tranche processes on loopback, for
// the integration tests and the benchmarks.
package testbed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Build compiles the tranche command into dir and returns its path. It must be called from within the module.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "tranche")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	args := append(append([]string{"build", "-o", binary}, flags...), "github.com/tranchedb/tranche/cmd/tranche")
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tranche: %w\n%s", err, output)
	}
	return binary, nil
}

// Process is a server that can be started and stopped many times. One goroutine uses it at a time.
type Process struct {
	Binary string
	Args   []string
	// Address is where others reach it, and Log the file that its output is added to.
	Address, Log string

	cmd    *exec.Cmd
	exited chan error
}

// Start starts the process, and returns once it has announced that it is serving.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.Binary, p.Args...)
	cmd.Stderr, cmd.SysProcAttr = log, diesWithParent()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return errors.Join(err, log.Close())
	}
	_, announceErr := bufio.NewReader(stdout).ReadString('\n')
	exited := make(chan error, 1)
	go func() {
		_, _ = io.Copy(log, stdout) // it ends when the process does
		exited <- errors.Join(cmd.Wait(), log.Close())
	}()
	if announceErr != nil {
		err := <-exited
		output, _ := os.ReadFile(p.Log) // without it, the exit status is all there is
		return fmt.Errorf("tranche %s: %w\n%s", strings.Join(p.Args, " "), err, output)
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

// Running reports whether the process has been started and not stopped.
func (p *Process) Running() bool { return p.cmd != nil }

// PID returns the id of a running process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to a running process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns an error if the process had already ended by itself.
func (p *Process) Kill() error {
	if p.cmd == nil {
		return nil
	}
	defer func() { p.cmd = nil }()
	select {
	case err := <-p.exited:
		return fmt.Errorf("tranche %s ended by itself (%v): see %s", strings.Join(p.Args, " "), err, p.Log) //nolint:errorlint // err may be nil
	default:
		err := p.cmd.Process.Kill()
		<-p.exited //nolint:errcheck // it says only that the process was killed
		return err
	}
}

// Stop sends SIGTERM and returns how the process ended.
func (p *Process) Stop() error {
	defer func() { p.cmd = nil }()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return <-p.exited
}
