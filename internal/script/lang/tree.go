package lang

import (
	"reflect"
	"slices"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
)

// Walk visits root and the nodes under it, but not those under a node for
// which visit returns false. It goes by reflection so that it misses nothing
// when the parser learns new syntax.
func Walk(root ast.Node, visit func(n ast.Node, depth int) bool) {
	walk(reflect.ValueOf(root), 0, visit)
}

func walk(v reflect.Value, depth int, visit func(ast.Node, int) bool) {
	switch v.Kind() {
	case reflect.Interface:
		walk(v.Elem(), depth, visit)
	case reflect.Pointer:
		if v.IsNil() {
			return
		}
		if n, ok := reflect.TypeAssert[ast.Node](v); ok {
			if depth++; !visit(n, depth) {
				return
			}
		}
		walk(v.Elem(), depth, visit)
	case reflect.Slice:
		// A list of declarations repeats bindings that stand in the body.
		if v.Type() != reflect.TypeFor[[]*ast.VariableDeclaration]() {
			for i := range v.Len() {
				walk(v.Index(i), depth, visit)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				walk(field, depth, visit)
			}
		}
	}
}

// Contains reports whether root or any node under it matches.
func Contains(root ast.Node, matches func(ast.Node) bool) bool {
	found := false
	Walk(root, func(n ast.Node, _ int) bool {
		found = found || matches(n)
		return !found
	})
	return found
}

// Assigns reports whether anything under root may assign to a variable called name.
func Assigns(root ast.Node, name string) bool {
	named := func(n ast.Node) bool { return NameOf(n) == name }
	return Contains(root, func(n ast.Node) bool {
		var target ast.Expression
		switch n := n.(type) {
		case *ast.AssignExpression:
			target = n.Left
		case *ast.ForIntoExpression:
			target = n.Expression
		case *ast.UnaryExpression:
			if n.Operator == token.INCREMENT || n.Operator == token.DECREMENT {
				target = n.Operand
			}
		}
		if _, ok := target.(ast.Pattern); ok {
			return Contains(target, named)
		}
		return named(target)
	})
}

// NameOf returns the variable that n names, or "".
func NameOf(n ast.Node) string {
	switch n := n.(type) {
	case *ast.Identifier:
		return n.Name.String()
	case *ast.PropertyShort:
		return n.Name.Name.String()
	}
	return ""
}

// Bindings returns what a var, let or const statement declares.
func Bindings(s ast.Statement) []*ast.Binding {
	switch s := s.(type) {
	case *ast.VariableStatement:
		return s.List
	case *ast.LexicalDeclaration:
		return s.List
	}
	return nil
}

// IsFunction reports whether n is a function or an arrow function.
func IsFunction(n ast.Node) bool {
	switch n.(type) {
	case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
		return true
	}
	return false
}

// AsFunction returns a function as it is, an arrow function as an ordinary
// one with the same parameters and body, and nil for anything else.
func AsFunction(n ast.Node) *ast.FunctionLiteral {
	arrow, ok := n.(*ast.ArrowFunctionLiteral)
	if !ok {
		function, _ := n.(*ast.FunctionLiteral)
		return function
	}
	body, ok := arrow.Body.(*ast.BlockStatement)
	if !ok {
		result := arrow.Body.(*ast.ExpressionBody).Expression
		body = &ast.BlockStatement{
			LeftBrace:  result.Idx0(),
			List:       []ast.Statement{&ast.ReturnStatement{Return: result.Idx0(), Argument: result}},
			RightBrace: arrow.Idx1() - 1,
		}
	}
	return &ast.FunctionLiteral{
		Function: arrow.Start, ParameterList: arrow.ParameterList, Body: body,
		Source: arrow.Source, DeclarationList: arrow.DeclarationList, Async: arrow.Async,
	}
}

func withoutEmpty(statements []ast.Statement) []ast.Statement {
	return slices.DeleteFunc(slices.Clone(statements), func(s ast.Statement) bool {
		_, empty := s.(*ast.EmptyStatement)
		return empty
	})
}
