package expr

import (
	"slices"
	"strings"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr/calendar"
	"github.com/tranchedb/tranche/internal/query/expr/convert"
	"github.com/tranchedb/tranche/internal/query/number"
)

var dateOperators = table{
	"$year":         datePart(time.Time.Year),
	"$month":        datePart(calendar.Month),
	"$dayOfMonth":   datePart(time.Time.Day),
	"$hour":         datePart(time.Time.Hour),
	"$minute":       datePart(time.Time.Minute),
	"$second":       datePart(time.Time.Second),
	"$millisecond":  datePart(calendar.Millisecond),
	"$dayOfYear":    datePart(time.Time.YearDay),
	"$dayOfWeek":    datePart(calendar.Weekday),
	"$week":         datePart(calendar.Week),
	"$isoDayOfWeek": datePart(calendar.ISOWeekday),
	"$isoWeek":      datePart(calendar.ISOWeek),
	"$isoWeekYear":  typedDatePart(document.TypeInt64, calendar.ISOYear),

	"$dateToParts":    zoned(dateToParts, 1, "date", "iso8601"),
	"$dateFromParts":  compileDateFromParts,
	"$dateToString":   zoned(dateToString, 1, "date", "format", "onNull"),
	"$dateFromString": zoned(dateFromString, 1, "dateString", "format", "onNull", "onError"),
	"$dateAdd":        zoned(dateAdd(1), 3, "startDate", "unit", "amount"),
	"$dateSubtract":   zoned(dateAdd(-1), 3, "startDate", "unit", "amount"),
	"$dateDiff":       zoned(dateDiff, 3, "startDate", "endDate", "unit", "startOfWeek"),
	"$dateTrunc":      zoned(dateTrunc, 2, "date", "unit", "binSize", "startOfWeek"),

	"$tsSecond":    timestampPart(0),
	"$tsIncrement": timestampPart(1),
}

// A zonedFunction is a function that is also given a time zone, which is nil for a null one.
type zonedFunction func(c *call, args []value, zone *time.Location) (value, error)

// zoned is named for an operator that also takes a timezone, after its other operands.
func zoned(f zonedFunction, required int, names ...string) operator {
	names = append(names, "timezone")
	return func(c *call) (node, error) {
		if err := c.compileLazy(required, names...); err != nil {
			return node{}, err
		}
		return c.applyInZone(f)
	}
}

// applyInZone is apply where the last operand is a time zone.
func (c *call) applyInZone(f zonedFunction) (node, error) {
	last := len(c.operands) - 1
	knownName, known := "UTC", time.UTC
	resolve := func(name value) (*time.Location, error) {
		switch {
		case !c.given(last):
			return time.UTC, nil
		case name.IsNullish():
			return nil, nil
		case !isString(name):
			return nil, c.needs(40517, "a string as timezone", name)
		case name.Str() != knownName:
			zone, err := calendar.Zone(name.Str())
			if err != nil {
				return nil, err
			}
			knownName, known = strings.Clone(name.Str()), zone
		}
		return known, nil
	}
	if _, err := resolve(c.operands[last].value); err != nil {
		return node{}, err
	}
	return c.apply(func(c *call, args []value) (value, error) {
		zone, err := resolve(args[last])
		if err != nil {
			return value{}, err
		}
		return f(c, args[:last], zone)
	})
}

// anyGivenNullish reports whether an operand that was written is null.
func (c *call) anyGivenNullish(args []value) bool {
	for i, v := range args {
		if v.IsNullish() && c.given(i) {
			return true
		}
	}
	return false
}

func (c *call) timeOf(v value, zone *time.Location) (time.Time, error) {
	instant, ok := convert.Instant(v)
	if !ok {
		return time.Time{}, c.needs(16006, "a date, timestamp or object id", v)
	}
	return calendar.In(instant, zone), nil
}

func datePart(part func(time.Time) int) operator { return typedDatePart(document.TypeInt32, part) }

func typedDatePart(result document.Type, part func(time.Time) int) operator {
	extract := func(c *call, args []value, zone *time.Location) (value, error) {
		if zone == nil || args[0].IsNullish() {
			return document.Null, nil
		}
		t, err := c.timeOf(args[0], zone)
		return number.Integer(result, int64(part(t))), err
	}
	withZone := zoned(extract, 1, "date")
	inUTC := positional(1, 1, func(c *call, args []value) (value, error) { return extract(c, args, time.UTC) })
	return func(c *call) (node, error) {
		if isObject(c.spec) && !holdsOperator(c.spec) {
			return withZone(c)
		}
		return inUTC(c)
	}
}

func timestampPart(i int) operator {
	isTimestamp := func(v value) bool { return v.Type() == document.TypeTimestamp }
	return unaryOn("a timestamp", isTimestamp, func(_ *call, v value) (value, error) {
		seconds, increment := v.Timestamp()
		return document.Int64(int64([]uint32{seconds, increment}[i])), nil
	})
}

