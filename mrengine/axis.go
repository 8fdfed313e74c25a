package mrengine

import (
	"slices"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/number"
)

// An axis is what distances are measured along: numbers, or with a unit, dates.
type axis struct {
	unit     string
	dateAdd  *expr.Expr
	operands document.Builder
}

var (
	// unitLengths has the units of time whose length never varies.
	unitLengths = map[string]time.Duration{
		"millisecond": time.Millisecond, "second": time.Second, "minute": time.Minute,
		"hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
	calendarUnits = []string{"month", "quarter", "year"}
)

// axis reads the option "unit".
func (o *options) axis() *axis {
	a := &axis{unit: o.text("unit")}
	if o.has("unit") {
		o.check(unitLengths[a.unit] != 0 || slices.Contains(calendarUnits, a.unit), dberr.FailedToParse, "knows no unit of time %q", a.unit)
		spec := document.Build().Str("startDate", "$date").Str("unit", a.unit).Str("amount", "$amount").Value()
		var err error
		a.dateAdd, err = expr.Compile(object("$dateAdd", spec), nil)
		o.fail(err)
	}
	return a
}

// check returns an error unless v is a point on the axis.
func (a *axis) check(what string, v document.Value) error {
	if a.unit == "" && !v.IsNumber() {
		return dberr.New(5429414, "without a unit, %s must be a number, not %s", what, v.Type())
	}
	if a.unit != "" && v.Type() != document.TypeDate {
		return dberr.New(5429513, "with a unit, %s must be a date, not %s", what, v.Type())
	}
	return nil
}

// isDistance reports whether points can be moved by v.
func (a *axis) isDistance(v document.Value) bool {
	_, whole := v.AsInt()
	return whole || a.unit == "" && v.IsNumber() && !v.IsNaN()
}

func (a *axis) move(point, distance document.Value) (document.Value, error) {
	if a.unit == "" {
		return number.Add(point, distance), nil
	}
	return a.dateAdd.Eval(a.operands.Reset().Add("date", point).Add("amount", distance).Doc())
}
