package interp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// process is the server's end of one child.
type process struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	stderr lastWords
	reaped sync.Once
	broken bool // it must serve no more requests

	// Guarded by the pool's lock.
	owner *Session    // the session whose runtime it holds, or nil
	timer *time.Timer // ends it when it has been idle for long
}

// lastWords keeps the start of what a dying child prints.
type lastWords struct{ text []byte }

func (w *lastWords) Write(p []byte) (int, error) {
	w.text = append(w.text, p[:min(len(p), 4096-len(w.text))]...)
	return len(p), nil
}

func startProcess(limits lang.Limits) (*process, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(path, childArguments(limits)...)}
	p.cmd.Args[0] = os.Args[0]
	p.cmd.Env = []string{}
	p.cmd.Stderr = &p.stderr
	if p.in, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReader(out)
	return p, p.cmd.Start()
}

// kill may run beside a request, which then fails.
func (p *process) kill() { _ = p.cmd.Process.Kill() } // it fails only if the child has gone

// stop kills the child and waits for it.
func (p *process) stop() {
	p.reaped.Do(func() {
		p.kill()
		_ = p.cmd.Wait() // the status is read from ProcessState
	})
}

// exchange sends a request and returns the last results of the reply, having
// handed any earlier ones to the session. Ending the session's context kills the child.
func (p *process) exchange(s *Session, kind frameKind, frame []byte) (last []byte, err error) {
	spare := context.AfterFunc(s.ctx, p.kill)
	defer func() { p.broken = !spare() || p.broken }()
	if writeFrame(p.in, kind, frame) != nil {
		return nil, p.death(s)
	}
	for {
		if kind, s.reply, err = readFrame(p.out, s.reply); err != nil {
			return nil, p.death(s)
		}
		switch kind {
		case frameDone:
			return s.reply, nil
		case frameFailed:
			p.broken, err = parseFault(s.reply)
			return nil, err
		default:
			if err := s.deliver(s.reply); err != nil {
				p.broken = true
				return nil, err
			}
		}
	}
}

// death explains why the pipes broke.
func (p *process) death(s *Session) error {
	p.broken = true
	p.stop()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	words := string(p.stderr.text)
	firstLine, _, _ := strings.Cut(words, "\n")
	code, problem := dberr.JSInterpreterFailure, fmt.Sprintf("the interpreter ended (%v) %s", p.cmd.ProcessState, firstLine)
	switch {
	case strings.Contains(words, "stack overflow"):
		problem = stackOverflow
	case strings.Contains(words, "out of memory"), strings.Contains(words, "allocate"):
		code, problem = dberr.ExceededMemoryLimit, outOfMemory(s.pool.limits)
	}
	return lang.Failure(code, s.spec.Phase, 0, document.Missing, strings.TrimSpace(problem))
}

const stackOverflow = "stack overflow: too much recursion"

func outOfMemory(limits lang.Limits) string {
	return "out of memory: a script may use " + humanize.IBytes(uint64(limits.Memory))
}
