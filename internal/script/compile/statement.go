package compile

import (
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// A completion says how a statement ended. Beyond these, each enclosing
// target has one for break and one for continue.
type completion int

const (
	normal   completion = iota
	returned            // with Machine.result
	firstJump
)

type stmt func(*frame) completion

// A target is a statement that break or continue can leave.
type target struct {
	labels     []string
	loop, bare bool // bare: a break without a label leaves it
}

func sequence(steps []stmt) stmt {
	if len(steps) == 1 {
		return steps[0]
	}
	return func(f *frame) completion {
		for _, step := range steps {
			if done := step(f); done != normal {
				return done
			}
		}
		return normal
	}
}

func (c *compiler) statements(list []ast.Statement) (steps []stmt) {
	for _, s := range list {
		if _, hoisted := s.(*ast.FunctionDeclaration); !hoisted {
			steps = append(steps, c.statement(s))
		}
	}
	return steps
}

func (c *compiler) statement(s ast.Statement, labels ...string) stmt {
	switch s := s.(type) {
	case nil, *ast.EmptyStatement:
		return sequence(nil)
	case *ast.ExpressionStatement:
		return c.effect(s.Expression)
	case *ast.VariableStatement:
		return c.bindings(s.List, false)
	case *ast.LexicalDeclaration:
		return c.bindings(s.List, true)
	case *ast.BlockStatement:
		return c.block(s)
	case *ast.IfStatement:
		return c.ifStatement(s)
	case *ast.ReturnStatement:
		result := c.optional(s.Argument)
		return func(f *frame) completion {
			f.m.result = result(f)
			return returned
		}
	case *ast.BranchStatement:
		done := c.jump(s)
		return func(*frame) completion { return done }
	case *ast.LabelledStatement:
		return c.labelled(s, labels)
	case *ast.SwitchStatement:
		return c.switchStatement(s)
	case *ast.ThrowStatement:
		return func(*frame) completion { panic(giveUp("an exception")) }
	case *ast.TryStatement:
		return c.tryStatement(s)
	case *ast.ForStatement:
		return c.forStatement(s, labels)
	case *ast.WhileStatement:
		return c.loop(s, labels, s.Test, nil, s.Body, nil)
	case *ast.DoWhileStatement:
		return c.doWhile(s, labels)
	case *ast.ForInStatement:
		return c.forIn(s, labels)
	case *ast.ForOfStatement:
		return c.forOf(s, labels)
	}
	panic(c.unsupported(s))
}

// effect compiles an expression whose value is not wanted.
func (c *compiler) effect(n ast.Expression) stmt {
	if call, ok := n.(*ast.CallExpression); ok {
		if emit := c.plainEmit(call); emit != nil {
			return emit
		}
	}
	evaluate := c.expression(n)
	return func(f *frame) completion {
		evaluate(f)
		return normal
	}
}

func (c *compiler) declareLexical(d *ast.LexicalDeclaration) {
	for _, b := range d.List {
		boundNames(b.Target, func(name string) { c.declare(name).constant = d.Token == token.CONST })
	}
}

func (c *compiler) bindings(list []*ast.Binding, lexical bool) stmt {
	var steps []stmt
	bind := c.write
	if lexical {
		bind = c.initialize
	}
	for _, b := range list {
		if b.Initializer == nil && !lexical {
			continue
		}
		evaluate := c.optional(b.Initializer)
		assign := c.pattern(b.Target, bind)
		if slot, ok := c.local(b.Target); ok {
			steps = append(steps, func(f *frame) completion {
				f.vars[slot] = evaluate(f)
				return normal
			})
			continue
		}
		steps = append(steps, func(f *frame) completion {
			assign(f, evaluate(f))
			return normal
		})
	}
	return sequence(steps)
}

func declaresLexically(s ast.Statement) bool {
	switch s.(type) {
	case *ast.LexicalDeclaration, *ast.FunctionDeclaration:
		return true
	}
	return false
}

func (c *compiler) block(b *ast.BlockStatement) stmt {
	repeated := c.function.loops > 0 && slices.ContainsFunc(b.List, declaresLexically)
	return c.scoped(b, repeated, func() stmt { return sequence(append(c.hoist(b.List, false), c.statements(b.List)...)) })
}

func (c *compiler) ifStatement(s *ast.IfStatement) stmt {
	test := c.condition(s.Test)
	before := c.assigned
	then := c.statement(s.Consequent)
	afterThen := c.assigned
	c.assigned = before
	otherwise := c.statement(s.Alternate)
	c.assigned &= afterThen
	if s.Alternate == nil {
		return func(f *frame) completion {
			if test(f) {
				return then(f)
			}
			return normal
		}
	}
	return func(f *frame) completion {
		if test(f) {
			return then(f)
		}
		return otherwise(f)
	}
}

// within compiles code inside t, and returns the completion of a break from it. That of continue is the next.
func (c *compiler) within(t target, compile func()) (broke completion) {
	fn, before := c.function, c.assigned
	broke = firstJump + 2*completion(len(fn.targets))
	fn.targets = append(fn.targets, t)
	compile()
	fn.targets, c.assigned = fn.targets[:len(fn.targets)-1], before
	return broke
}

func (c *compiler) jump(s *ast.BranchStatement) completion {
	continues := s.Token == token.CONTINUE
	for i, t := range slices.Backward(c.function.targets) {
		if s.Label == nil && !t.bare || s.Label != nil && !slices.Contains(t.labels, lang.NameOf(s.Label)) || continues && !t.loop {
			continue
		}
		if continues {
			return firstJump + 2*completion(i) + 1
		}
		return firstJump + 2*completion(i)
	}
	panic(c.unsupported(s))
}

// catching ends a break at the statement that it leaves.
func catching(broke completion, body stmt) stmt {
	return func(f *frame) completion {
		if done := body(f); done != broke {
			return done
		}
		return normal
	}
}

func (c *compiler) labelled(s *ast.LabelledStatement, labels []string) stmt {
	labels = append(labels, lang.NameOf(s.Label))
	var body stmt
	broke := c.within(target{labels: labels}, func() { body = c.statement(s.Statement, labels...) })
	return catching(broke, body)
}

func (c *compiler) switchStatement(s *ast.SwitchStatement) stmt {
	subject := c.expression(s.Discriminant)
	slot := c.scope.layout.slots
	c.scope.layout.slots++
	outer := c.scope.layout
	var all []ast.Statement
	for _, arm := range s.Body {
		all = append(all, arm.Consequent...)
	}
	var body stmt
	broke := c.within(target{bare: true}, func() {
		body = c.scoped(s, c.function.loops > 0 && slices.ContainsFunc(all, declaresLexically), func() stmt {
			c.scope.jumpedIn = true
			hops := 0
			if c.scope.layout != outer {
				hops = 1
			}
			hoisted := c.hoist(all, false)
			return sequence(append(hoisted, c.cases(s, func(f *frame) value { return f.up(hops).vars[slot] })))
		})
	})
	return catching(broke, func(f *frame) completion {
		f.vars[slot] = subject(f)
		return body(f)
	})
}

func (c *compiler) cases(s *ast.SwitchStatement, subject expr) stmt {
	tests, arms := make([]expr, len(s.Body)), make([]stmt, len(s.Body))
	fallback := len(arms)
	for i, arm := range s.Body {
		if arm.Test == nil {
			fallback = i
		} else {
			tests[i] = maybe(c, func() expr { return c.expression(arm.Test) })
		}
		arms[i] = maybe(c, func() stmt { return sequence(c.statements(arm.Consequent)) })
	}
	return func(f *frame) completion {
		first, v := fallback, subject(f)
		for i, test := range tests {
			if test != nil && f.m.strictEquals(v, test(f)) {
				first = i
				break
			}
		}
		for _, arm := range arms[first:] {
			if done := arm(f); done != normal {
				return done
			}
		}
		return normal
	}
}

// tryStatement never runs the handler, since an exception makes the call give
// up. It compiles it all the same, to decline one that keeps state.
func (c *compiler) tryStatement(s *ast.TryStatement) stmt {
	body := maybe(c, func() stmt { return c.block(s.Body) })
	if s.Catch != nil {
		maybe(c, func() stmt {
			return c.scoped(s.Catch, false, func() stmt {
				boundNames(s.Catch.Parameter, func(name string) { c.declare(name).ready = true })
				return c.block(s.Catch.Body)
			})
		})
	}
	if s.Finally == nil {
		return body
	}
	finally := c.block(s.Finally)
	return func(f *frame) completion {
		done := body(f)
		result := f.m.result
		if overriding := finally(f); overriding != normal {
			return overriding
		}
		f.m.result = result
		return done
	}
}
