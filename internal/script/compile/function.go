package compile

import (
	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/script/lang"
)

type function struct {
	slots     int
	arguments int  // the first slots, which a call fills
	rest      bool // the next slot gets the other arguments
	self      int  // the slot of a function expression's own name, or -1
	arrow     bool
	captured  bool // closures may keep its frame
	body      stmt
	result    expr // replaces body if that only returns this
}

// functionState is what the compiler tracks inside one function.
type functionState struct {
	setup   bool // it runs once, and its variables last
	loops   int
	targets []target
}

// A builtin is a function written in Go. It must not keep args.
type builtin func(m *Machine, this value, args arguments) value

type arguments []value

func (a arguments) at(i int) value {
	if i < len(a) {
		return a[i]
	}
	return undefined
}

// closure compiles a function or arrow function to the code that creates it.
func (c *compiler) closure(n ast.Expression, declared bool) expr {
	_, arrow := n.(*ast.ArrowFunctionLiteral)
	literal := lang.AsFunction(n)
	if literal.Async || literal.Generator {
		panic(c.decline(n, "a generator or async function"))
	}
	outerScope, outerFunction := c.scope, c.function
	c.function = &functionState{setup: c.scope == c.root && c.script.Setup != nil}
	c.scope = newScope(outerScope, &layout{})
	fn := &function{self: -1, arrow: arrow, captured: c.hasClosures[n]}
	maybe(c, func() *function { return c.functionBody(fn, literal, declared) })
	c.scope, c.function = outerScope, outerFunction
	return func(f *frame) value {
		o := f.m.newObject(classFunction)
		o.function, o.env, o.native = fn, f, nil
		return o.value()
	}
}

func (c *compiler) functionBody(fn *function, literal *ast.FunctionLiteral, declared bool) *function {
	list, frame := literal.ParameterList, c.scope.layout
	fn.arguments, fn.rest = len(list.List), list.Rest != nil
	frame.slots = fn.arguments
	if fn.rest {
		frame.slots++
	}
	if literal.Name != nil && !declared {
		self := c.declare(lang.NameOf(literal.Name))
		self.constant, self.ready, fn.self = true, true, self.slot
		c.scope = newScope(c.scope, frame)
	}
	steps := c.parameters(list)
	simple := len(steps) == 0
	for _, declaration := range literal.DeclarationList {
		for _, b := range declaration.List {
			boundNames(b.Target, func(name string) {
				if name == "arguments" || !simple && c.scope.variables[name] != nil && c.scope.variables[name].slot < fn.arguments {
					panic(c.decline(b, "declaring %s again", name))
				}
				c.declare(name).ready = true
			})
		}
	}
	if statements := literal.Body.List; simple && len(statements) == 1 {
		if r, ok := statements[0].(*ast.ReturnStatement); ok && r.Argument != nil {
			fn.result = c.expression(r.Argument)
		}
	}
	if fn.result == nil {
		steps = append(steps, c.hoist(literal.Body.List, true)...)
		fn.body = withAbsent(sequence(append(steps, c.statements(literal.Body.List)...)), c.scope)
	}
	fn.slots = frame.slots
	return fn
}

// parameters declares the parameters, and returns the code that gives those
// with defaults and patterns their values.
func (c *compiler) parameters(list *ast.ParameterList) (steps []stmt) {
	bindings := list.List
	if list.Rest != nil {
		bindings = append(bindings[:len(bindings):len(bindings)], &ast.Binding{Target: list.Rest.(ast.BindingTarget)})
	}
	for _, b := range bindings {
		boundNames(b.Target, func(name string) { c.scope.variables[name] = &variable{slot: -1} })
	}
	for i, b := range bindings {
		if name := lang.NameOf(b.Target); name != "" && b.Initializer == nil {
			c.scope.variables[name] = &variable{slot: i, function: c.function, ready: true}
			continue
		}
		// A default may name only earlier parameters, or it is declined here.
		c.refuseLaterParameters(b.Initializer, nil)
		c.refuseLaterParameters(b.Target, b.Target)
		boundNames(b.Target, func(name string) {
			delete(c.scope.variables, name)
			c.declare(name)
		})
		assign := c.withDefault(b.Initializer, func() store { return c.pattern(b.Target, c.initialize) })
		steps = append(steps, func(f *frame) completion {
			assign(f, f.vars[i])
			return normal
		})
	}
	return steps
}

