package mrengine

import (
	"slices"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/number"
)

// A windowCall is the use of a window function that is being parsed. Errors go to its options.
type windowCall struct {
	*options
	window  *window
	env     *expr.Env
	operand document.Value
	frame   frame
}

// windowFunctions has the functions that are not also accumulators of $group.
var windowFunctions = map[string]struct {
	parse     func(c *windowCall) windowFunction
	framed    bool // takes a window
	sorted    bool // needs a sortBy
	onOneAxis bool // needs a sortBy of one field
}{
	"$rank":           {parse: ranking(false), onOneAxis: true},
	"$denseRank":      {parse: ranking(true), onOneAxis: true},
	"$documentNumber": {parse: parseDocumentNumber, onOneAxis: true},
	"$shift":          {parse: parseShift, sorted: true},
	"$locf":           {parse: parseLocf},
	"$linearFill":     {parse: parseLinearFill, onOneAxis: true},
	"$expMovingAvg":   {parse: parseExpMovingAvg, sorted: true},
	"$derivative":     {parse: parseDerivative, framed: true, onOneAxis: true},
	"$integral":       {parse: parseIntegral, framed: true, onOneAxis: true},
	"$covariancePop":  {parse: covarianceOf(0), framed: true},
	"$covarianceSamp": {parse: covarianceOf(1), framed: true},
}

// rowFunction gives a window function's value for row i of a partition.
type rowFunction = func(i int) (document.Value, error)

func (w *window) parseFunction(spec document.Value, env *expr.Env) (windowFunction, error) {
	fields, err := objectSpec("a window function", spec)
	if err != nil {
		return windowFunction{}, err
	}
	name := ""
	for field := range fields.All() {
		if field != "window" {
			name = field
		}
	}
	c := &windowCall{options: optionsOf(name, spec, name, "window"), window: w, env: env, operand: fields.Get(name)}
	kind, special := windowFunctions[name]
	if !special {
		kind.parse, kind.framed = parseWindowAccumulator, true
	}
	c.check(kind.framed || !c.has("window"), dberr.FailedToParse, "takes no window")
	c.check(!kind.sorted || w.sortBy != nil, dberr.FailedToParse, "needs a sortBy")
	c.check(!kind.onOneAxis || w.sortPath != nil, 5371602, "needs a sortBy of exactly one field")
	c.frame, err = w.parseFrame(fields.Get("window"), env)
	if c.fail(err); c.err != nil {
		return windowFunction{}, c.err
	}
	function := kind.parse(c)
	return function, c.err
}

// input compiles the expression that fills a function's column.
func (c *windowCall) input(spec document.Value) func(document.Doc) (document.Value, error) {
	e, err := expr.Compile(spec, c.env)
	c.fail(err)
	return e.Eval
}

// arguments makes the operand, an object, the options that c reads.
func (c *windowCall) arguments(known ...string) { c.options = optionsOf(c.of, c.operand, known...) }

// sliding returns the start of a function that accumulates over each row's window.
func (f frame) sliding(start func() (accum.State, error)) func(column) (rowFunction, error) {
	return func(c column) (rowFunction, error) {
		s := &slider{values: c.inputs, start: start}
		return f.each(c, s.over)
	}
}

// each returns the row function that applies compute to each row's window.
func (f frame) each(c column, compute func(span) (document.Value, error)) (rowFunction, error) {
	spanOf, err := f.spans(c)
	return func(i int) (document.Value, error) {
		s, err := spanOf(i)
		if err != nil {
			return document.Missing, err
		}
		return compute(s)
	}, err
}

func parseWindowAccumulator(c *windowCall) windowFunction {
	c.check(c.of != "" && c.of != "$accumulator", dberr.FailedToParse, "is not a window function")
	if c.operand.Type() == document.TypeArray { // which $group refuses, and a window takes for one value
		c.operand = call("$concatArrays", c.operand)
	}
	a, err := accum.Compile(object(c.of, c.operand), c.env)
	c.fail(err)
	return windowFunction{a.Input, c.frame.sliding(func() (accum.State, error) { return a.New(document.Null) })}
}

func (c *windowCall) checkNoArguments() {
	c.check(c.operand.Type() == document.TypeObject && c.operand.Doc().IsEmpty(), 5371603, "takes no arguments: write {}")
}

func parseDocumentNumber(c *windowCall) windowFunction {
	c.checkNoArguments()
	return windowFunction{c.input(document.Null), func(column) (rowFunction, error) {
		return func(i int) (document.Value, error) { return document.Int(int64(i + 1)), nil }, nil
	}}
}

