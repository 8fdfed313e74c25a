package script

import (
	"context"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/compile"
	"github.com/tranchedb/tranche/internal/script/interp"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// Function prepares a function, or the body or expression of a $where, for
// one goroutine. `this` may be missing. A result is valid until the next
// call, and while the arguments are. Ending ctx frees what it holds.
func (h *Host) Function(ctx context.Context, source string) (func(this document.Value, args ...document.Value) (document.Value, error), error) {
	script, err := h.parse(ctx, lang.Function, source)
	if err != nil {
		return nil, err
	}
	var machine *compile.Machine
	if !h.interpret {
		if code, err := compile.Compile(script, compile.Scope{}); err == nil {
			machine = code.NewMachine(ctx, h.limits)
		}
	}
	var session *interp.Session
	var interpreted document.Value
	return func(this document.Value, args ...document.Value) (document.Value, error) {
		if machine != nil {
			if result, err := machine.Call(this, args...); !gaveUp(err) {
				return result, err
			}
		}
		if session == nil {
			session = h.pool.Open(ctx, interp.Spec{Phase: lang.Function, Source: source}, func(_, v document.Value) error {
				interpreted = v
				return nil
			})
			context.AfterFunc(ctx, session.Close)
		}
		if err := session.Call(this, document.ArrayOf(args...)); err != nil {
			return document.Missing, err
		}
		err := session.Flush()
		return interpreted, err
	}, nil
}
