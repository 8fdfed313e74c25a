package compile

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const (
	maxDepth     = 200     // of calls; the interpreter allows more
	stepsPerPoll = 1 << 13 // between looks at the context and the clock

	// Nothing is freed during a call, so one that allocates more than this is
	// left to the interpreter, which collects garbage.
	baseBudget    = 32 << 20
	budgetPerByte = 32 // of input

	// maxRetained is how much a call may have allocated for its memory to be used again.
	maxRetained = 1 << 20
)

// GaveUp is the error of a call that the interpreter must run instead. The
// call has had no effect. It says what the machine could not do.
type GaveUp string

func (g GaveUp) Error() string { return "compiled code gave up on " + string(g) }

// giveUp is what a machine panics with. Whatever would throw gives up too, so
// errors have one author.
func giveUp(what string) GaveUp { return GaveUp(what) }

// stopped is what a machine panics with when the call must not be run again.
type stopped struct{ err error }

// Pair is an emitted key and value.
type Pair struct{ Key, Value document.Value }

// Machine runs compiled code for one goroutine. What it returns is valid
// until its next call, and while the input is.
//
// No value outlives a call: code that assigns to a lasting variable is
// declined, and what the set-up made is frozen. So each call reuses the
// objects, frames and bytes of the last.
type Machine struct {
	code   *Code
	ctx    context.Context
	limits lang.Limits

	entry   *object // nil until the set-up has run
	lasting bool    // there may be objects or variables that outlive calls
	mutates bool    // the script may change them

	heap
	budget, spent int
	retained      int // grows with the memory that the heap holds on to
	steps         int
	depth         int
	timing        bool // started is this call's
	started       time.Time
	subject       document.Value
	line          int // of the last round of a loop, or call of a method, to begin

	result  value   // of the return statement in progress
	self    value   // the call's `this`
	globals []value // undeclared variables

	document     *object // the `this` of a map
	picker       picker  // of its fields
	direct       []Pair  // what a map of shapes emits
	encodedLimit int     // the length that encoded may reach in the export in progress

	texts    textCache
	matcher  matchState
	patterns map[[2]string]*pattern // made at run time
	digits   []byte
}

// heap is the memory that calls reuse.
type heap struct {
	objects              []*object
	frames               []*frame
	nextObject, topFrame int
	bytes                []byte
	stack                []value // arguments and other short-lived lists
	emitted              []Pair
	encoded              []byte // the objects and arrays that were emitted or returned
}

// frame holds the variables of one call, or of one round of a loop whose closures may keep them.
type frame struct {
	m      *Machine
	vars   []value
	parent *frame
	this   value
	frozen bool
}

// NewMachine returns a machine for c. Ending ctx ends its calls.
func (c *Code) NewMachine(ctx context.Context, limits lang.Limits) *Machine {
	return &Machine{
		code: c, ctx: ctx, limits: limits, globals: make([]value, c.globals), direct: make([]Pair, len(c.direct)/2),
		lasting: len(c.scope) > 0 || c.script.Setup != nil, mutates: c.mutates, picker: picker{names: c.picked},
	}
}

// Stateful reports whether the interpreter, once it has run a call for these
// machines, may hold state that they lack, so that it must run all later
// calls too. Machines may be nil.
func Stateful(machines ...*Machine) bool {
	var lasting, mutates bool
	for _, m := range machines {
		if m != nil {
			lasting, mutates = lasting || m.lasting, mutates || m.mutates
		}
	}
	return lasting && mutates
}

// Map calls the function with d as `this`, and returns what it emitted.
func (m *Machine) Map(d document.Doc) ([]Pair, error) {
	// An ordinary call runs the set-up, and looks at the context when its turn comes.
	if len(m.direct) > 0 && m.entry != nil && m.steps > 0 && m.mapDirectly(d) {
		m.steps--
		return m.direct, nil
	}
	return m.mapDocument(d)
}

func (m *Machine) mapDocument(d document.Doc) (emitted []Pair, err error) {
	defer m.finish(&err)
	m.begin(document.Object(d), len(d))
	m.picker.start(d)
	m.document = m.newStored(m.subject)
	this := m.document.value()
	if m.code.script.TakesDocument {
		m.stack = append(m.stack, this)
	}
	m.run(m.entry, this, m.stack)
	return m.emitted, nil
}

// Call returns the function's result. `this` may be missing.
func (m *Machine) Call(this document.Value, args ...document.Value) (result document.Value, err error) {
	defer m.finish(&err)
	subject, size := this, this.Size()
	for _, arg := range args {
		size += arg.Size()
	}
	if m.code.script.Phase != lang.Function {
		subject = args[0]
	}
	m.begin(subject, size)
	m.self = m.decode(this)
	for _, arg := range args {
		m.push(m.decode(arg))
	}
	return m.export(m.run(m.entry, m.self, m.stack), true), nil
}

func (m *Machine) begin(subject document.Value, inputSize int) {
	if m.entry == nil {
		m.setUp()
	}
	m.subject = subject
	m.reset(inputSize)
}

func (m *Machine) reset(inputSize int) {
	if m.retained > maxRetained {
		m.heap, m.retained = heap{}, 0
	}
	m.budget, m.spent = int(min(baseBudget+budgetPerByte*int64(inputSize), m.limits.Memory/2)), 0
	m.nextObject, m.topFrame, m.depth, m.timing, m.texts.used = 0, 0, 0, false, 0
	m.bytes, m.stack, m.emitted, m.encoded = m.bytes[:0], m.stack[:0], m.emitted[:0], m.encoded[:0]
	m.document, m.line = nil, 0
	for i := range m.globals {
		m.globals[i] = absent
	}
}

