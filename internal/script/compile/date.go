package compile

import (
	"math"
	"time"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// The fields of a date, in the order in which functions take them. Scripts run in UTC.
var dateFields = [...]string{"FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"}

const firstTimeField = 3

type civil [len(dateFields)]int

func utc(millis float64) time.Time { return time.UnixMilli(int64(millis)).UTC() }

var fieldReaders = [...]func(time.Time) int{
	time.Time.Year, func(t time.Time) int { return int(t.Month()) - 1 }, time.Time.Day,
	time.Time.Hour, time.Time.Minute, time.Time.Second, func(t time.Time) int { return t.Nanosecond() / 1e6 },
}

// millis overwrites fields with args, from the first on, and returns their time.
func (m *Machine) millis(fields civil, first int, args arguments) float64 {
	for i, arg := range args[:min(len(args), len(fields)-first)] {
		f := m.toNumber(arg)
		if !(math.Abs(f) < 1e5) {
			panic(giveUp("a date far out of range"))
		}
		fields[first+i] = int(f)
	}
	t := time.Date(fields[0], time.Month(fields[1]+1), fields[2], fields[3], fields[4], fields[5], 0, time.UTC)
	return float64(t.UnixMilli() + int64(fields[6]))
}

func clipTime(millis float64) float64 {
	if !(math.Abs(millis) <= lang.MaxTime) {
		return math.NaN()
	}
	return float64(int64(millis))
}

func (m *Machine) newDate(millis float64) value {
	o := m.newObject(classDate)
	o.num = clipTime(millis)
	return o.value()
}

func dateUTC(m *Machine, _ value, args arguments) value {
	if year := m.toNumber(args.at(0)); !(year >= 100) {
		panic(giveUp("a year before 100"))
	}
	return number(m.millis(civil{2: 1}, 0, args))
}

func newDate(m *Machine, _ value, args arguments) value {
	switch {
	case len(args) == 0:
		return m.newDate(float64(time.Now().UnixMilli()))
	case len(args) > 1:
		return m.newDate(dateUTC(m, undefined, args).num)
	case args[0].is(classDate):
		return m.newDate(args[0].object().num)
	}
	v := m.primitive(args[0], hintNone)
	if v.kind == kindString {
		return m.newDate(parseDate(v))
	}
	return m.newDate(m.toNumber(v))
}

// parseDate reads the usual forms of ISO 8601.
func parseDate(v value) float64 {
	s := shortString(v)
	for _, layout := range [...]string{"2006-01-02T15:04:05.000Z07:00", time.RFC3339, time.DateOnly, "2006-01-02T15:04:05"} {
		var written [40]byte
		// Go accepts more than the layout, so only what it writes back counts.
		if t, err := time.Parse(layout, s); err == nil && string(t.AppendFormat(written[:0], layout)) == s {
			if _, offset := t.Zone(); offset > -24*3600 && offset < 24*3600 {
				return float64(t.UnixMilli())
			}
		}
	}
	panic(giveUp("a date in this format"))
}

var dateFunctions = map[string]builtin{
	"Date.UTC":   dateUTC,
	"Date.now":   func(*Machine, value, arguments) value { return number(float64(time.Now().UnixMilli())) },
	"Date.parse": func(_ *Machine, _ value, args arguments) value { return number(parseDate(args.at(0))) },
	"ISODate":    func(m *Machine, _ value, args arguments) value { return m.newDate(parseDate(args.at(0))) },
}

var dateMethods = merged(fieldMethods(), map[string]builtin{
	"getTime": valueOfMethod, "valueOf": valueOfMethod,
	"getTimezoneOffset":  getter(func(time.Time) int { return 0 }),
	"toJSON":             dateToJSON,
	"toISOString":        toISOString,
	"toUTCString":        formatter("Mon, 02 Jan 2006 15:04:05 GMT"),
	"toString":           dateToString,
	"toLocaleDateString": formatter("01/02/2006"),
	"getYear":            getter(func(t time.Time) int { return t.Year() - 1900 }),
	"toDateString":       formatter("Mon Jan 02 2006"),
	"setTime": func(m *Machine, this value, args arguments) value {
		writable(this.object()).num = clipTime(m.toNumber(args.at(0)))
		return number(this.object().num)
	},
})

func fieldMethods() map[string]builtin {
	table := map[string]builtin{}
	for _, zone := range []string{"", "UTC"} {
		table["get"+zone+"Day"] = getter(func(t time.Time) int { return int(t.Weekday()) })
		for i, name := range dateFields {
			table["get"+zone+name], table["set"+zone+name] = getter(fieldReaders[i]), setter(i)
		}
	}
	return table
}

func getter(read func(time.Time) int) builtin {
	return func(_ *Machine, this value, _ arguments) value {
		millis := this.object().num
		if math.IsNaN(millis) {
			return number(millis)
		}
		return integer(read(utc(millis)))
	}
}

func setter(first int) builtin {
	most := len(dateFields) - first
	if first < firstTimeField {
		most = firstTimeField - first
	}
	return func(m *Machine, this value, args arguments) value {
		o := writable(this.object())
		if math.IsNaN(o.num) || len(args) == 0 {
			panic(giveUp("an invalid date"))
		}
		var fields civil
		for i, read := range fieldReaders {
			fields[i] = read(utc(o.num))
		}
		o.num = clipTime(m.millis(fields, first, args[:min(len(args), most)]))
		return number(o.num)
	}
}

// writableTime returns the time of a date that has a usual text.
func writableTime(date value) time.Time {
	millis := date.object().num
	t := utc(millis)
	if year := t.Year(); math.IsNaN(millis) || year < 0 || year > 9999 {
		panic(giveUp("a date without a four-digit year"))
	}
	return t
}

func formatter(layout string) builtin {
	return func(m *Machine, this value, _ arguments) value {
		return m.keep(writableTime(this).AppendFormat(m.reserve(len(layout)), layout))
	}
}

func dateToString(m *Machine, this value, _ arguments) value {
	const layout = "Mon Jan 02 2006 15:04:05 GMT-0700 (MST)"
	return m.keep(writableTime(this).AppendFormat(m.reserve(len(layout)), layout))
}

// toISOString goes by RFC 3339, the only layout that Go writes without parsing it.
func toISOString(m *Machine, this value, _ arguments) value {
	t := writableTime(this)
	b, millis := t.AppendFormat(m.reserve(len("2006-01-02T15:04:05.000Z")), time.RFC3339), t.Nanosecond()/1e6
	return m.keep(append(b[:len(b)-1], '.', byte('0'+millis/100), byte('0'+millis/10%10), byte('0'+millis%10), 'Z'))
}

func dateToJSON(m *Machine, this value, _ arguments) value {
	if math.IsNaN(this.object().num) {
		return null
	}
	return toISOString(m, this, nil)
}
