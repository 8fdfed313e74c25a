// Package script runs users' JavaScript: the functions of a mapReduce job,
// and $where, $function and $accumulator.
//
// There are two tiers, which give the same answers. Package compile turns a
// subset of the language into closures that run in this process. Package
// interp runs everything else in a child process, and also any single call
// that compiled code gives up on. Package fold finds out whether a reduce
// function lets values be combined early, and package reads which fields a map
// function needs.
package script

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/tranchedb/tranche/internal/script/interp"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// ServeIfChild must be the first call in main and TestMain. In the
// interpreter's child process it serves, and does not return.
func ServeIfChild() { interp.ServeIfChild() }

// Options configure a Host. Zero values are good defaults.
type Options struct {
	// Memory is the most that one running script may hold. The default is 256 MiB.
	Memory int64
	// CallTime is the longest that one call of one function may take. The default is a minute.
	CallTime time.Duration
	// Interpreters is the most child processes. The default is two for each core, and at least 8.
	Interpreters int
	// Interpret switches the compiler off for every script.
	Interpret bool
}

// Host runs the scripts of one server. It is safe for concurrent use.
type Host struct {
	limits    lang.Limits
	interpret bool
	pool      *interp.Pool
}

// NewHost returns a host. It starts no process until a script needs one.
func NewHost(o Options) *Host {
	limits := lang.Limits{Memory: cmp.Or(o.Memory, 256<<20), Time: cmp.Or(o.CallTime, time.Minute)}
	size := cmp.Or(o.Interpreters, max(8, 2*runtime.GOMAXPROCS(0)))
	return &Host{limits: limits, interpret: o.Interpret, pool: interp.NewPool(size, limits)}
}

// Close ends the child processes.
func (h *Host) Close() { h.pool.Close() }

// parse returns the tree of a script that has no early errors. Whatever could
// take the parser or the bytecode compiler long is tried in a child first.
func (h *Host) parse(ctx context.Context, phase lang.Phase, source string) (*lang.Script, error) {
	if err := lang.CheckSize(phase, source); err != nil {
		return nil, err
	}
	if !lang.Modest(source) {
		if err := h.pool.Check(ctx, phase, source); err != nil {
			return nil, err
		}
		return lang.Parse(phase, source)
	}
	script, err := lang.Parse(phase, source)
	if err != nil {
		return nil, err
	}
	if script.HasBigInts() {
		return script, h.pool.Check(ctx, phase, source)
	}
	_, err = script.Bytecode()
	return script, err
}
