package compile

import (
	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// maxGlobals is the number of bits in compiler.assigned.
const maxGlobals = 64

// A layout counts the slots of a frame.
type layout struct{ slots int }

// A scope is a block's variables. It shares the frame of its parent unless it has another layout.
type scope struct {
	parent    *scope
	layout    *layout
	variables map[string]*variable
	jumpedIn  bool // a switch: running a later statement does not prove that a declaration ran
}

type variable struct {
	slot     int
	function *functionState
	constant bool
	lasting  bool // it outlives a call
	ready    bool // the code being compiled runs after its declaration
	checked  bool // some use may come before that, so it starts absent
}

func newScope(parent *scope, l *layout) *scope {
	return &scope{parent: parent, layout: l, variables: map[string]*variable{}}
}

// declare returns the variable of this scope that is called name, adding it if need be.
func (c *compiler) declare(name string) *variable {
	s := c.scope
	if s.variables[name] == nil {
		s.variables[name] = &variable{slot: s.layout.slots, function: c.function, lasting: c.function.setup}
		s.layout.slots++
	}
	return s.variables[name]
}

// boundNames yields the variables that a name or pattern binds.
func boundNames(target ast.Node, yield func(string)) {
	switch t := target.(type) {
	case *ast.Identifier, *ast.PropertyShort:
		yield(lang.NameOf(t))
	case *ast.AssignExpression:
		boundNames(t.Left, yield)
	case *ast.PropertyKeyed:
		boundNames(t.Value, yield)
	case *ast.ArrayPattern:
		for _, element := range t.Elements {
			boundNames(element, yield)
		}
		boundNames(t.Rest, yield)
	case *ast.ObjectPattern:
		for _, p := range t.Properties {
			boundNames(p, yield)
		}
		boundNames(t.Rest, yield)
	}
}

// resolve returns a declared variable and how many frames up it is, or nil.
func (c *compiler) resolve(name string) (v *variable, hops int) {
	for s := c.scope; ; s = s.parent {
		if s == c.root && s.variables[name] == nil {
			c.importFromScope(name)
		}
		if v := s.variables[name]; v != nil || s == c.root {
			return v, hops
		}
		if s.parent.layout != s.layout {
			hops++
		}
	}
}

// importFromScope declares name if the job's scope has it.
func (c *compiler) importFromScope(name string) {
	given := c.given[name]
	if given.IsMissing() {
		return
	}
	slot := c.root.layout.slots
	c.root.layout.slots++
	c.root.variables[name] = &variable{slot: slot, lasting: true, ready: true}
	evaluate := expr(func(f *frame) value { return f.m.decode(given) })
	if script := c.helpers[name]; script != nil {
		evaluate = c.topLevel(script)
	} else if given.Type() == document.TypeRegex {
		evaluate = c.storedRegExp(name, given)
	}
	c.rootInit = append(c.rootInit, func(f *frame) completion {
		f.vars[slot] = evaluate(f)
		return normal
	})
}

// isBuiltin reports whether n is a name that the script has not given a meaning.
func (c *compiler) isBuiltin(n ast.Expression) bool {
	id, ok := n.(*ast.Identifier)
	if !ok {
		return false
	}
	v, _ := c.resolve(lang.NameOf(id))
	return v == nil && reserved(lang.NameOf(id))
}

func (f *frame) up(hops int) *frame {
	for ; hops > 0; hops-- {
		f = f.parent
	}
	return f
}

func initialized(v value) value {
	if v.kind == kindAbsent {
		panic(giveUp("a variable that has no value yet"))
	}
	return v
}

// local returns the slot of n if it is a variable in the present frame that needs no check.
func (c *compiler) local(n ast.Expression) (slot int, ok bool) {
	if id, isName := n.(*ast.Identifier); isName {
		if v, hops := c.resolve(lang.NameOf(id)); v != nil && hops == 0 && v.ready {
			return v.slot, true
		}
	}
	return 0, false
}

func (c *compiler) read(id *ast.Identifier) expr {
	v, hops := c.resolve(lang.NameOf(id))
	if v == nil {
		return c.readGlobal(id)
	}
	slot := v.slot
	switch {
	case !v.ready:
		v.checked = true
		return func(f *frame) value { return initialized(f.up(hops).vars[slot]) }
	case hops == 0:
		return func(f *frame) value { return f.vars[slot] }
	}
	return func(f *frame) value { return f.up(hops).vars[slot] }
}

func (c *compiler) readGlobal(id *ast.Identifier) expr {
	name := lang.NameOf(id)
	if name == "obj" && c.code.script.Phase == lang.Function {
		return func(f *frame) value { return objectThis(f.m.self) }
	}
	if v, ok := c.builtinValue(name); ok {
		return constant(v)
	}
	slot, ok := c.globals[name]
	if !ok {
		panic(c.decline(id, "the global %s", name))
	}
	if c.assigned&(1<<slot) == 0 {
		panic(c.decline(id, "the global %s, which may keep its value between calls,", name))
	}
	return func(f *frame) value { return initialized(f.m.globals[slot]) }
}

// write compiles an assignment to a variable. Its value has been compiled.
func (c *compiler) write(id *ast.Identifier) store {
	name := lang.NameOf(id)
	v, hops := c.resolve(name)
	switch {
	case v == nil:
		return c.writeGlobal(id)
	case v.constant:
		panic(c.decline(id, "assigning to the constant %s", name))
	case v.lasting && v.function != c.function:
		panic(c.decline(id, "assigning to %s, which keeps its value between calls,", name))
	}
	slot := v.slot
	if v.ready && hops == 0 {
		return func(f *frame, x value) { f.vars[slot] = x }
	}
	v.checked = v.checked || !v.ready
	c.code.mutates = c.code.mutates || v.function != c.function
	return func(f *frame, x value) {
		if f = f.up(hops); f.frozen {
			panic(giveUp("a variable that keeps its value between calls"))
		}
		initialized(f.vars[slot])
		f.vars[slot] = x
	}
}

// writeGlobal allows an undeclared variable, as in `for (i = 0; ...)`. Since
// every read must follow a write in the same call, it carries no state.
func (c *compiler) writeGlobal(id *ast.Identifier) store {
	name := lang.NameOf(id)
	slot, ok := c.globals[name]
	if !ok {
		slot = len(c.globals)
	}
	if c.strict || reserved(name) || slot == maxGlobals || name == "obj" && c.code.script.Phase == lang.Function {
		panic(c.decline(id, "assigning to the global %s", name))
	}
	c.globals[name] = slot
	c.assigned |= 1 << slot
	return func(f *frame, v value) { f.m.globals[slot] = v }
}

// initialize compiles the store of a let, const or parameter into the present scope.
func (c *compiler) initialize(id *ast.Identifier) store {
	v := c.scope.variables[lang.NameOf(id)]
	v.ready = !c.scope.jumpedIn
	slot := v.slot
	return func(f *frame, x value) { f.vars[slot] = x }
}

// checkedSlots returns the slots to be made absent on entering the scope.
func (s *scope) checkedSlots() (slots []int) {
	for _, v := range s.variables {
		if v.checked {
			slots = append(slots, v.slot)
		}
	}
	return slots
}

// scoped compiles body in a new scope. In a loop that makes closures, each
// round needs variables of its own, and so the scope gets a frame.
func (c *compiler) scoped(n ast.Node, repeated bool, body func() stmt) stmt {
	outer := c.scope
	inner := newScope(outer, outer.layout)
	if repeated && c.hasClosures[n] {
		inner.layout = &layout{}
	}
	c.scope = inner
	run := withAbsent(body(), inner)
	c.scope = outer
	if inner.layout == outer.layout {
		return run
	}
	slots := inner.layout.slots
	return func(f *frame) completion { return run(f.m.newFrame(f, slots, f.this)) }
}

func withAbsent(run stmt, s *scope) stmt {
	slots := s.checkedSlots()
	if len(slots) == 0 {
		return run
	}
	return func(f *frame) completion {
		for _, slot := range slots {
			f.vars[slot] = absent
		}
		return run(f)
	}
}
