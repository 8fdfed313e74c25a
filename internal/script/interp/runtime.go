package interp

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const maxCallDepth = 5000

// MongoDB's codes for the misuse of emit.
const (
	codeEmitArguments dberr.Code = 31220
	codeEmitOutside   dberr.Code = 9712400
)

// runtime is the JavaScript world of one session.
type runtime struct {
	vm    *goja.Runtime
	child *child
	phase lang.Phase

	entry, finalize callable
	takesDocument   bool
	promises        bool // the scripts may leave work for after they return

	// Taken before any script runs, since scripts may replace globals.
	date, regExp, errorType *goja.Object
	prototypes              map[document.Type]*goja.Object

	// raised is the last error that a built-in threw with a code of its own.
	raised     *goja.Object
	raisedCode dberr.Code

	// builders is a free list: a getter may emit while a value is being encoded.
	builders []*document.Builder
	exported []byte

	shortStrings map[string]goja.Value
}

// A callable panics with whatever its function throws.
type callable = func(goja.FunctionCall) goja.Value

func load(phase lang.Phase, source string, fixedGlobals ...string) (*lang.Script, *goja.Program, error) {
	script, err := lang.Parse(phase, source)
	if err != nil {
		return nil, nil, err
	}
	script.Hoist(fixedGlobals...)
	program, err := script.Bytecode()
	return script, program, err
}

func newRuntime(spec Spec, c *child) (*runtime, error) {
	r := &runtime{
		vm: goja.New(), child: c, phase: spec.Phase, shortStrings: map[string]goja.Value{},
		promises: spec.mentions("async") || spec.mentions("Promise"),
	}
	// Without this, eval would read any file that a comment names.
	r.vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.vm.SetMaxCallStackSize(maxCallDepth)
	return r, r.guard(spec.Phase, document.Missing, func() {
		r.installGlobals()
		for name, v := range spec.Scope.All() {
			check(r.vm.Set(name, r.decode(v)))
		}
		var fixed []string
		if spec.Phase == lang.Map && !bytes.Contains(spec.Scope, []byte("emit")) {
			fixed = []string{"emit"}
		}
		r.entry = r.callable(spec.Phase, spec.Source, fixed...)
		if spec.Finalize != "" {
			r.finalize = r.callable(lang.Finalize, spec.Finalize)
		}
	})
}

// function evaluates source.
func (r *runtime) function(phase lang.Phase, source string, fixedGlobals ...string) goja.Value {
	script, program, err := load(phase, source, fixedGlobals...)
	check(err)
	r.takesDocument = r.takesDocument || script.TakesDocument
	f := must(r.vm.RunProgram(program))
	if script.Setup != nil {
		setup, _ := goja.AssertFunction(f)
		return must(setup(goja.Undefined()))
	}
	return f
}

func (r *runtime) callable(phase lang.Phase, source string, fixedGlobals ...string) callable {
	function := r.function(phase, source, fixedGlobals...)
	settling, ok := goja.AssertFunction(function)
	if !ok {
		r.throw(dberr.JSInterpreterFailure, "%s is not a function", phase)
	}
	// goja's usual way to call settles promises, but also frees the stack that the next call needs.
	if plain, ok := function.Export().(callable); ok && !r.promises {
		return plain
	}
	return func(call goja.FunctionCall) goja.Value { return must(settling(call.This, call.Arguments...)) }
}

// call runs the session's script on one pair.
func (r *runtime) call(a, b document.Value) error {
	switch r.phase {
	case lang.Map:
		return r.guard(lang.Map, b, func() {
			call := goja.FunctionCall{This: r.decode(a)}
			if r.takesDocument {
				call.Arguments = []goja.Value{call.This}
			}
			r.entry(call)
		})
	case lang.Reduce:
		return r.reduce(a, b)
	default:
		return r.guard(lang.Function, lang.ID(a), func() {
			call := goja.FunctionCall{This: r.decode(a)}
			if !a.IsMissing() {
				check(r.vm.Set("obj", call.This))
			}
			for arg := range b.Doc().Values() {
				call.Arguments = append(call.Arguments, r.decode(arg))
			}
			r.child.result(document.Missing, r.exportResult(r.entry(call)))
		})
	}
}

