package compile

import (
	"strings"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// methods has the built-in methods of each class.
var methods = [classCount]map[string]builtin{
	classString: stringMethods, classNumber: numberMethods, classBool: {"toString": toStringMethod},
	classPlain: objectMethods, classArray: arrayMethods, classSparse: {"fill": arrayFill},
	classFunction: functionMethods, classDate: dateMethods, classRegExp: regExpMethods,
	classSet: setMethods, classMap: mapMethods,
	classInteger: integerMethods, classObjectID: objectIDMethods, classBoxed: {"toString": toStringMethod},
}

// prototypes are those whose methods scripts may borrow.
var prototypes = map[string]class{"Array": classArray, "Object": classPlain, "String": classString}

// mutates reports whether a built-in by this name changes an object.
func mutates(name string) bool {
	switch name {
	case "push", "pop", "shift", "unshift", "splice", "sort", "reverse", "fill", "add", "delete", "clear", "assign":
		return true
	}
	return strings.HasPrefix(name, "set")
}

// reserved reports whether name is a global that this package knows.
func reserved(name string) bool {
	_, isConstant := constants[name]
	return isConstant || functions[name] != nil || constructors[name] != nil || instances[name] != nil ||
		name == "Math" || name == "JSON" || name == "arguments"
}

// builtinPath returns a name such as Math.max if n spells one, and otherwise "".
// It stops short of a method that is called on a built-in function.
func (c *compiler) builtinPath(n ast.Expression) string {
	if c.isBuiltin(n) {
		return lang.NameOf(n)
	}
	dot, ok := n.(*ast.DotExpression)
	if !ok {
		return ""
	}
	// No path has more than three parts, which keeps long chains linear.
	if inner, ok := dot.Left.(*ast.DotExpression); ok && !c.isBuiltin(inner.Left) {
		return ""
	}
	left, name := c.builtinPath(dot.Left), lang.NameOf(&dot.Identifier)
	if _, isConstant := constants[left]; left == "" || isConstant || functionMethods[name] != nil {
		return ""
	}
	return left + "." + name
}

// builtinValue returns the value of a path. Functions are the same object each time.
func (c *compiler) builtinValue(path string) (value, bool) {
	if v, ok := constants[path]; ok {
		return v, true
	}
	c.code.mutates = c.code.mutates || mutates(path[strings.LastIndexByte(path, '.')+1:])
	o := &object{class: classFunction, frozen: true, native: functions[path]}
	if owner, name, ok := strings.Cut(path, ".prototype."); ok && o.native == nil {
		o.native = borrowed(prototypes[owner], name)
	}
	switch {
	case path == "Math":
		o.class = classNone
	case o.native == nil || path == "emit" && c.code.script.Phase != lang.Map:
		return undefined, false
	}
	if c.natives[path] == nil {
		c.natives[path] = o
	}
	return c.natives[path].value(), true
}

// borrowed returns a method that checks its receiver, or nil.
func borrowed(receiver class, name string) builtin {
	method := methods[receiver][name]
	if method == nil {
		return nil
	}
	return func(m *Machine, this value, args arguments) value {
		if this.class() != receiver || name == "toString" {
			panic(giveUp("a method of another class"))
		}
		return method(m, this, args)
	}
}

// plainEmit compiles n if it is a plain call of emit, and otherwise returns nil.
func (c *compiler) plainEmit(n *ast.CallExpression) stmt {
	if c.code.script.Phase != lang.Map || len(n.ArgumentList) != 2 || c.builtinPath(n.Callee) != "emit" {
		return nil
	}
	for _, arg := range n.ArgumentList {
		if _, ok := arg.(*ast.SpreadElement); ok {
			return nil
		}
	}
	c.plainEmits[n] = true
	key, v := c.expression(n.ArgumentList[0]), c.expression(n.ArgumentList[1])
	if s, ok := c.shapeOf(n.ArgumentList[1]); ok && !s.constant.IsMissing() {
		encoded := s.constant
		return func(f *frame) completion {
			f.m.emitKey(key(f)).Value = encoded
			return normal
		}
	}
	return func(f *frame) completion {
		f.m.emit(key(f), v(f))
		return normal
	}
}

func (c *compiler) call(n *ast.CallExpression) expr {
	if emit := c.plainEmit(n); emit != nil {
		return func(f *frame) value {
			emit(f)
			return undefined
		}
	}
	switch callee := n.Callee.(type) {
	case *ast.DotExpression:
		if c.builtinPath(callee) == "" {
			return c.methodCall(callee, n.ArgumentList)
		}
	case *ast.BracketExpression:
		object, key, push := c.expression(callee.Left), c.expression(callee.Member), c.list(n.ArgumentList)
		return func(f *frame) value {
			this := object(f)
			if this.kind == kindAbsent {
				return this
			}
			return f.m.invoke(callable(f.m.getIndex(this, key(f))), this, push(f))
		}
	case *ast.Optional, *ast.OptionalChain:
		panic(c.decline(n, "an optional call"))
	}
	callee, push := c.expression(n.Callee), c.list(n.ArgumentList)
	return func(f *frame) value { return f.m.invoke(callable(callee(f)), undefined, push(f)) }
}

func (c *compiler) methodCall(callee *ast.DotExpression, args []ast.Expression) expr {
	name := lang.NameOf(&callee.Identifier)
	var byClass [classCount]builtin
	known := false
	for class, table := range methods {
		byClass[class] = table[name]
		known = known || table[name] != nil
	}
	if !known {
		c.unknownNames = append(c.unknownNames, name)
		c.unknownMethods = append(c.unknownMethods, c.decline(&callee.Identifier, "the method %s", name))
	}
	c.code.mutates = c.code.mutates || !known || mutates(name)
	object, push, line := c.expression(callee.Left), c.list(args), c.script.Line(callee.Identifier.Idx)
	return func(f *frame) value {
		m, this := f.m, object(f)
		class := this.class()
		method := byClass[class]
		if class == classPlain {
			if own := m.own(this.object(), name); own.kind != kindAbsent {
				return m.invoke(callable(own), this, push(f))
			}
			if this.object().bare {
				method = nil
			}
		}
		if method == nil {
			if this.kind == kindAbsent {
				return this
			}
			panic(giveUp("a method that this value may lack"))
		}
		base := push(f)
		m.line = line
		return m.callBuiltin(method, this, class, base)
	}
}

// callBuiltin calls a method with the arguments above base on the stack, and pops them.
func (m *Machine) callBuiltin(method builtin, this value, chosenFor class, base int) value {
	if this.class() != chosenFor {
		panic(giveUp("an array that its method's arguments gave holes"))
	}
	m.step(1)
	result := method(m, this, m.stack[base:])
	m.stack = m.stack[:base]
	return result
}

func (c *compiler) construct(n *ast.NewExpression) expr {
	construct := constructors[c.builtinPath(n.Callee)]
	if construct == nil {
		panic(c.decline(n, "%s", strings.TrimSpace("new "+lang.NameOf(n.Callee))))
	}
	push := c.list(n.ArgumentList)
	return func(f *frame) value { return f.m.callBuiltin(construct, undefined, classNone, push(f)) }
}
