package lang

import (
	"slices"

	"github.com/dop251/goja/ast"
)

// Names holds what one walk learns about a script and its helpers.
type Names struct {
	Parents   map[ast.Node]ast.Node
	Mentions  map[string][]ast.Node               // of each variable, declarations included
	writes    map[string][]ast.Node               // the mentions that may give it a value
	Receivers map[*ast.FunctionLiteral][]ast.Node // each function's uses of `this`
	// Defined has the properties that the script may make or replace, so that they are not the built-ins.
	Defined map[string]bool
	// Reflective is set if the script may run text as code, or put an accessor behind the document.
	Reflective bool
}

var reflection = []string{
	"eval", "Function", "Reflect", "__proto__", "defineProperty", "defineProperties", "__defineGetter__", "__defineSetter__",
}

// NamesOf indexes a script together with the code in its scope.
func NamesOf(script *Script, helpers map[string]*Script) *Names {
	x := &Names{
		Parents: map[ast.Node]ast.Node{}, Mentions: map[string][]ast.Node{}, writes: map[string][]ast.Node{},
		Receivers: map[*ast.FunctionLiteral][]ast.Node{}, Defined: map[string]bool{},
	}
	x.add(script)
	for _, helper := range helpers {
		x.add(helper)
	}
	return x
}

func (x *Names) add(script *Script) {
	root := script.Setup
	if root == nil {
		root = script.Entry
	}
	above, owners := []ast.Node{nil}, []*ast.FunctionLiteral{nil}
	Walk(root, func(n ast.Node, depth int) bool {
		owner, ok := n.(*ast.FunctionLiteral)
		if !ok {
			owner = owners[depth-1]
		}
		above, owners = append(above[:depth], n), append(owners[:depth], owner)
		x.Parents[n] = above[depth-1]

		name := NameOf(n)
		if name != "" {
			x.Mentions[name] = append(x.Mentions[name], n)
			if x.written(n) {
				x.writes[name] = append(x.writes[name], n)
			}
		}
		switch n := n.(type) {
		case *ast.ThisExpression:
			x.Receivers[owner] = append(x.Receivers[owner], n)
		case *ast.WithStatement:
			x.Reflective = true
		case *ast.PropertyShort:
			x.Defined[name] = true
		case *ast.DotExpression:
			name = NameOf(&n.Identifier)
			x.Defined[name] = x.Defined[name] || x.written(n)
			x.Reflective = x.Reflective || name == "constructor"
		case *ast.StringLiteral: // the keys of literals and classes among them
			name = n.Value.String()
			x.Defined[name] = true
		}
		x.Reflective = x.Reflective || slices.Contains(reflection, name)
		return true
	})
}

// written reports false if the variable or property n is certain to be only read.
func (x *Names) written(n ast.Node) bool {
	switch p := x.Parents[n].(type) {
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

// Definition returns the only value that the variable id is ever given, or
// else whether it is a global that the script leaves alone.
func (x *Names) Definition(id *ast.Identifier) (value ast.Node, global bool) {
	name := NameOf(id)
	writes := x.writes[name]
	if len(writes) != 1 {
		return nil, len(writes) == 0 && !x.Defined[name]
	}
	value = x.Parents[writes[0]]
	declaration := x.Parents[value]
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
	if block, ok := x.Parents[declaration].(*ast.BlockStatement); ok {
		for n := ast.Node(id); n != nil; n = x.Parents[n] {
			if n == block {
				return value, false
			}
		}
	}
	return nil, false
}
