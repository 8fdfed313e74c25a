package calendar

import (
	"strconv"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
)

// The formats that a date has by default: in UTC, and in any other zone.
const (
	UTCFormat   = "%Y-%m-%dT%H:%M:%S.%LZ"
	LocalFormat = "%Y-%m-%dT%H:%M:%S.%L"
)

// A specifier is what a letter after % stands for in a format.
type specifier struct {
	write func(dst []byte, t time.Time) []byte
	// read takes its part from the start of text, and returns the rest. It is nil if the part cannot be parsed.
	read reader
}

type reader func(r *reading, text string) (rest string, ok bool)

var specifiers = [256]specifier{
	'Y': {padded(4, time.Time.Year), digits(year, 1, 4)},
	'm': {padded(2, Month), digits(month, 1, 2)},
	'd': {padded(2, time.Time.Day), digits(day, 1, 2)},
	'H': {padded(2, time.Time.Hour), digits(hour, 1, 2)},
	'M': {padded(2, time.Time.Minute), digits(minute, 2, 2)},
	'S': {padded(2, time.Time.Second), digits(second, 2, 2)},
	'L': {padded(3, Millisecond), readFraction},
	'G': {padded(4, ISOYear), digits(isoYear, 1, 4)},
	'V': {padded(2, ISOWeek), digits(isoWeek, 1, 2)},
	'u': {padded(1, ISOWeekday), digits(isoWeekday, 1, 1)},
	'j': {padded(3, time.Time.YearDay), readYearDay},
	'w': {padded(1, Weekday), nil},
	'U': {padded(2, Week), nil},
	'b': {layout("Jan"), readMonthName},
	'B': {layout("January"), readMonthName},
	'z': {layout("-0700"), readZone},
	'Z': {padded(1, offsetMinutes), readOffsetMinutes},
	'%': {layout("%"), literal('%')},
}

func padded(width int, part func(time.Time) int) func([]byte, time.Time) []byte {
	return func(dst []byte, t time.Time) []byte {
		n := part(t)
		for digit, limit := 1, 10; digit < width; digit, limit = digit+1, limit*10 {
			if n < limit {
				dst = append(dst, '0')
			}
		}
		return strconv.AppendInt(dst, int64(n), 10)
	}
}

func layout(goLayout string) func([]byte, time.Time) []byte {
	return func(dst []byte, t time.Time) []byte { return t.AppendFormat(dst, goLayout) }
}

func offsetMinutes(t time.Time) int { return int(offsetAt(t.Unix(), t.Location()) / 60) }

// CheckFormat reports whether format can be used to write dates, or to read them.
func CheckFormat(format string, toRead bool) error {
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			continue
		}
		if i++; i == len(format) {
			return dberr.New(18535, "date format ends with an unmatched '%%'")
		}
		if s := specifiers[format[i]]; s.write == nil || toRead && s.read == nil {
			return dberr.New(18536, "date format has the invalid specifier %q", format[i-1:i+1])
		}
	}
	return nil
}

// AppendFormat appends t in a format that has passed CheckFormat.
func AppendFormat(dst []byte, format string, t time.Time) ([]byte, error) {
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			dst = append(dst, format[i])
			continue
		}
		i++
		if format[i] == 'Y' || format[i] == 'G' {
			if y := t.Year(); y < 0 || y > 9999 {
				return nil, dberr.New(18537, "cannot write the year %d: a date string holds only 0 to 9999", y)
			}
		}
		dst = specifiers[format[i]].write(dst, t)
	}
	return dst, nil
}
