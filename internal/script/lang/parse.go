// Package lang holds what both JavaScript tiers must agree on: how source
// text becomes a function, and the rules that BSON values follow in scripts.
package lang

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"

	"github.com/tranchedb/tranche/internal/dberr"
)

const (
	// MaxSourceSize is the size of the largest script.
	MaxSourceSize = 1 << 20
	// MaxSourceDepth is the depth of the deepest syntax tree.
	MaxSourceDepth = 1000
)

// Phase is the part that a script plays. Errors call the script by it.
type Phase string

// The phases.
const (
	Map      Phase = "map"
	Reduce   Phase = "reduce"
	Finalize Phase = "finalize"
	Function Phase = "function" // $function, $where, $accumulator and code in a scope
)

// TakesKey reports whether the phase's first argument is a key.
func (p Phase) TakesKey() bool { return p == Reduce || p == Finalize }

// Script is parsed source. It is never changed, so goroutines may share it.
type Script struct {
	Phase Phase
	// Entry is the function to call. It is nil if only running Setup can tell.
	Entry *ast.FunctionLiteral
	// Setup, if not nil, runs once and returns the function to call.
	Setup *ast.FunctionLiteral
	// TakesDocument is set for an arrow function as map, which gets the
	// document as its argument too.
	TakesDocument bool

	program *ast.Program
	bigInts bool
}

// Modest reports whether text is certain to parse quickly and in little
// memory. The parser recurses on nesting, and reads the parameters of an
// arrow function twice, so nested ones take exponential time.
func Modest(text string) bool {
	return len(text) <= 8<<10 && strings.Count(text, "=>") <= 8
}

// CheckSize refuses text that is longer than MaxSourceSize.
func CheckSize(phase Phase, text string) error {
	if len(text) > MaxSourceSize {
		return dberr.New(dberr.BadValue, "%s is %d bytes of JavaScript; the limit is %d", phase, len(text), MaxSourceSize)
	}
	return nil
}

// Parse reads a script in any of three forms: a function; the body of one,
// whose last expression is its result; or, in a job, declarations followed by
// the name of the function to call. Text that is not Modest must have been
// tried in a child process first.
func Parse(phase Phase, text string) (_ *Script, err error) {
	defer survive(phase, &err)
	if err := CheckSize(phase, text); err != nil {
		return nil, err
	}
	s := &Script{Phase: phase}
	slot, err := s.parseFunction(text)
	if slot == nil {
		var bodyErr error
		if slot, bodyErr = s.parseBody(text); bodyErr != nil {
			return nil, syntaxError(phase, text, furthest(err, bodyErr))
		}
	}
	if slot != nil {
		s.setEntry(slot)
	}
	tooDeep := false
	Walk(s.program, func(n ast.Node, depth int) bool {
		if number, ok := n.(*ast.NumberLiteral); ok {
			_, isBig := number.Value.(*big.Int)
			s.bigInts = s.bigInts || isBig
		}
		tooDeep = tooDeep || depth > MaxSourceDepth
		return !tooDeep
	})
	if tooDeep {
		return nil, dberr.New(dberr.JSInterpreterFailure, "%s is nested more than %d levels deep", phase, MaxSourceDepth)
	}
	return s, nil
}

// survive turns a panic in goja's parser or compiler into an error, since they run in servers.
func survive(phase Phase, err *error) {
	if failure := recover(); failure != nil {
		*err = invalid(phase, 1, fmt.Sprint("it cannot be parsed: ", failure))
	}
}

// parseFunction returns the place of the function that text is, or nil.
// The prefix makes it an expression, and moves no line.
func (s *Script) parseFunction(text string) (*ast.Expression, error) {
	program, err := parser.ParseFile(nil, string(s.Phase), "0,"+text, 0, parser.WithDisableSourceMaps)
	if err != nil {
		return nil, err
	}
	if body := withoutEmpty(program.Body); len(body) == 1 {
		if statement, ok := body[0].(*ast.ExpressionStatement); ok {
			if pair, ok := statement.Expression.(*ast.SequenceExpression); ok && len(pair.Sequence) == 2 && IsFunction(pair.Sequence[1]) {
				s.program = program
				return &pair.Sequence[1], nil
			}
		}
	}
	return nil, nil
}