// dateParts are the parts of a calendar date, of a week date and of a time, three, three and four.
var dateParts = []struct {
	name            string
	of              func(time.Time) int
	fallback, limit int64
}{
	{"year", time.Time.Year, 1970, 9999}, {"month", calendar.Month, 1, 1<<15 - 1}, {"day", time.Time.Day, 1, 1<<15 - 1},
	{"isoWeekYear", calendar.ISOYear, 1970, 9999}, {"isoWeek", calendar.ISOWeek, 1, 1<<15 - 1}, {"isoDayOfWeek", calendar.ISOWeekday, 1, 1<<15 - 1},
	{"hour", time.Time.Hour, 0, 1<<15 - 1}, {"minute", time.Time.Minute, 0, 1<<15 - 1},
	{"second", time.Time.Second, 0, 1<<63 - 1}, {"millisecond", calendar.Millisecond, 0, 1<<63 - 1},
}

// Where each group starts in dateParts.
const calendarParts, weekParts, clockParts = 0, 3, 6

func dateToParts(c *call, args []value, zone *time.Location) (value, error) {
	iso := args[1]
	if !iso.IsNullish() && iso.Type() != document.TypeBool {
		return value{}, c.needs(40521, "a bool as iso8601", iso)
	}
	if zone == nil || c.anyGivenNullish(args) {
		return document.Null, nil
	}
	t, err := c.timeOf(args[0], zone)
	if err != nil {
		return value{}, err
	}
	out := c.object()
	for i, part := range dateParts {
		if i >= clockParts || (i >= weekParts) == iso.Bool() {
			out.Int(part.name, int64(part.of(t)))
		}
	}
	return c.built()
}

func compileDateFromParts(c *call) (node, error) {
	var names []string
	for _, part := range dateParts {
		names = append(names, part.name)
	}
	if err := c.compileNamed(0, append(names, "timezone")...); err != nil {
		return node{}, err
	}
	anyOf := func(group int) bool { return slices.ContainsFunc([]int{group, group + 1, group + 2}, c.given) }
	if !c.given(calendarParts) && !c.given(weekParts) {
		return node{}, c.fail(40516, "needs year or isoWeekYear")
	}
	if anyOf(calendarParts) && anyOf(weekParts) {
		return node{}, c.fail(40489, "cannot mix the parts of a calendar date and of an ISO week date")
	}
	return c.applyInZone(dateFromParts)
}

func dateFromParts(c *call, args []value, zone *time.Location) (value, error) {
	if zone == nil || c.anyGivenNullish(args) {
		return document.Null, nil
	}
	var n [10]int
	for i, part := range dateParts {
		least := -part.limit - 1
		if i == calendarParts || i == weekParts {
			least = 1
		}
		whole, ok := args[i].AsInt()
		if !c.given(i) {
			whole = part.fallback
		} else if !ok || whole < least || whole > part.limit {
			return value{}, c.fail(31034, "needs a whole number from %d to %d as %s", least, part.limit, part.name)
		}
		n[i] = int(whole)
	}
	midnight := calendar.Midnight(n[0], n[1], n[2])
	if c.given(weekParts) {
		midnight = calendar.ISOMidnight(n[3], n[4], n[5])
	}
	millis, fits := number.MultiplyInts(int64(n[8]), 1000)
	for _, term := range []int64{midnight.UnixMilli() + int64(n[6]*60+n[7])*60_000, int64(n[9])} {
		var ok bool
		millis, ok = number.AddInts(millis, term)
		fits = fits && ok
	}
	return c.dateIf(calendar.At(calendar.In(millis, time.UTC), zone).UnixMilli(), fits)
}

func (c *call) dateIf(instant int64, fits bool) (value, error) {
	if !fits {
		return value{}, c.fail(dberr.Overflow, "overflowed the range of dates")
	}
	return document.Date(instant), nil
}

func (c *call) checkFormat(format value, toRead bool) error {
	if format.IsNullish() {
		return nil
	}
	if !isString(format) {
		return c.needs(18533, "a string as format", format)
	}
	return calendar.CheckFormat(format.Str(), toRead)
}

func dateToString(c *call, args []value, zone *time.Location) (value, error) {
	date, format := args[0], args[1]
	if err := c.checkFormat(format, false); err != nil {
		return value{}, err
	}
	if date.IsNullish() {
		return c.fallBack(2)
	}
	if zone == nil || c.anyGivenNullish(args[:2]) {
		return document.Null, nil
	}
	layout := calendar.LocalFormat
	if c.given(1) {
		layout = format.Str()
	} else if zone == time.UTC {
		layout = calendar.UTCFormat
	}
	t, err := c.timeOf(date, zone)
	if err != nil {
		return value{}, err
	}
	text, err := calendar.AppendFormat(c.text[:0], layout, t)
	if err != nil {
		return value{}, err
	}
	return c.written(text)
}

func dateFromString(c *call, args []value, zone *time.Location) (value, error) {
	text, format := args[0], args[1]
	err := c.checkFormat(format, true)
	var instant int64
	switch {
	case err != nil:
		return value{}, err
	case text.IsNullish():
		return c.fallBack(2)
	case !isString(text):
		err = c.needs(dberr.ConversionFailure, "a string as dateString", text)
	case zone == nil || c.anyGivenNullish(args[:2]):
		return document.Null, nil
	case c.given(1):
		instant, err = calendar.Parse(text.Str(), format.Str(), zone)
	default:
		instant, err = calendar.Guess(text.Str(), zone)
	}
	if err != nil && c.given(3) {
		return c.fallBack(3)
	}
	return document.Date(instant), err
}
