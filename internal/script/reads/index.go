package reads

import (
	"slices"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// index holds what one walk learns about a script and its helpers.
type index struct {
	parents   map[ast.Node]ast.Node
	mentions  map[string][]ast.Node               // of each variable, declarations included
	writes    map[string][]ast.Node               // the mentions that may give it a value
	receivers map[*ast.FunctionLiteral][]ast.Node // each function's uses of `this`
	// defined has the properties that the script may make or replace, so that they are not the built-ins.
	defined map[string]bool
	// reflective is set if the script may run text as code, or put an accessor behind the document.
	reflective bool
}

var reflection = []string{
	"eval", "Function", "Reflect", "__proto__", "defineProperty", "defineProperties", "__defineGetter__", "__defineSetter__",
}

func newIndex(script *lang.Script, helpers map[string]*lang.Script) *index {
	x := &index{
		parents: map[ast.Node]ast.Node{}, mentions: map[string][]ast.Node{}, writes: map[string][]ast.Node{},
		receivers: map[*ast.FunctionLiteral][]ast.Node{}, defined: map[string]bool{},
	}
	x.add(script)
	for _, helper := range helpers {
		x.add(helper)
	}
	return x
}

func (x *index) add(script *lang.Script) {
	root := script.Setup
	if root == nil {
		root = script.Entry
	}
	above, owners := []ast.Node{nil}, []*ast.FunctionLiteral{nil}
	lang.Walk(root, func(n ast.Node, depth int) bool {
		owner, ok := n.(*ast.FunctionLiteral)
		if !ok {
			owner = owners[depth-1]
		}
		above, owners = append(above[:depth], n), append(owners[:depth], owner)
		x.parents[n] = above[depth-1]

		name := lang.NameOf(n)
		if name != "" {
			x.mentions[name] = append(x.mentions[name], n)
			if x.written(n) {
				x.writes[name] = append(x.writes[name], n)
			}
		}
		switch n := n.(type) {
		case *ast.ThisExpression:
			x.receivers[owner] = append(x.receivers[owner], n)
		case *ast.WithStatement:
			x.reflective = true
		case *ast.PropertyShort:
			x.defined[name] = true
		case *ast.DotExpression:
			name = lang.NameOf(&n.Identifier)
			x.defined[name] = x.defined[name] || x.written(n)
			x.reflective = x.reflective || name == "constructor"
		case *ast.StringLiteral: // the keys of literals and classes among them
			name = n.Value.String()
			x.defined[name] = true
		}
		x.reflective = x.reflective || slices.Contains(reflection, name)
		return true
	})
}

// written reports false if the variable or property n is certain to be only read.
func (x *index) written(n ast.Node) bool {
	switch p := x.parents[n].(type) {
	case *ast.Binding:
		return p.Target == n
	case *ast.AssignExpression:
		return p.Left == n
	case *ast.PropertyKeyed:
		return p.Value == n && x.written(p)
	case *ast.CallExpression, *ast.NewExpression, *ast.DotExpression, *ast.BracketExpression, *ast.BinaryExpression,
		*ast.ConditionalExpression, *ast.TemplateLiteral, *ast.ArrayLiteral, *ast.ObjectLiteral,
		*ast.ReturnStatement, *ast.IfStatement, *ast.ExpressionBody:
		return false
	}
	return true
}

// definition returns the only value that the variable id is ever given, or
// else whether it is a global that the script leaves alone.
func (x *index) definition(id *ast.Identifier) (value ast.Node, global bool) {
	name := lang.NameOf(id)
	writes := x.writes[name]
	if len(writes) != 1 {
		return nil, len(writes) == 0 && !x.defined[name]
	}
	value = x.parents[writes[0]]
	declaration := x.parents[value]
	switch declaration.(type) {
	case *ast.FunctionDeclaration:
		if value.(*ast.FunctionLiteral).Name != writes[0] {
			return nil, false
		}
	case *ast.VariableStatement, *ast.LexicalDeclaration:
		value = value.(*ast.Binding).Initializer
	default:
		return nil, false
	}
	// Outside the declaration's block, the name is a global's.
	if block, ok := x.parents[declaration].(*ast.BlockStatement); ok {
		for n := ast.Node(id); n != nil; n = x.parents[n] {
			if n == block {
				return value, false
			}
		}
	}
	return nil, false
}