// refuseLaterParameters declines a closure in n, and any parameter without a value yet but those that own binds.
func (c *compiler) refuseLaterParameters(n ast.Node, own ast.Node) {
	mine := map[string]bool{}
	boundNames(own, func(name string) { mine[name] = true })
	if lang.Contains(n, func(n ast.Node) bool {
		v := c.scope.variables[lang.NameOf(n)]
		return lang.IsFunction(n) || v != nil && v.slot < 0 && !mine[lang.NameOf(n)]
	}) {
		panic(c.decline(n, "this default parameter"))
	}
}

// hoist declares what statements declare for their block, and returns the code that creates its functions.
func (c *compiler) hoist(statements []ast.Statement, functionLevel bool) (steps []stmt) {
	var functions []*ast.FunctionLiteral
	for _, s := range statements {
		switch s := s.(type) {
		case *ast.LexicalDeclaration:
			c.declareLexical(s)
		case *ast.FunctionDeclaration:
			name := lang.NameOf(s.Function.Name)
			// Whether it is also visible outside its block depends on the dialect.
			if outer, _ := c.resolve(name); !functionLevel && (outer != nil || reserved(name)) {
				panic(c.decline(s, "a function in a block that hides %s", name))
			}
			c.declare(name).ready = true
			functions = append(functions, s.Function)
		}
	}
	for _, literal := range functions {
		slot, create := c.scope.variables[lang.NameOf(literal.Name)].slot, c.closure(literal, true)
		steps = append(steps, func(f *frame) completion {
			f.vars[slot] = create(f)
			return normal
		})
	}
	return steps
}

// run calls a closure.
func (m *Machine) run(callee *object, this value, args []value) (result value) {
	fn := callee.function
	m.enter()
	if fn.arrow {
		this = callee.env.this
	}
	below := m.topFrame
	f := m.newFrame(callee.env, fn.slots, this)
	given := args[:min(fn.arguments, len(args))]
	for i, vars := 0, f.vars; i < len(vars); i++ {
		v := undefined
		if i < len(given) {
			v = given[i]
		}
		vars[i] = v
	}
	if fn.rest {
		f.vars[fn.arguments] = m.newArray(args[len(given):]...).value()
	}
	if fn.self >= 0 {
		f.vars[fn.self] = callee.value()
	}
	if fn.result != nil {
		result = fn.result(f)
	} else if fn.body(f) == returned {
		result = m.result
	}
	if !fn.captured && m.topFrame == below+1 {
		m.topFrame = below
	}
	m.depth--
	return result
}

// callable returns v, which is about to be called.
func callable(v value) *object {
	if !v.is(classFunction) {
		panic(giveUp("calling something that is not a function"))
	}
	return v.object()
}

// invoke calls a function with the arguments above base on the stack, and pops them.
func (m *Machine) invoke(callee *object, this value, base int) (result value) {
	if callee.native == nil {
		result = m.run(callee, this, m.stack[base:])
	} else {
		m.enter()
		result = callee.native(m, this, m.stack[base:])
		m.depth--
	}
	m.stack = m.stack[:base]
	return result
}

// call is invoke for built-ins that call back.
func (m *Machine) call(callee *object, this value, args ...value) value {
	if callee.native == nil {
		return m.run(callee, this, args)
	}
	base := len(m.stack)
	m.stack = append(grow(m, m.stack, len(args)), args...)
	return m.invoke(callee, this, base)
}

// objectThis gives up on a `this` that sloppy mode would box or replace.
func objectThis(this value) value {
	if this.kind != kindObject {
		panic(giveUp("a `this` that is not an object"))
	}
	return this
}

var functionMethods = map[string]builtin{
	"call": func(m *Machine, this value, args arguments) value {
		return m.call(this.object(), args.at(0), args[min(1, len(args)):]...)
	},
	"apply": func(m *Machine, this value, args arguments) value {
		if args.at(1).nullish() {
			return m.call(this.object(), args.at(0))
		}
		items := arrayOf(args[1]).items
		m.step(len(items))
		return m.call(this.object(), args[0], items...)
	},
	"bind": func(m *Machine, this value, args arguments) value {
		bound := m.newObject(classFunction)
		m.extend(bound, args)
		m.hold(32)
		bound.function = nil
		bound.native = func(m *Machine, _ value, args arguments) value {
			base := len(m.stack)
			for _, list := range [][]value{bound.items[min(1, len(bound.items)):], args} {
				m.stack = append(grow(m, m.stack, len(list)), list...)
			}
			return m.invoke(this.object(), arguments(bound.items).at(0), base)
		}
		return bound.value()
	},
}
