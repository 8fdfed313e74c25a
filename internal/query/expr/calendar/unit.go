package calendar

import (
	"math"
	"time"

	"github.com/tranchedb/tranche/internal/query/number"
)

// Unit is a length of time: a fixed one, or some days or months of the calendar.
type Unit struct{ millis, days, months int64 }

const (
	secondsPerDay = 86400
	// maxYears is more than lies between any two instants, and far less than overflows time.Time.
	maxYears = 600_000_000
)

var units = map[string]Unit{
	"millisecond": {millis: 1}, "second": {millis: 1000}, "minute": {millis: 60_000}, "hour": {millis: 3_600_000},
	"day": {days: 1}, "week": {days: 7},
	"month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
}

// UnitNamed returns the unit that date expressions call name.
func UnitNamed(name string) (Unit, bool) {
	u, ok := units[name]
	return u, ok
}

// IsWeek reports whether u depends on the day that starts a week.
func (u Unit) IsWeek() bool { return u.days == 7 }

// Add returns the instant some units after t, if there is one. Adding days or
// months keeps the time on the clock, and adding months stops at a month's end.
func (u Unit) Add(t time.Time, amount int64) (int64, bool) {
	if u.millis != 0 {
		step, fits := number.MultiplyInts(amount, u.millis)
		sum, ok := number.AddInts(t.UnixMilli(), step)
		return sum, fits && ok
	}
	if limit := maxYears * 366 / (u.days + 30*u.months); amount < -limit || amount > limit {
		return 0, false
	}
	year, month, day := t.Date()
	later := int(month) + int(amount*u.months)
	day = min(day, Midnight(year, later+1, 0).Day()) + int(amount*u.days)
	wall := time.Date(year, time.Month(later), day, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
	// Where clocks show the same time twice, keep the offset of t.
	if offset := offsetAt(t.Unix(), t.Location()); offsetAt(wall.Unix()-offset, t.Location()) == offset {
		return instantOf(wall.Add(-time.Duration(offset) * time.Second))
	}
	return instantOf(At(wall, t.Location()))
}

func instantOf(t time.Time) (int64, bool) {
	return t.UnixMilli(), !t.Before(time.UnixMilli(math.MinInt64)) && !t.After(time.UnixMilli(math.MaxInt64))
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// The year 2000, from whose start units are counted, began on a Saturday.
const (
	baseYear    = 2000
	baseWeekday = time.Saturday
)

var baseMidnight = Midnight(baseYear, 1, 1)

// firstDay returns the days from the start of the base year to the start of unit number zero.
func (u Unit) firstDay(weekStart time.Weekday) int64 {
	return int64(weekStart+7-baseWeekday) % u.days
}

// ordinal numbers the unit, of at least a second, that the clock is in at t.
func (u Unit) ordinal(t time.Time, weekStart time.Weekday) int64 {
	seconds := t.Unix() + offsetAt(t.Unix(), t.Location()) - baseMidnight.Unix()
	switch {
	case u.months != 0:
		return floorDiv(int64(t.Year()-baseYear)*12+int64(t.Month()-1), u.months)
	case u.days != 0:
		return floorDiv(floorDiv(seconds, secondsPerDay)-u.firstDay(weekStart), u.days)
	}
	return floorDiv(seconds, u.millis/1000)
}

// Between counts the starts of a unit that pass from one time to another in the same zone.
func (u Unit) Between(from, to time.Time, weekStart time.Weekday) (int64, bool) {
	if u.millis == 1 {
		return number.SubtractInts(to.UnixMilli(), from.UnixMilli())
	}
	count := u.ordinal(to, weekStart) - u.ordinal(from, weekStart)
	if u.millis != 0 { // setting the clocks passes no time
		count += (offsetAt(from.Unix(), from.Location()) - offsetAt(to.Unix(), to.Location())) * 1000 / u.millis
	}
	return count, true
}

// Truncate returns the start of the bin that t is in. Bins are size units long,
// and one starts with the year 2000, or with its first whole week.
func (u Unit) Truncate(t time.Time, size int64, weekStart time.Weekday) (int64, bool) {
	if u.millis != 0 {
		bin, fits := number.MultiplyInts(size, u.millis)
		since, near := number.SubtractInts(t.UnixMilli(), At(baseMidnight, t.Location()).UnixMilli())
		if !fits || !near {
			return 0, false
		}
		return number.SubtractInts(t.UnixMilli(), since-floorDiv(since, bin)*bin)
	}
	const maxSize = 100_000_000_000
	if size > maxSize {
		return 0, false
	}
	start := floorDiv(u.ordinal(t, weekStart), size) * size
	days := start * u.days
	if u.IsWeek() {
		days += u.firstDay(weekStart)
	}
	return instantOf(At(Midnight(baseYear, 1+int(start*u.months), 1+int(days)), t.Location()))
}
