package expr

import (
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr/calendar"
	"github.com/tranchedb/tranche/internal/query/number"
)

func (c *call) unitOf(name value) (calendar.Unit, error) {
	if isString(name) {
		if unit, ok := calendar.UnitNamed(name.Str()); ok {
			return unit, nil
		}
	}
	return calendar.Unit{}, c.fail(dberr.FailedToParse, "needs one of year, quarter, month, week, day, hour, minute, second and millisecond as unit")
}

func dateAdd(direction int64) zonedFunction {
	return func(c *call, args []value, zone *time.Location) (value, error) {
		if zone == nil || anyNullish(args) {
			return document.Null, nil
		}
		t, err := c.timeOf(args[0], zone)
		if err != nil {
			return value{}, err
		}
		unit, err := c.unitOf(args[1])
		if err != nil {
			return value{}, err
		}
		amount, whole := args[2].AsInt()
		amount, fits := number.MultiplyInts(amount, direction)
		if !whole || !fits {
			return value{}, c.needs(5166405, "a whole number as amount", args[2])
		}
		return c.dateIf(unit.Add(t, amount))
	}
}

// startOfWeek is the position of that operand in both $dateDiff and $dateTrunc.
const startOfWeek = 3

// inUnits runs f with the named unit and the day that starts a week, unless an operand that counts is null.
func (c *call) inUnits(args []value, zone *time.Location, name value, f func(calendar.Unit, time.Weekday) (value, error)) (value, error) {
	if zone == nil || c.anyGivenNullish(args[:startOfWeek]) {
		return document.Null, nil
	}
	unit, err := c.unitOf(name)
	if err != nil {
		return value{}, err
	}
	if !unit.IsWeek() || !c.given(startOfWeek) {
		return f(unit, time.Sunday)
	}
	if !isString(args[startOfWeek]) {
		return c.nullOrRefuse("a string as startOfWeek", args[startOfWeek])
	}
	day, ok := calendar.WeekdayNamed(args[startOfWeek].Str())
	if !ok {
		return value{}, c.fail(5439016, "needs the name of a day as startOfWeek")
	}
	return f(unit, day)
}

func dateDiff(c *call, args []value, zone *time.Location) (value, error) {
	return c.inUnits(args, zone, args[2], func(unit calendar.Unit, weekStart time.Weekday) (value, error) {
		from, err := c.timeOf(args[0], zone)
		if err != nil {
			return value{}, err
		}
		to, err := c.timeOf(args[1], zone)
		if err != nil {
			return value{}, err
		}
		count, ok := unit.Between(from, to, weekStart)
		if !ok {
			return value{}, c.fail(5166308, "overflowed a long")
		}
		return document.Int64(count), nil
	})
}

func dateTrunc(c *call, args []value, zone *time.Location) (value, error) {
	return c.inUnits(args, zone, args[1], func(unit calendar.Unit, weekStart time.Weekday) (value, error) {
		t, err := c.timeOf(args[0], zone)
		if err != nil {
			return value{}, err
		}
		size, ok := args[2].AsInt()
		if !c.given(2) {
			size = 1
		} else if !ok || size <= 0 {
			return value{}, c.needs(5439018, "a positive whole number as binSize", args[2])
		}
		return c.dateIf(unit.Truncate(t, size, weekStart))
	})
}
