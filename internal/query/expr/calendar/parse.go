package calendar

import (
	"regexp"
	"strings"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
)

// A part is one number that a date string can give.
type part int

const (
	year part = iota
	month
	day
	hour
	minute
	second
	millisecond
	isoYear
	isoWeek
	isoWeekday
	weekday
	offset // in seconds
	partCount
)

// A reading is what has been found in a date string.
type reading struct {
	parts    [partCount]int
	has      [partCount]bool
	repeated bool
}

func (r *reading) set(p part, n int) {
	r.repeated = r.repeated || r.has[p]
	r.parts[p], r.has[p] = n, true
}

func (r *reading) or(p part, fallback int) int {
	if r.has[p] {
		return r.parts[p]
	}
	return fallback
}

// Parse reads text in a format that has passed CheckFormat. It fails
// only with the code ConversionFailure.
func Parse(text, format string, zone *time.Location) (int64, error) {
	var r reading
	rest := text
	for i := 0; i < len(format); i++ {
		var ok bool
		if format[i] == '%' {
			i++
			rest, ok = specifiers[format[i]].read(&r, rest)
		} else {
			rest, ok = strings.CutPrefix(rest, format[i:i+1])
		}
		if !ok {
			return 0, unreadable(text, "it does not fit the format")
		}
	}
	if rest != "" {
		return 0, unreadable(text, "it goes on past the format")
	}
	return r.instant(text, zone)
}

func unreadable(text, why string) error {
	return dberr.New(dberr.ConversionFailure, "cannot read %.100q as a date: %s", text, why)
}

func (r *reading) instant(text string, zone *time.Location) (int64, error) {
	wall, problem := r.midnight()
	p := r.parts
	switch {
	case problem != "":
		return 0, unreadable(text, problem)
	case p[hour] > 23 || p[minute] > 59 || p[second] > 59:
		return 0, unreadable(text, "there is no such time of day")
	case r.has[offset] && zone != time.UTC:
		return 0, unreadable(text, "it has a time zone of its own, so leave out the timezone argument")
	}
	wall = wall.Add(time.Duration(((p[hour]*60+p[minute])*60+p[second]-p[offset])*1000+p[millisecond]) * time.Millisecond)
	return At(wall, zone).UnixMilli(), nil
}

func (r *reading) midnight() (_ time.Time, problem string) {
	const incomplete, invalid = "it lacks a year, month or day", "there is no such day"
	p, has := r.parts, r.has
	if has[isoYear] || has[isoWeek] || has[isoWeekday] {
		week, weekday := r.or(isoWeek, 1), r.or(isoWeekday, 1)
		switch {
		case has[year] || has[month] || has[day]:
			problem = "it mixes a week date with a calendar date"
		case !has[isoYear]:
			problem = incomplete
		case week < 1 || week > 53 || weekday < 1 || weekday > 7:
			problem = invalid
		}
		return ISOMidnight(p[isoYear], week, weekday), problem
	}
	wall := Midnight(p[year], p[month], p[day])
	switch {
	case !has[year] || !has[month] || !has[day]:
		problem = incomplete
	case Month(wall) != p[month] || wall.Day() != p[day]:
		problem = invalid
	case has[weekday]: // the name of another day moves the date on to it
		wall = wall.AddDate(0, 0, (p[weekday]+7-int(wall.Weekday()))%7)
	}
	return wall, problem
}

// cutRun splits text after at most limit bytes that pass test.
func cutRun(text string, limit int, test func(byte) bool) (run, rest string) {
	n := 0
	for n < min(limit, len(text)) && test(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func isDigit(b byte) bool  { return b-'0' < 10 }
func isLetter(b byte) bool { return (b|0x20)-'a' < 26 }

func literal(b byte) reader {
	return func(_ *reading, text string) (string, bool) { return strings.CutPrefix(text, string(b)) }
}

func digits(p part, least, most int) reader {
	return func(r *reading, text string) (string, bool) {
		run, rest := cutRun(text, most, isDigit)
		r.set(p, atoi(run))
		return rest, len(run) >= least
	}
}

func readFraction(r *reading, text string) (string, bool) {
	run, rest := cutRun(text, 3, isDigit)
	r.set(millisecond, atoi((run + "000")[:3]))
	return rest, run != ""
}

// readYearDay counts from zero, as MongoDB does when it reads %j, though not when it writes it.
func readYearDay(r *reading, text string) (string, bool) {
	run, rest := cutRun(text, 3, isDigit)
	date, hadYear := Midnight(r.parts[year], 1, 1+atoi(run)), r.has[year]
	r.set(year, date.Year())
	r.set(month, Month(date))
	r.set(day, date.Day())
	return rest, hadYear && run != "" && atoi(run) <= 365
}

func readMonthName(r *reading, text string) (string, bool) {
	name, rest := cutRun(text, len(text), isLetter)
	if strings.EqualFold(name, "sept") {
		name = name[:3]
	}
	m, ok := named(name, time.January, time.December)
	r.set(month, int(m))
	return rest, ok
}

func readOffsetMinutes(r *reading, text string) (string, bool) {
	sign, text := cutRun(text, 1, func(b byte) bool { return b == '+' || b == '-' })
	run, rest := cutRun(text, 4, isDigit)
	r.set(offset, atoi(sign+run)*60)
	return rest, sign != "" && run != ""
}

var offsetText = regexp.MustCompile(`^(?i:GMT|UTC)?([+-])(\d\d?)(?::?([0-5]\d))?\b`)

// abbreviations gives the minutes east of Greenwich of the common zone abbreviations.
var abbreviations = map[string]int{
	"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 60, "BST": 60, "CET": 60, "CEST": 120, "EET": 120, "EEST": 180,
	"MSK": 180, "HKT": 480, "AWST": 480, "JST": 540, "KST": 540, "ACST": 570, "ACDT": 630, "AEST": 600, "AEDT": 660,
	"NZST": 720, "NZDT": 780, "NST": -210, "NDT": -150, "AST": -240, "ADT": -180, "EST": -300, "EDT": -240,
	"CST": -360, "CDT": -300, "MST": -420, "MDT": -360, "PST": -480, "PDT": -420, "AKST": -540, "AKDT": -480, "HST": -600,
}

// militaryZones are the one-letter zones, from twelve hours west to twelve east.
const militaryZones = "YXWVUTSRQPONZABCDEFGHIKLM"

func readZone(r *reading, text string) (string, bool) {
	if m := offsetText.FindStringSubmatch(text); m != nil {
		r.set(offset, offsetSeconds(m[1], m[2], m[3]))
		return text[len(m[0]):], atoi(m[2]) <= 24
	}
	name, rest := cutRun(text, len(text), isLetter)
	name = strings.ToUpper(name)
	minutes, ok := abbreviations[name]
	if i := strings.Index(militaryZones, name); len(name) == 1 && i >= 0 {
		minutes, ok = (i-12)*60, true
	}
	r.set(offset, minutes*60)
	return rest, ok
}
