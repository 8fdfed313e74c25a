// Package compile turns JavaScript into Go closures that run in the server.
//
// It is exact or it abstains. Syntax and built-ins that it lacks are declined
// by Compile. A rare value, an exception, deep recursion or a large allocation
// makes one call give up, before it has had any effect, for the interpreter to
// run. Every loop, call and built-in counts its steps, and memory is charged
// before it is allocated.
package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// Scope holds a job's global variables.
type Scope struct {
	Values document.Doc
	// Functions has those of the values that are code, parsed.
	Functions map[string]*lang.Script
}

// Code is a compiled script. Any number of machines may share it.
type Code struct {
	script  *lang.Script
	scope   document.Doc
	setUp   func(*Machine) value // returns the function to call
	direct  []shape              // keys and values in turn, if the script does nothing but emit them
	picked  []string             // the names of properties that it reads, by slot
	globals int
	mutates bool // it may change an object, or a variable of an enclosing function
}

// declined is what the compiler panics with.
type declined struct{ reason string }

func (d declined) Error() string { return d.reason }

type (
	expr      func(*frame) value
	condition func(*frame) bool
	// A store assigns to a variable, property or pattern.
	store func(*frame, value)
)

type compiler struct {
	code   *Code
	script *lang.Script // the one being compiled: the code's, or a function of the scope

	given   map[string]document.Value // the scope
	helpers map[string]*lang.Script

	root        *scope
	rootInit    []stmt // evaluates those of the scope's variables that are used
	scope       *scope
	function    *functionState
	hasClosures map[ast.Node]bool // the nodes with a function under them

	globals  map[string]int // slots of undeclared variables
	assigned uint64         // those that are certain to have been assigned in this call by now
	strict   bool

	natives     map[string]*object
	plainEmits  map[*ast.CallExpression]bool
	patternSize int // of all regular expressions so far
	// A method that no built-in has is accepted only if the script defines a property by its name.
	unknownMethods []declined
	unknownNames   []string
	definedNames   map[string]bool
}

// Compile returns the code for a script that has no syntax errors, or an
// error that names the construct it declines and its line.
func Compile(script *lang.Script, scope Scope) (code *Code, err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case declined:
			code, err = nil, failure
		default:
			code, err = nil, fmt.Errorf("an internal error in compiling %s: %v", script.Phase, failure)
		}
	}()
	c := &compiler{
		code: &Code{script: script, scope: scope.Values}, helpers: scope.Functions,
		root: newScope(nil, &layout{}), globals: map[string]int{}, hasClosures: map[ast.Node]bool{},
		natives: map[string]*object{}, definedNames: map[string]bool{}, plainEmits: map[*ast.CallExpression]bool{},
	}
	c.given = maps.Collect(scope.Values.All())
	entry := c.topLevel(script)
	for i, name := range c.unknownNames {
		if !c.definedNames[name] {
			return nil, c.unknownMethods[i]
		}
	}
	initialize, slots := sequence(c.rootInit), c.root.layout.slots
	c.code.globals, c.code.direct = len(c.globals), c.directEmits(script)
	c.code.setUp = func(m *Machine) value {
		root := m.newFrame(nil, slots, undefined)
		initialize(root)
		if script.Setup != nil {
			return m.run(entry(root).object(), undefined, nil)
		}
		return entry(root)
	}
	return c.code, nil
}

// topLevel compiles a script's outermost function, wherever the compiler is.
func (c *compiler) topLevel(script *lang.Script) expr {
	outerScript, scope, function, assigned := c.script, c.scope, c.function, c.assigned
	defer func() {
		c.script, c.scope, c.function, c.assigned = outerScript, scope, function, assigned
	}()

	outermost := script.Entry
	if script.Setup != nil {
		outermost = withoutUnusedFunctions(script.Setup)
	}
	c.script, c.scope, c.function, c.assigned = script, c.root, &functionState{}, 0
	var above []ast.Node
	lang.Walk(outermost, func(n ast.Node, depth int) bool {
		above = append(above[:depth-1], n)
		for i := depth - 2; lang.IsFunction(n) && i >= 0 && !c.hasClosures[above[i]]; i-- {
			c.hasClosures[above[i]] = true
		}
		if s, ok := n.(*ast.StringLiteral); ok && s.Value == "use strict" {
			c.strict = true
		}
		return true
	})
	return c.closure(outermost, false)
}

// withoutUnusedFunctions leaves out of a job file the functions that its
// result does not lead to, so that what reduce uses cannot hold map back.
func withoutUnusedFunctions(setup *ast.FunctionLiteral) *ast.FunctionLiteral {
	declaredName := func(s ast.Statement) string {
		if d, ok := s.(*ast.FunctionDeclaration); ok {
			return lang.NameOf(d.Function.Name)
		}
		if b := lang.Bindings(s); len(b) == 1 && lang.IsFunction(b[0].Initializer) {
			return lang.NameOf(b[0].Target)
		}
		return ""
	}
	unused := map[string][]ast.Statement{}
	for _, s := range setup.Body.List {
		unused[declaredName(s)] = append(unused[declaredName(s)], s)
	}
	for names := []string{""}; len(names) > 0; names = names[1:] {
		statements := unused[names[0]]
		delete(unused, names[0])
		for _, s := range statements {
			lang.Walk(s, func(n ast.Node, _ int) bool {
				if name := lang.NameOf(n); unused[name] != nil {
					names = append(names, name)
				}
				return true
			})
		}
	}
	pruned, body := *setup, *setup.Body
	body.List = slices.DeleteFunc(slices.Clone(body.List), func(s ast.Statement) bool { return unused[declaredName(s)] != nil })
	pruned.Body = &body
	return &pruned
}

// decline returns what to panic with.
func (c *compiler) decline(n ast.Node, format string, args ...any) declined {
	return declined{fmt.Sprintf("%s at line %d of %s", fmt.Sprintf(format, args...), c.script.Line(n.Idx0()), c.script.Phase)}
}

// unsupported declines a kind of node.
func (c *compiler) unsupported(n ast.Node) declined {
	switch n.(type) {
	case *ast.ClassLiteral, *ast.ClassDeclaration:
		return c.decline(n, "a class")
	case *ast.WithStatement:
		return c.decline(n, "a with statement")
	}
	return c.decline(n, "the syntax %s", strings.TrimPrefix(fmt.Sprintf("%T", n), "*ast."))
}

// maybe compiles code that may not run, or not to its end.
func maybe[T any](c *compiler, compile func() T) T {
	before := c.assigned
	defer func() { c.assigned = before }()
	return compile()
}
