package lang

import (
	"slices"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
	"github.com/dop251/goja/unistring"
)

// Hoist moves into a Setup what the interpreter would otherwise do in every
// call: making the functions that Entry declares, only calls, and shares no
// variable with; and looking up those of the given globals that it leaves
// alone. The script must not be shared.
func (s *Script) Hoist(globals ...string) {
	if s.Setup != nil || strings.Contains(s.Entry.Source, "use strict") {
		return
	}
	names := NamesOf(s, nil)
	// These lead from a call back to the function, where a script could keep state.
	if names.Reflective || names.Mentions["arguments"] != nil || strings.Contains(s.Entry.Source, "getPrototypeOf") {
		return
	}
	var hoisted []ast.Statement
	body := s.Entry.Body
	body.List = slices.DeleteFunc(body.List, func(statement ast.Statement) bool {
		d, ok := statement.(*ast.FunctionDeclaration)
		if !ok || !names.onlyCalled(d.Function.Name, body) || !names.closed(d.Function) {
			return false
		}
		// For the helpers after it, it is now as good as a global.
		delete(names.writes, NameOf(d.Function.Name))
		hoisted = append(hoisted, d)
		return true
	})
	start := s.Entry.Idx0()
	for _, name := range globals {
		if names.writes[name] == nil && !names.Defined[name] {
			// const name = this.name
			id := ast.Identifier{Name: unistring.String(name), Idx: start}
			lookup := &ast.DotExpression{Left: &ast.ThisExpression{Idx: start}, Identifier: id}
			hoisted = append(hoisted, &ast.LexicalDeclaration{Idx: start, Token: token.CONST, List: []*ast.Binding{{Target: &id, Initializer: lookup}}})
		}
	}
	s.Setup = &ast.FunctionLiteral{
		Function: start, ParameterList: &ast.ParameterList{Opening: start, Closing: start},
		Body: &ast.BlockStatement{
			LeftBrace: start, List: append(hoisted, &ast.ReturnStatement{Return: start, Argument: s.Entry}), RightBrace: body.RightBrace,
		},
	}
	s.program.Body = []ast.Statement{&ast.ExpressionStatement{Expression: s.Setup}}
}

func within(n ast.Node, block *ast.BlockStatement) bool {
	return n.Idx0() >= block.LeftBrace && n.Idx0() <= block.RightBrace
}

// onlyCalled reports whether every other mention of a declared name is a call of it in block.
func (x *Names) onlyCalled(declared *ast.Identifier, block *ast.BlockStatement) bool {
	return !slices.ContainsFunc(x.Mentions[NameOf(declared)], func(n ast.Node) bool {
		call, ok := x.Parents[n].(*ast.CallExpression)
		return n != declared && (!ok || call.Callee != n || !within(n, block))
	})
}

// closed reports whether every variable that f mentions is its own or a global.
func (x *Names) closed(f *ast.FunctionLiteral) bool {
	parameters, locals := map[string]bool{}, map[string]bool{}
	note := func(set map[string]bool, bindings []*ast.Binding) {
		for _, b := range bindings {
			set[NameOf(b.Target)] = true
		}
	}
	note(parameters, f.ParameterList.List)
	for _, declaration := range f.DeclarationList {
		note(locals, declaration.List)
	}
	for _, statement := range f.Body.List {
		note(locals, Bindings(statement))
	}
	return !Contains(f, func(n ast.Node) bool {
		name := NameOf(n)
		if name == "" || parameters[name] || locals[name] && within(n, f.Body) {
			return false
		}
		// Writes are in order, so the ends tell whether any lies outside f.
		writes := x.writes[name]
		return writes != nil && (writes[0].Idx0() < f.Idx0() || writes[len(writes)-1].Idx0() >= f.Idx1())
	})
}
