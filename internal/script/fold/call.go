package fold

import (
	"strings"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/script/lang"
)

var extremes = map[string]operation{"Math.min": opMin, "Math.max": opMax}

var conversions = map[string]demand{"Number": finite, "parseFloat": finite, "parseInt": whole}

func (a *analysis) call(n *ast.CallExpression) *term {
	path, args := pathOf(n.Callee), n.ArgumentList
	// f.apply(this, list) is taken as this.f(...list).
	var receiver ast.Expression
	if function, ok := strings.CutSuffix(path, ".apply"); ok && len(args) == 2 && isPure(args[0]) {
		path, receiver, args = function, args[0], []ast.Expression{&ast.SpreadElement{Expression: args[1]}}
		if dot := strings.LastIndexByte(path, '.'); strings.HasPrefix(path, "Array.prototype.") || a.round != nil && strings.HasSuffix(path, ".push") {
			if function != "Array.prototype"+path[dot:] {
				require(pathOf(receiver) == path[:dot])
			}
			return a.method(receiver, path[dot+1:], args)
		}
	}
	if a.helpers[lang.NameOf(n.Callee)] != nil && a.round != nil {
		terms := make([]*term, len(args))
		for i, arg := range args {
			terms[i] = a.evaluate(arg)
		}
		return a.apply(n.Callee, terms...)
	}
	if d, ok := conversions[path]; ok && a.round != nil {
		require(len(args) == 1 || d == whole && len(args) == 2 && isLiteral(args[1], "10"))
		return a.converted(args[0], d)
	}
	if op, ok := extremes[path]; ok && a.round != nil {
		require(len(args) == 2)
		return combine(op, a.evaluate(args[0]), a.evaluate(args[1]))
	} else if ok && len(args) == 1 && spreadOf(args[0]) != nil && a.readsValues(args[0]) {
		return a.foldAll(op, spreadOf(args[0]))
	}
	if path == "Array.sum" && receiver == nil && len(args) == 1 && a.readsValues(args[0]) {
		return a.foldAll(opSum, args[0])
	}
	if dot, ok := n.Callee.(*ast.DotExpression); ok && (a.round != nil || a.readsValues(dot.Left) || path == "Array.prototype.concat") {
		return a.method(dot.Left, lang.NameOf(&dot.Identifier), n.ArgumentList)
	}
	if !a.readsValues(n) {
		return a.opaque(n)
	}
	// Such as NumberInt(Array.sum(values)).
	a.opaque(&ast.CallExpression{Callee: n.Callee})
	a.releaseAll(n.ArgumentList)
	return &term{}
}

func isLiteral(n ast.Expression, digits string) bool {
	literal, ok := n.(*ast.NumberLiteral)
	return ok && literal.Literal == digits
}

func (a *analysis) releaseAll(args []ast.Expression) {
	for _, arg := range args {
		a.release(a.evaluate(arg))
	}
}

// foldAll follows a built-in that combines all the values in n.
func (a *analysis) foldAll(op operation, n ast.Expression) *term {
	source := a.evaluate(n)
	require(a.round == nil && source.kind == values && source.skipped == 0)
	return a.fold(op, source.path)
}

func (a *analysis) method(receiver ast.Expression, name string, args []ast.Expression) *term {
	if a.round != nil {
		return a.methodInRound(receiver, name, args)
	}
	source := a.evaluate(receiver)
	if source.kind != values {
		if source.kind == array && name == "concat" && len(args) == 1 && spreadOf(args[0]) != nil && a.readsValues(args[0]) {
			return a.foldAll(opConcat, spreadOf(args[0]))
		}
		a.release(source)
		a.releaseAll(args)
		return &term{}
	}
	if name == "reduce" {
		return a.reduceWith(source, args)
	}
	if name == "flat" && len(args) == 0 {
		return a.fold(opConcat, source.path)
	}
	require(len(args) == 1)
	result := *source
	switch name {
	case "slice":
		from := a.evaluate(args[0])
		require(from.kind == number && from.text == "1" && source.skipped == 0)
		result.skipped++
	case "forEach":
		a.loop(source, func(item *term) { a.apply(args[0], item, &term{kind: index, of: source}) })
		return &term{}
	default:
		require(name == "map" || name == "flatMap")
		a.loop(source, func(t *term) {
			t = a.apply(args[0], t)
			require(t.kind == item && len(a.round.written) == 0)
			result.path = t.path
		})
		if name == "flatMap" {
			return a.fold(opConcat, result.path)
		}
	}
	return &result
}

func (a *analysis) methodInRound(receiver ast.Expression, name string, args []ast.Expression) *term {
	require(len(args) == 1)
	if object, yields := listed(receiver); object != nil && name == "forEach" {
		a.eachName(a.evaluate(object), yields, func(name *term) { a.apply(args[0], name) })
		return &term{}
	}
	if name == "concat" {
		return combine(opConcat, a.evaluate(receiver), a.evaluate(args[0]))
	}
	require(name == "push" && spreadOf(args[0]) != nil)
	a.take(combine(opConcat, a.evaluate(receiver), a.evaluate(spreadOf(args[0]))))
	return &term{kind: spent}
}