// parseBody reads text as statements, and returns the place of the entry function if it has one.
func (s *Script) parseBody(text string) (*ast.Expression, error) {
	slot, err := s.parseFunction("function(){" + text + "\n}")
	if err != nil {
		return nil, err
	}
	if slot == nil {
		return nil, errors.New("unbalanced braces")
	}
	outer := (*slot).(*ast.FunctionLiteral)
	body := withoutEmpty(outer.Body.List)
	outer.Body.List = body
	if len(body) == 0 {
		return slot, nil
	}
	last, ok := body[len(body)-1].(*ast.ExpressionStatement)
	if !ok {
		return slot, nil
	}
	body[len(body)-1] = &ast.ReturnStatement{Return: last.Idx0(), Argument: last.Expression}
	if name, ok := last.Expression.(*ast.Identifier); ok && s.Phase != Function {
		if entry, declared := declaration(body, name.Name.String()); declared {
			s.Setup = outer
			return entry, nil
		}
	}
	return slot, nil
}

// declaration reports whether statements declare name, and returns the place
// of its function if that is the only value that the name is ever given.
func declaration(statements []ast.Statement, name string) (slot *ast.Expression, declared bool) {
	values := 0
	for _, statement := range statements {
		if d, ok := statement.(*ast.FunctionDeclaration); ok && d.Function.Name.Name.String() == name {
			var function ast.Expression = d.Function
			slot, declared = &function, true
			values++
		}
		for _, b := range Bindings(statement) {
			if NameOf(b.Target) == name {
				slot, declared = &b.Initializer, true
				values++
			}
		}
		if Assigns(statement, name) {
			values++
		}
	}
	if values != 1 || slot == nil || !IsFunction(*slot) {
		return nil, declared
	}
	return slot, true
}

// setEntry turns an arrow function into an ordinary one, so that it has a `this`.
func (s *Script) setEntry(slot *ast.Expression) {
	_, arrow := (*slot).(*ast.ArrowFunctionLiteral)
	s.TakesDocument = arrow && s.Phase == Map
	s.Entry = AsFunction(*slot)
	*slot = s.Entry
}

// CheckProgram returns the first mistake in the text of a whole file.
func CheckProgram(text string) error {
	const phase = "the file"
	if err := CheckSize(phase, text); err != nil {
		return err
	}
	program, err := parser.ParseFile(nil, "", text, 0, parser.WithDisableSourceMaps)
	if err != nil {
		return syntaxError(phase, text, err)
	}
	_, err = (&Script{Phase: phase, program: program}).Bytecode()
	return err
}

// HasBigInts reports whether Bytecode may take any time and memory, because
// it evaluates constant expressions.
func (s *Script) HasBigInts() bool { return s.bigInts }

// Bytecode compiles the script for the interpreter, which finds the errors
// that the parser does not. The program evaluates to Setup, or else to Entry.
func (s *Script) Bytecode() (_ *goja.Program, err error) {
	defer survive(s.Phase, &err)
	program, err := goja.CompileAST(s.program, false)
	if refusal, ok := errors.AsType[*goja.CompilerSyntaxError](err); ok {
		return nil, invalid(s.Phase, s.Line(file.Idx(refusal.Offset+1)), refusal.Message)
	}
	if err != nil {
		return nil, invalid(s.Phase, 1, err.Error())
	}
	return program, nil
}

// Line returns the line that holds a position.
func (s *Script) Line(at file.Idx) int {
	return s.program.File.Position(int(at) - s.program.File.Base()).Line
}

// SyntaxError is a script's first mistake.
type SyntaxError struct {
	Line    int
	Problem string
	coded   error
}

func (e *SyntaxError) Error() string { return e.coded.Error() }
func (e *SyntaxError) Unwrap() error { return e.coded }

func invalid(phase Phase, line int, problem string) error {
	message := fmt.Sprintf("%s has a SyntaxError at line %d: %s", phase, line, problem)
	return &SyntaxError{Line: line, Problem: problem, coded: dberr.New(dberr.JSInterpreterFailure, "%s", message)}
}

func syntaxError(phase Phase, text string, err error) error {
	if first := firstError(err); first != nil {
		return invalid(phase, min(lineOf(first), strings.Count(text, "\n")+1), first.Message)
	}
	return invalid(phase, 1, err.Error())
}

func firstError(err error) *parser.Error {
	if list, ok := errors.AsType[parser.ErrorList](err); ok && len(list) > 0 {
		return list[0]
	}
	return nil
}

func lineOf(e *parser.Error) int { return e.File.Position(e.Offset).Line }

// furthest picks the error of the form that the author more likely meant.
func furthest(asFunction, asBody error) error {
	f, b := firstError(asFunction), firstError(asBody)
	if f != nil && b != nil && lineOf(f) >= lineOf(b) {
		return asFunction
	}
	return asBody
}