func ranking(dense bool) func(*windowCall) windowFunction {
	return func(c *windowCall) windowFunction {
		c.checkNoArguments()
		var key []byte
		sortKey := func(d document.Doc) (_ document.Value, err error) {
			key, err = c.window.sortBy.AppendKey(key[:0], d)
			return document.StringOf(key), err
		}
		return windowFunction{sortKey, func(col column) (rowFunction, error) {
			rank := 0
			return func(i int) (document.Value, error) {
				if i == 0 || !col.inputs[i].Identical(col.inputs[i-1]) {
					if rank++; !dense {
						rank = i + 1
					}
				}
				return document.Int(int64(rank)), nil
			}, nil
		}}
	}
}

func parseShift(c *windowCall) windowFunction {
	c.arguments("output", "by", "default")
	c.require("output", "by")
	by, whole := c.spec.Get("by").AsInt()
	c.check(whole && by == int64(int32(by)), dberr.FailedToParse, "needs \"by\" to be a whole number of 32 bits")
	fallback := c.constant("its default", nullIfMissing(c.spec.Get("default")), c.env)
	return windowFunction{c.input(c.spec.Get("output")), func(col column) (rowFunction, error) {
		return func(i int) (document.Value, error) {
			if i += int(by); i < 0 || i >= len(col.inputs) || col.inputs[i].IsMissing() {
				return fallback, nil
			}
			return col.inputs[i], nil
		}, nil
	}}
}

func parseLocf(c *windowCall) windowFunction {
	return windowFunction{c.input(c.operand), func(col column) (rowFunction, error) {
		last := document.Null
		return func(i int) (document.Value, error) {
			if !col.inputs[i].IsNullish() {
				last = col.inputs[i]
			}
			return last, nil
		}, nil
	}}
}

func parseExpMovingAvg(c *windowCall) windowFunction {
	c.arguments("input", "N", "alpha")
	c.require("input")
	c.check(c.has("N") != c.has("alpha"), dberr.FailedToParse, "needs either N or alpha")
	alpha := c.spec.Get("alpha")
	if c.has("N") {
		alpha = document.Double(2 / (float64(c.integer("N", 1)) + 1))
	} else {
		c.check(alpha.IsNumber() && alpha.AsDouble() > 0 && alpha.AsDouble() < 1, dberr.FailedToParse, "needs an alpha between 0 and 1")
	}
	return windowFunction{c.input(c.spec.Get("input")), func(col column) (rowFunction, error) {
		average, one := document.Null, document.Double(1)
		return func(i int) (document.Value, error) {
			if v := col.inputs[i]; v.IsNumber() && average.IsNullish() {
				average = v
			} else if v.IsNumber() {
				average = number.Add(number.Multiply(v, alpha), number.Multiply(average, number.Subtract(one, alpha)))
			}
			if average.IsNumber() && number.IsInteger(average) {
				average = document.Double(average.AsDouble())
			}
			return average, nil
		}, nil
	}}
}

// asNumber returns a date as its milliseconds, and anything else as it is.
func asNumber(v document.Value) document.Value {
	if v.Type() == document.TypeDate {
		return document.Int64(v.Int())
	}
	return v
}

func difference(a, b document.Value) document.Value { return number.Subtract(asNumber(a), asNumber(b)) }

func parseLinearFill(c *windowCall) windowFunction {
	return windowFunction{c.input(c.operand), func(col column) (rowFunction, error) {
		if err := checkFillable(col); err != nil {
			return nil, err
		}
		x, y := col.points, col.inputs
		before, after := -1, 0 // the nearest rows that have a value
		return func(i int) (document.Value, error) {
			if y[i].IsNumber() {
				before = i
				return y[i], nil
			}
			for after < len(y) && (after < i || !y[after].IsNumber()) {
				after++
			}
			if before < 0 || after == len(y) {
				return document.Null, nil
			}
			slope := number.Divide(difference(y[after], y[before]), difference(x[after], x[before]))
			return number.Add(y[before], number.Multiply(slope, difference(x[i], x[before]))), nil
		}, nil
	}}
}

func checkFillable(c column) error {
	for i, x := range c.points {
		switch y := c.inputs[i]; {
		case !y.IsNumber() && !y.IsNullish():
			return dberr.New(dberr.TypeMismatch, "$linearFill needs numbers or nulls, not %s", y.Type())
		case !asNumber(x).IsNumber() || x.Type().Class() != c.points[0].Type().Class():
			return dberr.New(dberr.TypeMismatch, "$linearFill needs a sortBy field of numbers or of dates, and found %s", x.Type())
		case i > 0 && document.Equal(x, c.points[i-1], nil):
			return dberr.New(6050106, "$linearFill cannot have the sortBy value %s twice in a partition", x)
		}
	}
	return nil
}

