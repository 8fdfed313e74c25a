// Package calendar does date arithmetic, formatting and parsing in time zones,
// as MongoDB's date expressions do. An instant is a count of milliseconds since
// the Unix epoch.
package calendar

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines without a zone database of their own

	"github.com/tranchedb/tranche/internal/dberr"
)

var (
	offsetName = regexp.MustCompile(`^([+-])(\d\d)(?::?(\d\d))?$`)
	// zoneName admits one spelling of each file of the zone database, which bounds zones.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}$`)
	zones    sync.Map
)

// Zone returns the time zone with an Olson name, or at an offset such as +05, -0330 or +05:45.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if m := offsetName.FindStringSubmatch(name); m != nil {
		if offset := offsetSeconds(m[1], m[2], m[3]); offset != 0 {
			return time.FixedZone("", offset), nil
		}
		return time.UTC, nil
	}
	if zoneName.MatchString(name) && name != "Local" {
		name = strings.Clone(name)
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, dberr.New(40485, "unrecognized time zone %.100q; give a name such as Europe/Paris or an offset such as +01:00", name)
}

func offsetSeconds(sign, hours, minutes string) int {
	return atoi(sign+hours)*3600 + atoi(sign+minutes)*60
}

// atoi reads a short run of digits. None is zero.
func atoi(digits string) int {
	i, _ := strconv.Atoi(digits)
	return i
}

// In returns an instant as it reads in zone.
func In(instant int64, zone *time.Location) time.Time { return time.UnixMilli(instant).In(zone) }

func offsetAt(seconds int64, zone *time.Location) int64 {
	_, offset := time.Unix(seconds, 0).In(zone).Zone()
	return int64(offset)
}

// At returns the time at which clocks in zone show what wall shows in UTC. A
// reading that the clocks skip is taken as if they had not yet changed, and
// one that they show twice as the second. time.Date promises neither.
func At(wall time.Time, zone *time.Location) time.Time {
	seconds := wall.Unix()
	upcoming := offsetAt(seconds+secondsPerDay, zone)
	offset := offsetAt(seconds-upcoming, zone)
	return wall.Add(-time.Duration(offset) * time.Second)
}

// Midnight returns the wall reading that starts a day. Parts out of range carry over.
func Midnight(year, month, day int) time.Time {
	return time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
}

// ISOMidnight is Midnight for an ISO 8601 week date.
func ISOMidnight(year, week, weekday int) time.Time {
	// The fourth of January is always in the first week.
	return Midnight(year, 1, 4-ISOWeekday(Midnight(year, 1, 4))+(week-1)*7+weekday)
}

// ISOWeekday counts from 1 on Monday.
func ISOWeekday(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

// Weekday counts from 1 on Sunday.
func Weekday(t time.Time) int { return int(t.Weekday()) + 1 }

// Week counts from 1 on the year's first Sunday.
func Week(t time.Time) int { return (t.YearDay() + 6 - int(t.Weekday())) / 7 }

// Month counts from 1 in January.
func Month(t time.Time) int { return int(t.Month()) }

// Millisecond returns the milliseconds within the second.
func Millisecond(t time.Time) int { return t.Nanosecond() / 1e6 }

// ISOWeek returns the ISO 8601 week.
func ISOWeek(t time.Time) int {
	_, week := t.ISOWeek()
	return week
}

// ISOYear returns the year that the ISO 8601 week belongs to.
func ISOYear(t time.Time) int {
	year, _ := t.ISOWeek()
	return year
}

// WeekdayNamed returns the day with an English name, or its first three letters, in any case.
func WeekdayNamed(name string) (time.Weekday, bool) {
	return named(name, time.Sunday, time.Saturday)
}

func named[T interface {
	time.Weekday | time.Month
	String() string
}](name string, first, last T) (T, bool) {
	for t := first; t <= last; t++ {
		if full := t.String(); strings.EqualFold(name, full) || strings.EqualFold(name, full[:3]) {
			return t, true
		}
	}
	return 0, false
}
