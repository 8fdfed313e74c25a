package interp

import (
	"bufio"
	"io"
	"os"
	"os/signal"
	goruntime "runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"

	"github.com/tranchedb/tranche/internal/background"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const (
	childFlag = "--javascript-interpreter"

	maxGoStack   = 64 << 20
	replySize    = 1 << 20 // results are sent once there are this many bytes
	watchPeriod  = 20 * time.Millisecond
	maxParseTime = 10 * time.Second
	// interruptTime is how long an overdue call has to stop and tell its line. One inside a built-in does not.
	interruptTime = 10 * watchPeriod
)

func childArguments(limits lang.Limits) []string {
	return []string{childFlag, strconv.FormatInt(limits.Memory, 10), limits.Time.String()}
}

// ServeIfChild serves and exits if this process is an interpreter.
func ServeIfChild() {
	if len(os.Args) != 4 || os.Args[1] != childFlag {
		return
	}
	memory, memoryErr := strconv.ParseInt(os.Args[2], 10, 64)
	limit, timeErr := time.ParseDuration(os.Args[3])
	if memoryErr != nil || timeErr != nil {
		return
	}
	// An interrupt from the terminal is for the server, which ends its children in turn.
	signal.Ignore(os.Interrupt)
	time.Local = time.UTC
	debug.SetMaxStack(maxGoStack)
	debug.SetMemoryLimit(memory * 3 / 4)
	// Calls make garbage and keep nothing, so the collector need not run before there are 32 MiB.
	debug.SetGCPercent(800)
	// One for the script and one for the collector: the server has a child for each core.
	goruntime.GOMAXPROCS(2)
	limitMemory(memory)
	background.Enter()

	c := &child{limits: lang.Limits{Memory: memory, Time: limit}, out: os.Stdout}
	go c.watch()
	c.serve(os.Stdin)
}

// child is the interpreter's side of the pipes. Its goroutines end with the process.
type child struct {
	limits  lang.Limits
	runtime *runtime
	results []byte

	// writing is held while a frame is written, which waits for the server
	// and so does not count as the script's time.
	writing sync.Mutex
	out     io.Writer
	call    atomic.Pointer[call] // nil between requests
}

// A call is what the child is busy with.
type call struct {
	phase    lang.Phase
	subject  document.Value
	vm       *goja.Runtime // nil while parsing
	checking bool
}

type request struct {
	kind    frameKind
	payload []byte
}

func (c *child) serve(in io.Reader) {
	// The reader is always waiting on the pipe, so the child dies with its
	// parent even in an endless loop.
	requests := make(chan request, 1)
	go func() {
		for buffered := bufio.NewReader(in); ; {
			// Scripts may keep values that point into a payload, so none is reused.
			kind, payload, err := readFrame(buffered, nil)
			if err != nil {
				os.Exit(0)
			}
			requests <- request{kind, payload}
		}
	}()
	for r := range requests {
		c.results = newFrame(c.results)
		err := c.handle(r)
		c.call.Store(nil)
		if err != nil {
			c.send(frameMore, c.results)
			c.send(frameFailed, faultFrame(err, false))
		} else {
			c.send(frameDone, c.results)
		}
	}
}

func (c *child) handle(r request) (err error) {
	if r.kind == frameCalls {
		for pairs := r.payload; len(pairs) > 0 && err == nil; {
			var a, b document.Value
			a, b, pairs = cutPair(pairs)
			err = c.runtime.call(a, b)
		}
		return err
	}
	spec := parseSpec(r.payload)
	c.call.Store(&call{phase: spec.Phase, checking: r.kind == frameCheck})
	if r.kind == frameCheck {
		_, _, err = load(spec.Phase, spec.Source)
		return err
	}
	c.runtime, err = newRuntime(spec, c)
	return err
}

// result adds a pair to the reply.
func (c *child) result(a, b document.Value) {
	c.results = appendValue(appendValue(c.results, a), b)
	if len(c.results) >= replySize {
		c.send(frameMore, c.results)
		c.results = newFrame(c.results)
	}
}

func (c *child) send(kind frameKind, frame []byte) {
	c.writing.Lock()
	if writeFrame(c.out, kind, frame) != nil {
		os.Exit(0)
	}
	c.writing.Unlock()
}

// watch ends the process when a call takes too long or too much memory. It
// counts its own ticks, so a suspended machine times nothing out.
func (c *child) watch() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	var watched *call
	var elapsed time.Duration
	for range time.Tick(watchPeriod) {
		if !c.writing.TryLock() {
			continue
		}
		current := c.call.Load()
		if elapsed += watchPeriod; current != watched {
			watched, elapsed = current, 0
		}
		if current != nil {
			metrics.Read(heap)
			switch {
			case heap[0].Value.Uint64() > uint64(c.limits.Memory):
				c.abort(current, dberr.ExceededMemoryLimit, outOfMemory(c.limits))
			case current.checking && elapsed > min(c.limits.Time, maxParseTime):
				c.abort(current, dberr.JSInterpreterFailure, "it takes too long to parse")
			case elapsed > c.limits.Time && current.vm != nil && elapsed <= c.limits.Time+interruptTime:
				current.vm.Interrupt(nil)
			case elapsed > c.limits.Time:
				c.abort(current, dberr.JSInterpreterFailure, c.limits.Overdue())
			}
		}
		c.writing.Unlock()
	}
}

func (c *child) abort(current *call, code dberr.Code, problem string) {
	err := lang.Failure(code, current.phase, 0, current.subject, problem)
	_ = writeFrame(c.out, frameFailed, faultFrame(err, true)) // the exit is reported if this is not
	os.Exit(1)
}

// faultFrame encodes err. A fatal fault is the child's last word.
func faultFrame(err error, fatal bool) []byte {
	coded := dberr.From(err)
	return append(newFrame(nil), document.Build().Int("code", int64(coded.Code)).Str("message", coded.Message).Bool("fatal", fatal).Doc()...)
}

func parseFault(d document.Doc) (fatal bool, err error) {
	return d.Get("fatal").Bool(), dberr.New(dberr.Code(d.Get("code").Int()), "%s", d.Get("message").Str())
}
