package compile

import (
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// A round is the body of a loop.
type round struct {
	body  stmt
	broke completion
	line  int
}

// run returns whether the loop goes on, and if not, how it ends.
func (r *round) run(f *frame) (again bool, done completion) {
	f.m.line = r.line
	f.m.step(1)
	return r.after(r.body(f))
}

func (r *round) after(done completion) (again bool, _ completion) {
	switch done {
	case normal, r.broke + 1:
		return true, normal
	case r.broke:
		return false, normal
	}
	return false, done
}

func (c *compiler) round(loop ast.Statement, labels []string, body func() stmt) *round {
	r := &round{line: c.script.Line(loop.Idx0())}
	c.function.loops++
	r.broke = c.within(target{labels: labels, loop: true, bare: true}, func() { r.body = body() })
	c.function.loops--
	return r
}

// loop compiles a for or while loop. If own is not nil, it is the layout of a
// frame that is copied for each round.
func (c *compiler) loop(s ast.Statement, labels []string, testNode, updateNode ast.Expression, body ast.Statement, own *layout) stmt {
	test := condition(func(*frame) bool { return true })
	if testNode != nil {
		test = c.condition(testNode)
	}
	r := c.round(s, labels, func() stmt { return c.statement(body) })
	update := maybe(c, func() expr { return c.optional(updateNode) })
	if slot, ok := c.incremented(updateNode); ok && own == nil {
		return r.counting(slot, c.boundingArray(testNode, slot), test, update)
	}
	next := func(f *frame) *frame {
		fresh := f.m.newFrame(f.parent, own.slots, f.this)
		copy(fresh.vars, f.vars)
		return fresh
	}
	return func(f *frame) completion {
		if own != nil {
			f = next(f)
		}
		for test(f) {
			if again, done := r.run(f); !again {
				return done
			}
			if own != nil {
				f = next(f)
			}
			update(f)
		}
		return normal
	}
}

// incremented returns the slot of i if n is i++ and i is local.
func (c *compiler) incremented(n ast.Expression) (slot int, ok bool) {
	if u, ok := n.(*ast.UnaryExpression); ok && u.Operator == token.INCREMENT {
		return c.local(u.Operand)
	}
	return 0, false
}

// boundingArray returns the slot of a if test is counter < a.length and a is local, or else -1.
func (c *compiler) boundingArray(test ast.Expression, counter int) int {
	less, ok := test.(*ast.BinaryExpression)
	if !ok || less.Operator != token.LESS {
		return -1
	}
	left, isLocal := c.local(less.Left)
	if length, ok := less.Right.(*ast.DotExpression); ok && isLocal && left == counter && length.Identifier.Name == "length" {
		if array, ok := c.local(length.Left); ok {
			return array
		}
	}
	return -1
}

// counting is the commonest loop, with no call but that of its body in the usual round.
func (r *round) counting(slot, array int, test condition, update expr) stmt {
	return func(f *frame) completion {
		for m, counter := f.m, &f.vars[slot]; ; {
			if array >= 0 && counter.kind == kindNumber && f.vars[array].is(classArray) {
				if !(counter.num < float64(len(f.vars[array].object().items))) {
					return normal
				}
			} else if !test(f) {
				return normal
			}
			m.line = r.line
			m.step(1)
			if done := r.body(f); done != normal {
				if again, done := r.after(done); !again {
					return done
				}
			}
			if counter.kind == kindNumber {
				counter.num++
			} else {
				update(f)
			}
		}
	}
}

func (c *compiler) forStatement(s *ast.ForStatement, labels []string) stmt {
	_, lexical := s.Initializer.(*ast.ForLoopInitializerLexicalDecl)
	return c.scoped(s, lexical, func() stmt {
		var steps []stmt
		switch start := s.Initializer.(type) {
		case *ast.ForLoopInitializerExpression:
			steps = append(steps, c.effect(start.Expression))
		case *ast.ForLoopInitializerVarDeclList:
			steps = append(steps, c.bindings(start.List, false))
		case *ast.ForLoopInitializerLexicalDecl:
			c.declareLexical(&start.LexicalDeclaration)
			steps = append(steps, c.bindings(start.LexicalDeclaration.List, true))
		}
		var own *layout
		if c.scope.layout != c.scope.parent.layout {
			own = c.scope.layout
		}
		return sequence(append(steps, c.loop(s, labels, s.Test, s.Update, s.Body, own)))
	})
}

func (c *compiler) doWhile(s *ast.DoWhileStatement, labels []string) stmt {
	r := c.round(s, labels, func() stmt { return c.statement(s.Body) })
	test := maybe(c, func() condition { return c.condition(s.Test) })
	return func(f *frame) completion {
		for {
			if again, done := r.run(f); !again || !test(f) {
				return done
			}
		}
	}
}

// each compiles what for-in and for-of share. A round takes its item from Machine.result.
func (c *compiler) each(s ast.Statement, labels []string, into ast.ForInto, sourceNode ast.Expression, body ast.Statement) (source expr, r *round) {
	declaration, lexical := into.(*ast.ForDeclaration)
	declare := func() {
		if lexical {
			boundNames(declaration.Target, func(name string) { c.declare(name).constant = declaration.IsConst })
		}
	}
	// The source sees the loop's variables, which have no value yet.
	evaluate := c.scoped(s, false, func() stmt {
		declare()
		return c.statement(&ast.ReturnStatement{Argument: sourceNode})
	})
	source = func(f *frame) value {
		evaluate(f)
		return f.m.result
	}
	return source, c.round(s, labels, func() stmt {
		// A closure in the source, which runs once, cannot keep a round's variables.
		return c.scoped(s, lexical && (c.hasClosures[body] || lang.Contains(into, lang.IsFunction)), func() stmt {
			declare()
			var assign store
			var target ast.Expression
			switch into := into.(type) {
			case *ast.ForDeclaration:
				target, assign = into.Target, c.pattern(into.Target, c.initialize)
			case *ast.ForIntoExpression:
				target, assign = into.Expression, c.pattern(into.Expression, c.write)
			case *ast.ForIntoVar:
				if into.Binding.Initializer != nil {
					panic(c.unsupported(into))
				}
				target, assign = into.Binding.Target, c.pattern(into.Binding.Target, c.write)
			}
			run := c.statement(body)
			if slot, ok := c.local(target); ok {
				return func(f *frame) completion {
					f.vars[slot] = f.m.result
					return run(f)
				}
			}
			return func(f *frame) completion {
				assign(f, f.m.result)
				return run(f)
			}
		})
	})
}

func (c *compiler) forIn(s *ast.ForInStatement, labels []string) stmt {
	source, r := c.each(s, labels, s.Into, s.Source, s.Body)
	return func(f *frame) completion {
		m, v := f.m, source(f)
		base := len(m.stack)
		m.enumerate(v, func(name string, _ value) { m.push(str(name)) })
		again, done := true, normal
		for names := m.stack[base:]; again && len(names) > 0; names = names[1:] {
			if !m.hasOwn(v, names[0].str()) {
				panic(giveUp("a property deleted during for-in"))
			}
			m.result = names[0]
			again, done = r.run(f)
		}
		if v.is(classArray) && len(v.object().items) != len(m.stack)-base {
			panic(giveUp("an array that grew during for-in"))
		}
		m.stack = m.stack[:base]
		return done
	}
}

func (c *compiler) forOf(s *ast.ForOfStatement, labels []string) stmt {
	source, r := c.each(s, labels, s.Into, s.Source, s.Body)
	return func(f *frame) (done completion) {
		m, v := f.m, source(f)
		if v.is(classArray) {
			for i, again := 0, true; again && i < len(v.object().items); i++ {
				m.result = v.object().items[i]
				again, done = r.run(f)
			}
			return done
		}
		m.iterate(v, func(item value) (again bool) {
			f.m.result = item
			again, done = r.run(f)
			return again
		})
		return done
	}
}
