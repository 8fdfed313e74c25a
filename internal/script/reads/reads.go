// Package reads finds the fields of its document that a map function can observe.
//
// It follows the document from `this` into variables, parameters and the
// receivers of callbacks, and gives up where it goes anywhere else. Variables
// are told apart by name alone, which can only add to the answer.
//
// A script that computes the names of built-ins could still replace one, and be
// handed the document. So the interpreter is sent only the fields found here,
// and even that script does the same whatever else the document has.
package reads

import (
	"maps"
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// maxFields is how many fields are worth picking out of a document.
const maxFields = 64

// Fields returns the names of the top-level fields in order, or false if the
// script may observe any. helpers has the code in the scope, parsed.
func Fields(script *lang.Script, scope document.Doc, helpers map[string]*lang.Script) ([]string, bool) {
	a := &analysis{
		Names: lang.NamesOf(script, helpers), given: maps.Collect(scope.All()), helpers: helpers,
		fields: map[string]bool{}, aliases: map[string]bool{},
	}
	if script.Entry == nil || a.Reflective {
		return nil, false
	}
	a.receive(script.Entry)
	if script.TakesDocument && !a.pass(script.Entry, 0) {
		return nil, false
	}
	for ; len(a.pending) > 0; a.pending = a.pending[1:] {
		if !a.use(a.pending[0]) || len(a.fields) > maxFields {
			return nil, false
		}
	}
	return slices.Sorted(maps.Keys(a.fields)), true
}

// The methods of analysis report false if the document escapes.
type analysis struct {
	*lang.Names
	given   map[string]document.Value
	helpers map[string]*lang.Script

	fields  map[string]bool
	aliases map[string]bool // variables that may hold the document
	pending []ast.Node      // expressions that may be the document
}

// use follows the document out of the expression n.
func (a *analysis) use(n ast.Node) bool {
	if _, short := n.(*ast.PropertyShort); short {
		return false
	}
	switch p := a.Parents[n].(type) {
	case *ast.Optional:
		return a.use(p)
	case *ast.DotExpression:
		return a.member(p, lang.NameOf(&p.Identifier))
	case *ast.BracketExpression:
		name, ok := a.constant(p.Member)
		return ok && p.Left == n && a.member(p, name)
	case *ast.Binding:
		return p.Target == n || a.bind(p.Target)
	case *ast.CallExpression:
		return a.argument(p, slices.Index(p.ArgumentList, n.(ast.Expression)))
	case *ast.BinaryExpression:
		if p.Operator == token.IN {
			return p.Right == n && a.read(p.Left)
		}
		return p.Operator == token.LOGICAL_AND && p.Left == n
	case *ast.UnaryExpression:
		return p.Operator == token.NOT || p.Operator == token.TYPEOF
	case *ast.IfStatement:
		return true
	}
	return false
}

// member notes that n is the document's property called name.
func (a *analysis) member(n ast.Node, name string) bool {
	a.fields[name] = true
	switch p := a.Parents[n].(type) {
	case *ast.Optional, *ast.OptionalChain:
		return a.member(p, name)
	case *ast.TemplateLiteral:
		return p.Tag != n
	case *ast.CallExpression:
		// A method gets the whole document.
		return p.Callee != n || name == "hasOwnProperty" && !a.Defined[name] && len(p.ArgumentList) == 1 && a.read(p.ArgumentList[0])
	}
	return true
}

// read notes the field that key names.
func (a *analysis) read(key ast.Expression) bool {
	name, ok := a.constant(key)
	a.fields[name] = true
	return ok
}

// constant returns the string that n always is.
func (a *analysis) constant(n ast.Expression) (string, bool) {
	switch n := n.(type) {
	case *ast.StringLiteral:
		return n.Value.String(), true
	case *ast.Identifier:
		switch value, global := a.Definition(n); {
		case global && a.given[lang.NameOf(n)].Type() == document.TypeString:
			return a.given[lang.NameOf(n)].Str(), true
		case value != nil:
			// A var is undefined until its declaration has run.
			if literal, ok := value.(*ast.StringLiteral); ok {
				a.fields["undefined"] = true
				return literal.Value.String(), true
			}
		}
	}
	return "", false
}

// bind follows the document into a declared variable or a pattern.
func (a *analysis) bind(target ast.Node) bool {
	switch t := target.(type) {
	case *ast.Identifier:
		if name := lang.NameOf(t); !a.aliases[name] {
			a.aliases[name] = true
			a.pending = append(a.pending, a.Mentions[name]...)
		}
		return a.Mentions["arguments"] == nil
	case *ast.ObjectPattern:
		for _, p := range t.Properties {
			if keyed, ok := p.(*ast.PropertyKeyed); !ok {
				a.fields[lang.NameOf(p)] = true
			} else if !a.read(keyed.Key) {
				return false
			}
		}
		return t.Rest == nil
	}
	return false
}

// argument follows the document into a call, as its argument number i.
func (a *analysis) argument(call *ast.CallExpression, i int) bool {
	if i < 0 || slices.ContainsFunc(call.ArgumentList[:i], isSpread) {
		return false
	}
	method, ok := call.Callee.(*ast.DotExpression)
	if !ok {
		return a.pass(a.function(call.Callee), i)
	}
	name := lang.NameOf(&method.Identifier)
	if a.Defined[name] {
		return false
	}
	switch name {
	case "bind", "call", "apply":
		return i == 0 && a.receive(a.function(method.Left))
	case "forEach", "map", "flatMap", "filter", "some", "every", "find", "findIndex":
		return i == 1 && a.receive(a.function(call.ArgumentList[0]))
	}
	return false
}

func isSpread(n ast.Expression) bool {
	_, ok := n.(*ast.SpreadElement)
	return ok
}

// function returns the function that n is if it is anything, or nil.
func (a *analysis) function(n ast.Expression) *ast.FunctionLiteral {
	id, ok := n.(*ast.Identifier)
	if !ok {
		return lang.AsFunction(n)
	}
	value, global := a.Definition(id)
	if helper := a.helpers[lang.NameOf(id)]; global && helper != nil {
		return helper.Entry
	}
	return lang.AsFunction(value)
}

// receive makes the document the `this` of f, which may be nil.
func (a *analysis) receive(f *ast.FunctionLiteral) bool {
	a.pending = append(a.pending, a.Receivers[f]...)
	delete(a.Receivers, f)
	return f != nil
}

// pass makes the document argument number i of f, which may be nil.
func (a *analysis) pass(f *ast.FunctionLiteral, i int) bool {
	if f == nil || a.Mentions["arguments"] != nil {
		return false
	}
	if parameters := f.ParameterList.List; i < len(parameters) {
		return a.bind(parameters[i].Target)
	}
	return f.ParameterList.Rest == nil
}