func (m *Machine) finish(err *error) {
	switch failure := recover().(type) {
	case nil:
	case GaveUp:
		*err = failure
	case stopped:
		*err = failure.err
	default:
		// A fault in this package must neither end the server nor fail the job.
		*err = giveUp(fmt.Sprint("an internal error: ", failure))
	}
}

// setUp evaluates the scope and the script's declarations, and freezes what they made.
func (m *Machine) setUp() {
	m.reset(len(m.code.scope))
	m.lasting, m.mutates = true, true // if it fails, it is not tried again
	entry := m.code.setUp(m)
	if !entry.is(classFunction) || entry.object().function == nil || len(m.emitted) > 0 {
		panic(giveUp("this set-up"))
	}
	lasting := m.topFrame > 2 // a closure's variables, beyond those of the scope and the set-up
	mutates := m.code.mutates
	for i := 0; i < m.nextObject; i++ {
		o := m.objects[i]
		m.expand(o) // or it would later point at objects that are reused
		o.frozen = true
		lasting = lasting || o.class != classFunction
		mutates = mutates || o.class == classIterator || o.class == classRegExp && o.pattern.global
	}
	for _, f := range m.frames[:m.topFrame] {
		f.frozen = true
	}
	m.lasting, m.mutates = lasting, mutates
	m.entry, m.heap, m.retained = entry.object(), heap{}, 0
}

// step accounts for n units of work.
func (m *Machine) step(n int) {
	if m.steps -= n; m.steps < 0 {
		m.poll()
	}
}

func (m *Machine) poll() {
	m.steps = stepsPerPoll
	if err := m.ctx.Err(); err != nil {
		panic(stopped{err})
	}
	if !m.timing {
		m.timing, m.started = true, time.Now()
	} else if time.Since(m.started) > m.limits.Time {
		phase, subject := m.code.script.Phase, m.subject
		if !phase.TakesKey() {
			subject = lang.ID(subject)
		}
		panic(stopped{lang.Failure(dberr.JSInterpreterFailure, phase, m.line, subject, m.limits.Overdue())})
	}
}

// charge accounts for memory that is about to be used.
func (m *Machine) charge(bytes int) {
	if m.spent += bytes; m.spent > m.budget {
		panic(giveUp("a call that needs much memory"))
	}
}

// enter guards Go's stack. The caller lowers m.depth when it returns.
func (m *Machine) enter() {
	if m.depth++; m.depth > maxDepth {
		panic(giveUp("deep recursion"))
	}
	m.step(1)
}

// grow returns s with room for n more elements, having charged for any new memory.
func grow[T any](m *Machine, s []T, n int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return reallocate(m, s, n)
}

func reallocate[T any](m *Machine, s []T, n int) []T {
	capacity := max(len(s)+n, 2*cap(s), 4)
	m.hold(capacity * int(unsafe.Sizeof(*new(T))))
	return append(make([]T, 0, capacity), s...)
}

// hold charges for memory that the heap will keep for later calls.
func (m *Machine) hold(bytes int) {
	m.charge(bytes)
	m.retained += bytes
}

func (m *Machine) push(v value) { m.appendTo(&m.stack, v) }

func (m *Machine) appendTo(list *[]value, v value) {
	if len(*list) == cap(*list) {
		*list = reallocate(m, *list, 1)
	}
	*list = append(*list, v)
}

func (m *Machine) newFrame(parent *frame, slots int, this value) *frame {
	if m.topFrame == len(m.frames) {
		m.hold(int(unsafe.Sizeof(frame{})))
		m.frames = append(m.frames, &frame{m: m})
	}
	f := m.frames[m.topFrame]
	m.topFrame++
	if cap(f.vars) < slots {
		f.vars = reallocate(m, f.vars[:0], slots)
	}
	f.parent, f.this, f.vars = parent, this, f.vars[:slots]
	return f
}

// reserve returns an empty slice with room for n bytes. Nothing else may be
// allocated until it has been given to keep.
func (m *Machine) reserve(n int) []byte {
	m.step(n >> 5)
	if len(m.bytes)+n > cap(m.bytes) {
		capacity := max(n+n/2, 2*cap(m.bytes), 1024)
		m.hold(capacity)
		m.bytes = make([]byte, 0, capacity)
	}
	return m.bytes[len(m.bytes):]
}

// keep returns the bytes appended to a reservation as a string.
func (m *Machine) keep(b []byte) value {
	m.bytes = m.bytes[:len(m.bytes)+len(b)]
	return str(unsafe.String(unsafe.SliceData(b), len(b)))
}

// copied returns s as a string that the call has been charged for.
func (m *Machine) copied(s string) value { return m.keep(append(m.reserve(len(s)), s...)) }

// concat extends a in place if it is the newest string, so that += in a loop is linear.
func (m *Machine) concat(a, b string) value {
	used := len(m.bytes)
	if len(a) > 0 && len(a) <= used && used+len(b) <= cap(m.bytes) && unsafe.StringData(a) == &m.bytes[used-len(a)] {
		m.copied(b)
		return str(unsafe.String(&m.bytes[used-len(a)], len(a)+len(b)))
	}
	return m.keep(append(append(m.reserve(len(a)+len(b)), a...), b...))
}

// popJoined pops the strings above base and returns them joined.
func (m *Machine) popJoined(base int, separator string) value {
	parts := m.stack[base:]
	size := len(parts) * len(separator)
	for _, part := range parts {
		size += int(part.size)
	}
	m.step(len(parts))
	b := m.reserve(size)
	for i, part := range parts {
		if i > 0 {
			b = append(b, separator...)
		}
		b = append(b, part.str()...)
	}
	m.stack = m.stack[:base]
	return m.keep(b)
}