// A curve is the operand of $derivative or $integral: an input as a function of the sortBy field.
type curve struct {
	of   string
	axis *axis
	unit document.Value // its length in milliseconds; missing on an axis of numbers
}

func (c *windowCall) curve() curve {
	c.arguments("input", "unit")
	c.require("input")
	k := curve{of: c.of, axis: c.axis()}
	c.check(!slices.Contains(calendarUnits, k.axis.unit), 5490710, "needs a unit of a week or less")
	if length := unitLengths[k.axis.unit]; length != 0 {
		k.unit = document.Int64(length.Milliseconds())
	}
	return k
}

func (k curve) check(c column, rows ...int) error {
	for _, i := range rows {
		if err := k.axis.check("the sortBy field of "+k.of, c.points[i]); err != nil {
			return err
		}
		if !asNumber(c.inputs[i]).IsNumber() {
			return dberr.New(dberr.TypeMismatch, "%s needs numbers, not %s", k.of, c.inputs[i].Type())
		}
	}
	return nil
}

func parseDerivative(c *windowCall) windowFunction {
	explicit := c.has("window")
	k := c.curve()
	c.check(explicit, dberr.FailedToParse, "needs a window")
	return windowFunction{c.input(c.spec.Get("input")), func(col column) (rowFunction, error) {
		return c.frame.each(col, func(s span) (document.Value, error) {
			if s.lo == s.hi {
				return document.Null, nil
			}
			if err := k.check(col, s.lo, s.hi-1); err != nil {
				return document.Missing, err
			}
			run := difference(col.points[s.hi-1], col.points[s.lo])
			if !run.Truthy() {
				return document.Null, nil
			}
			if !k.unit.IsMissing() {
				run = number.Divide(run, k.unit)
			}
			return number.Divide(difference(col.inputs[s.hi-1], col.inputs[s.lo]), run), nil
		})
	}}
}

func parseIntegral(c *windowCall) windowFunction {
	k := c.curve()
	return windowFunction{c.input(c.spec.Get("input")), func(col column) (rowFunction, error) {
		// areas[i] is the trapezium between rows i-1 and i.
		areas := make([]document.Value, len(col.inputs))
		for i := range areas {
			if err := k.check(col, i); err != nil {
				return nil, err
			}
			if i > 0 {
				heights := number.Add(asNumber(col.inputs[i]), asNumber(col.inputs[i-1]))
				areas[i] = number.Divide(number.Multiply(heights, difference(col.points[i], col.points[i-1])), document.Int32(2))
			}
		}
		sum := &slider{values: areas, start: func() (accum.State, error) { return monoid.Sum(), nil }}
		return c.frame.each(col, func(s span) (document.Value, error) {
			if s.lo == s.hi {
				return document.Null, nil
			}
			total, err := sum.over(span{s.lo + 1, s.hi})
			if err == nil && !k.unit.IsMissing() {
				total = number.Divide(total, k.unit)
			}
			return total, err
		})
	}}
}

func covarianceOf(correction float64) func(*windowCall) windowFunction {
	return func(c *windowCall) windowFunction {
		start := func() (accum.State, error) { return &covariance{correction: correction}, nil }
		return windowFunction{c.input(c.operand), c.frame.sliding(start)}
	}
}

// covariance accumulates pairs of numbers, and ignores other values.
type covariance struct {
	count, meanX, meanY, products float64
	correction                    float64 // the degrees of freedom lost
}

func (c *covariance) Add(pair document.Value) error {
	if pair.Type() == document.TypeArray && pair.Doc().Len() == 2 {
		if x, y := pair.Doc().At(0), pair.Doc().At(1); x.IsNumber() && y.IsNumber() {
			c.join(1, x.AsDouble(), y.AsDouble(), 0)
		}
	}
	return nil
}

func (c *covariance) Merge(partial document.Value) error {
	if parts := partial.Doc(); parts.At(0).Truthy() {
		c.join(parts.At(0).Double(), parts.At(1).Double(), parts.At(2).Double(), parts.At(3).Double())
	}
	return nil
}

func (c *covariance) join(count, meanX, meanY, products float64) {
	dx, dy, share := meanX-c.meanX, meanY-c.meanY, count/(c.count+count)
	c.products += products + dx*dy*c.count*share
	c.count, c.meanX, c.meanY = c.count+count, c.meanX+dx*share, c.meanY+dy*share
}

func (c *covariance) Partial() document.Value {
	return document.ArrayOf(document.Double(c.count), document.Double(c.meanX), document.Double(c.meanY), document.Double(c.products))
}

func (c *covariance) Result() (document.Value, error) {
	if c.count <= c.correction {
		return document.Null, nil
	}
	return document.Double(c.products / (c.count - c.correction)), nil
}

func (c *covariance) Size() int { return 40 }
