package fold

import (
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// apply runs a function that is written in place or is a helper, and returns its result.
func (a *analysis) apply(n ast.Expression, args ...*term) *term {
	function := lang.AsFunction(n)
	if helper := a.helpers[lang.NameOf(n)]; helper != nil {
		function = helper
	}
	require(function != nil && !function.Async && !function.Generator && function.ParameterList.Rest == nil)
	defer a.enter()()
	for _, declaration := range function.DeclarationList {
		for _, b := range declaration.List {
			a.bind(b.Target, &term{})
		}
	}
	require(len(function.ParameterList.List) <= len(args))
	for i, parameter := range function.ParameterList.List {
		require(parameter.Initializer == nil)
		a.bind(parameter.Target, args[i])
	}
	for _, s := range function.Body.List {
		d, hoisted := s.(*ast.FunctionDeclaration)
		require(!hoisted || a.helpers[lang.NameOf(d.Function.Name)] != nil)
	}
	for _, s := range function.Body.List {
		if r, ok := s.(*ast.ReturnStatement); ok {
			return a.evaluate(r.Argument)
		}
		a.execute(s)
	}
	return &term{}
}

// bind declares the names of a target in the present scope.
func (a *analysis) bind(target ast.Expression, t *term) {
	a.destructure(target, t, func(name string, t *term) { a.scope.cells[name] = a.newCell(t) })
}

// assign stores to the existing names of a target.
func (a *analysis) assign(target ast.Expression, t *term) {
	a.destructure(target, t, func(name string, t *term) { a.write(a.variable(name), t) })
}

func (a *analysis) destructure(target ast.Expression, t *term, store func(string, *term)) {
	if list, ok := target.(*ast.ArrayPattern); ok {
		require(t.kind == pair && len(list.Elements) == 2 && list.Rest == nil)
		a.destructure(list.Elements[0], &term{kind: name, path: t.path}, store)
		a.destructure(list.Elements[1], &term{kind: itemEntry, path: t.path}, store)
		return
	}
	pattern, ok := target.(*ast.ObjectPattern)
	if !ok {
		require(lang.NameOf(target) != "")
		store(lang.NameOf(target), t)
		return
	}
	require(pattern.Rest == nil)
	for _, p := range pattern.Properties {
		name, inner := propertyOf(p)
		a.destructure(inner, a.member(t, name), store)
	}
}

// propertyOf returns the parts of a plain property of a literal or pattern.
func propertyOf(p ast.Property) (string, ast.Expression) {
	if short, ok := p.(*ast.PropertyShort); ok && short.Initializer == nil {
		return lang.NameOf(short), &short.Name
	}
	keyed, ok := p.(*ast.PropertyKeyed)
	require(ok && keyed.Kind == ast.PropertyKindValue)
	key, ok := keyed.Key.(*ast.StringLiteral)
	require(ok && !lang.Inherited(key.Value.String()))
	return key.Value.String(), keyed.Value
}

func (a *analysis) declare(list []*ast.Binding, lexical bool) {
	for _, b := range list {
		if a.helpers[lang.NameOf(b.Target)] != nil {
			continue
		}
		if lexical {
			a.bind(b.Target, a.evaluate(b.Initializer))
		} else if b.Initializer != nil {
			a.assign(b.Target, a.evaluate(b.Initializer))
		}
	}
}

func (a *analysis) execute(s ast.Statement) {
	a.spend()
	if a.round == nil && a.disturbed {
		a.opaque(s)
		return
	}
	switch s := s.(type) {
	case *ast.EmptyStatement:
	case *ast.FunctionDeclaration:
		require(a.helpers[lang.NameOf(s.Function.Name)] != nil)
	case *ast.ExpressionStatement:
		a.evaluate(s.Expression)
	case *ast.VariableStatement:
		a.declare(s.List, false)
	case *ast.LexicalDeclaration:
		a.declare(s.List, true)
	case *ast.BlockStatement:
		defer a.enter()()
		for _, inner := range s.List {
			a.execute(inner)
		}
	case *ast.IfStatement:
		a.branch(s)
	case *ast.ForStatement:
		a.counting(s)
	case *ast.WhileStatement:
		a.while(s)
	case *ast.ForInStatement:
		a.each(s, s.Into, s.Source, s.Body)
	case *ast.ForOfStatement:
		a.each(s, s.Into, s.Source, s.Body)
	default:
		a.opaque(s)
	}
}

// only returns the one statement of a block, or s.
func only(s ast.Statement) ast.Statement {
	if block, ok := s.(*ast.BlockStatement); ok && len(block.List) == 1 {
		return block.List[0]
	}
	return s
}

func (a *analysis) branch(s *ast.IfStatement) {
	if a.round != nil && a.round.naming {
		a.tallyBranch(s)
		return
	}
	if a.round != nil {
		a.roundBranch(s)
		return
	}
	// if (values.length === 1) return values[0]
	if r, ok := only(s.Consequent).(*ast.ReturnStatement); ok && s.Alternate == nil && isPure(r) {
		a.escape(a.evaluate(s.Test))
		a.escape(a.evaluate(r.Argument))
		return
	}
	a.opaque(s)
}

// isPure reports whether n is sure to change nothing.
func isPure(n ast.Node) bool {
	return !lang.Contains(n, func(n ast.Node) bool {
		switch n.(type) {
		case *ast.AssignExpression, *ast.UnaryExpression, *ast.CallExpression, *ast.NewExpression:
			return true
		}
		return false
	})
}

// readsValues reports whether n names a variable that holds the values or their number.
func (a *analysis) readsValues(n ast.Node) bool {
	return lang.Contains(n, func(n ast.Node) bool {
		a.spend()
		c := a.find(lang.NameOf(n))
		return c != nil && (c.term.kind == values || c.term.kind == length)
	})
}

// counting follows for (i = 0; i < values.length; i++), or the same from 1.
func (a *analysis) counting(s *ast.ForStatement) {
	if !a.readsValues(s) {
		a.opaque(s)
		return
	}
	defer a.enter()()
	switch start := s.Initializer.(type) {
	case *ast.ForLoopInitializerExpression:
		a.evaluate(start.Expression)
	case *ast.ForLoopInitializerVarDeclList:
		a.declare(start.List, false)
	case *ast.ForLoopInitializerLexicalDecl:
		a.declare(start.LexicalDeclaration.List, true)
	}
	test, ok := s.Test.(*ast.BinaryExpression)
	require(ok && test.Operator == token.LESS && isPure(test))
	name := lang.NameOf(test.Left)
	require(name != "" && increments(s.Update, name))
	counter, bound := a.variable(name), a.evaluate(test.Right)
	require(bound.kind == length && counter.term.kind == number && (counter.term.text == "0" || counter.term.text == "1"))
	source := *bound.of
	if counter.term.text == "1" {
		source.skipped++
	}
	position := &term{kind: index, of: bound.of}
	a.loop(&source, func(*term) {
		a.write(counter, position)
		a.execute(s.Body)
		again := a.evaluate(test.Right)
		require(counter.term == position && again.kind == length && again.of == bound.of)
	})
}

// while follows while (i < values.length) { ...; i++; }.
func (a *analysis) while(s *ast.WhileStatement) {
	body, ok := s.Body.(*ast.BlockStatement)
	if !ok || len(body.List) == 0 || !a.readsValues(s) {
		a.opaque(s)
		return
	}
	last := len(body.List) - 1
	update, ok := body.List[last].(*ast.ExpressionStatement)
	// A continue would skip the update, and a declaration could hide the counter from it.
	require(ok && !lang.Contains(body, func(n ast.Node) bool {
		_, jumps := n.(*ast.BranchStatement)
		b, declares := n.(*ast.Binding)
		return jumps || declares && (lang.NameOf(b.Target) == "" || increments(update.Expression, lang.NameOf(b.Target)))
	}))
	a.counting(&ast.ForStatement{Test: s.Test, Update: update.Expression, Body: &ast.BlockStatement{List: body.List[:last]}})
}

func increments(n ast.Expression, name string) bool {
	switch n := n.(type) {
	case *ast.UnaryExpression:
		return n.Operator == token.INCREMENT && lang.NameOf(n.Operand) == name
	case *ast.AssignExpression:
		one, ok := n.Right.(*ast.NumberLiteral)
		return ok && one.Literal == "1" && n.Operator == token.PLUS && lang.NameOf(n.Left) == name
	}
	return false
}

// each follows for-in and for-of.
func (a *analysis) each(s ast.Statement, into ast.ForInto, sourceNode ast.Expression, body ast.Statement) {
	if a.round == nil && !a.readsValues(sourceNode) {
		a.opaque(s)
		return
	}
	run := func(t *term) {
		defer a.enter()()
		switch into := into.(type) {
		case *ast.ForDeclaration:
			a.bind(into.Target, t)
		case *ast.ForIntoVar:
			a.assign(into.Binding.Target, t)
		case *ast.ForIntoExpression:
			a.assign(into.Expression, t)
		}
		a.execute(body)
	}
	_, overNames := s.(*ast.ForInStatement)
	yields := name
	if object, each := listed(sourceNode); object != nil && !overNames && a.round != nil {
		sourceNode, overNames, yields = object, true, each
	}
	switch source := a.evaluate(sourceNode); {
	case a.round != nil:
		require(overNames)
		a.eachName(source, yields, run)
	case overNames:
		a.loop(source, func(*term) { run(&term{kind: index, of: source}) })
	default:
		a.loop(source, run)
	}
}

// listed returns x, and what its items are, if n is Object.keys(x) or Object.entries(x).
func listed(n ast.Expression) (ast.Expression, kind) {
	if call, ok := n.(*ast.CallExpression); ok && len(call.ArgumentList) == 1 {
		switch pathOf(call.Callee) {
		case "Object.keys":
			return call.ArgumentList[0], name
		case "Object.entries":
			return call.ArgumentList[0], pair
		}
	}
	return nil, same
}