func (r *runtime) reduce(key, value document.Value) error {
	step := func(phase lang.Phase, f callable) error {
		return r.guard(phase, key, func() {
			value = r.exportResult(f(goja.FunctionCall{This: goja.Undefined(), Arguments: []goja.Value{r.decode(key), r.decode(value)}}))
		})
	}
	err := step(lang.Reduce, r.entry)
	if err == nil && r.finalize != nil {
		err = step(lang.Finalize, r.finalize)
	}
	if err == nil {
		r.child.result(key, value)
	}
	return err
}

func (r *runtime) emit(call goja.FunctionCall) goja.Value {
	if r.phase != lang.Map {
		r.throw(codeEmitOutside, "emit may be called only by map")
	}
	if len(call.Arguments) != 2 {
		r.throw(codeEmitArguments, "emit takes 2 arguments, a key and a value, not %d", len(call.Arguments))
	}
	defer r.release(len(r.exported))
	r.child.result(r.export(call.Arguments[0]), r.export(call.Arguments[1]))
	return goja.Undefined()
}

// check and must carry an error up to guard, as goja carries exceptions.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// throw raises a JavaScript error that, if it is not caught, has the given code.
func (r *runtime) throw(code dberr.Code, format string, args ...any) {
	r.raised, r.raisedCode = must(r.vm.New(r.errorType, r.vm.ToValue(fmt.Sprintf(format, args...)))), code
	panic(r.raised)
}

// guard runs f under the watcher's eye, and turns whatever it throws into an error.
func (r *runtime) guard(phase lang.Phase, subject document.Value, f func()) (err error) {
	r.child.call.Store(&call{phase: phase, subject: subject, vm: r.vm})
	defer func() {
		if thrown := recover(); thrown != nil {
			code, line, problem := r.explain(thrown)
			err = lang.Failure(code, phase, line, subject, problem)
		}
	}()
	if exception := r.vm.Try(f); exception != nil {
		panic(exception)
	}
	return nil
}

func (r *runtime) explain(thrown any) (code dberr.Code, line int, problem string) {
	err, _ := thrown.(error)
	if overflow, ok := err.(*goja.StackOverflowError); ok { //nolint:errorlint // unwrapping an exception runs script code
		return dberr.JSInterpreterFailure, scriptLine(overflow.Stack()), stackOverflow
	}
	if overdue, ok := err.(*goja.InterruptedError); ok { //nolint:errorlint // as above
		return dberr.JSInterpreterFailure, scriptLine(overdue.Stack()), r.child.limits.Overdue()
	}
	exception, ok := errors.AsType[*goja.Exception](err)
	if !ok {
		return dberr.JSInterpreterFailure, 0, fmt.Sprint(thrown)
	}
	switch object, isObject := exception.Value().(*goja.Object); {
	case !isObject:
		code = dberr.UnknownError
	case object == r.raised:
		code = r.raisedCode
	default:
		code = dberr.JSInterpreterFailure
	}
	return code, scriptLine(exception.Stack()), text(exception.Value())
}

// text converts a thrown value, whose toString may throw in turn.
func text(v goja.Value) (s string) {
	defer func() {
		if recover() != nil {
			s = "uncaught exception"
		}
	}()
	return v.String()
}

// scriptLine returns the innermost line that the script's author wrote.
func scriptLine(stack []goja.StackFrame) int {
	for _, frame := range stack {
		switch lang.Phase(frame.SrcName()) {
		case lang.Map, lang.Reduce, lang.Finalize, lang.Function:
			return frame.Position().Line
		}
	}
	return 0
}
