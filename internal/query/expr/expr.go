// Package expr compiles MongoDB's aggregation expressions to closures over
// unboxed BSON values.
//
// Each operator in a compiled expression owns the buffer that its result is
// built in, so evaluation rarely allocates. Expressions cannot recurse, so a
// result stays valid until its operator is next evaluated. Only $reduce feeds
// an operator its own result, and it copies.
package expr

import (
	"context"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Env is what compilation needs from the command. It is read-only once made,
// so workers share it. A zero Env is valid.
type Env struct {
	Ctx       context.Context // may be nil; ends long evaluations and scripts
	Collation document.Collation
	Now       time.Time    // $$NOW
	Vars      document.Doc // the command's let, already evaluated; undefined stands for missing
	Scripts   Scripts      // nil refuses $function, $where and $accumulator
}

// Scripts runs JavaScript.
type Scripts interface {
	// Function compiles one JavaScript function. Its this may be Missing.
	Function(ctx context.Context, source string) (func(this document.Value, args ...document.Value) (document.Value, error), error)
}

// Context returns Ctx, or a context that never ends if there is none.
func (env *Env) Context() context.Context {
	if env.Ctx == nil {
		return context.Background()
	}
	return env.Ctx
}

// Function compiles the JavaScript function that source, a string or code,
// gives to the named operator.
func (env *Env) Function(operator string, source document.Value) (func(this document.Value, args ...document.Value) (document.Value, error), error) {
	if source.Type() != document.TypeString && source.Type() != document.TypeCode {
		return nil, dberr.New(31262, "%s needs a function as a string or code, not %s", operator, source.Type())
	}
	if env.Scripts == nil {
		return nil, dberr.New(dberr.BadValue, "%s runs JavaScript, which is not allowed here", operator)
	}
	return env.Scripts.Function(env.Context(), source.Str())
}

// Expr is a compiled expression. It is not safe for concurrent use, and may
// alias its spec and Env.
type Expr struct {
	node
	state
}

// Compile compiles spec. As in MongoDB, a constant part that cannot be
// evaluated is an error here, even on a branch that would never be taken.
func Compile(spec document.Value, env *Env) (*Expr, error) {
	e := &Expr{state: state{env: env}}
	if env == nil {
		e.env = &Env{}
	}
	var err error
	if e.node, err = e.compile(spec); err != nil {
		return nil, err
	}
	return e, nil
}

// Eval evaluates e on root. The result may be Missing. It is valid until the
// next call, and while root is.
func (e *Expr) Eval(root document.Doc) (document.Value, error) {
	e.budget.renew()
	return e.eval(root)
}

// Constant returns the value of e if it is known without a document.
func (e *Expr) Constant() (document.Value, bool) { return e.value, e.constant }

// ReadsDocument reports whether e refers to the document or any field of it.
func (e *Expr) ReadsDocument() bool { return e.readsRoot }

// EvalLet evaluates a command's let into a value for Env.Vars. Each variable
// may use those before it and those that env already has.
func EvalLet(let document.Doc, env *Env) (document.Doc, error) {
	var scoped Env
	if env != nil {
		scoped = *env
	}
	for name, spec := range let.All() {
		if err := checkVariableName(name); err != nil {
			return nil, err
		}
		e, err := Compile(spec, &scoped)
		if err != nil {
			return nil, err
		}
		if e.readsRoot {
			return nil, dberr.New(4890500, "let variable %q refers to a field, but there is no document to read it from", name)
		}
		v, err := e.Eval(document.Empty())
		if err != nil {
			return nil, err
		}
		if v.IsMissing() {
			v = document.Undefined
		}
		if len(scoped.Vars)+v.Size() > document.MaxSize {
			return nil, dberr.New(dberr.BSONObjectTooLarge, "the let variables take more than %d bytes", document.MaxSize)
		}
		if err := scoped.Context().Err(); err != nil {
			return nil, err
		}
		scoped.Vars = document.Build().Add(name, v).Concat(scoped.Vars).Doc() // the first of a name hides the rest
	}
	return scoped.Vars, nil
}
