package calendar

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxGuessed bounds a string that is read without a format.
const maxGuessed = 200

// phrases are what a date string without a format is made of, in order of
// preference. Each name in braces is one of the fields.
var phrases = sync.OnceValue(func() (compiled []*regexp.Regexp) {
	var expansions []string
	for name, f := range fields {
		expansions = append(expansions, "{"+name+"}", "(?P<"+name+">"+f.pattern+")")
	}
	expand := strings.NewReplacer(expansions...)
	for _, phrase := range []string{
		`{year}-{month}-{day}`,
		`[t:]?{hour}[:.]{minute}(?:[:.]{second}(?:\.{fraction})?)?(?: ?{half}\b)?(?:$|[^.\d]|\.\D)`,
		`{year}[/:]{month}[/:]{day}`,
		`{year}{month2}{day2}(?:t?{hour2}{minute2}{second2}(?:\.{fraction})?)?`,
		`{isoYear}-?W{isoWeek}(?:-?{isoWeekday})?`,
		`{day}[-.]{month}[-.]{year}`,
		`{month}/{day}/{anyYear}`,
		`{anyYear}-{month}-{day}`,
		`{year}-{monthName}-{day}`,
		`{day}(?:st|nd|rd|th)?[-/ .]*{monthName}[-/ .,]*{anyYear}`,
		`{monthName}[- .]*{day}(?:st|nd|rd|th)?[- .,]+{anyYear}(?:$|[^:\d])`,
		`{monthName}[- .]*{year}{firstDay}`,
		`{monthName}[- .]*{day}`,
		`{year}-{month}{firstDay}`,
		`{hour} ?{half}\b`,
		`t{hour}`,
		`{weekday}\b`,
		`{year}`,
	} {
		compiled = append(compiled, regexp.MustCompile(`^(?i)`+expand.Replace(phrase)))
	}
	return compiled
})

var fields = map[string]struct {
	pattern string
	read    reader
}{
	"year":       {`\d{4}`, digits(year, 4, 4)},
	"anyYear":    {`\d{4}|\d\d?`, readShortYear},
	"month":      {`\d\d?`, digits(month, 1, 2)},
	"month2":     {`\d\d`, digits(month, 2, 2)},
	"monthName":  {`(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`, readMonthName},
	"day":        {`\d\d?`, digits(day, 1, 2)},
	"day2":       {`\d\d`, digits(day, 2, 2)},
	"firstDay":   {``, func(r *reading, _ string) (string, bool) { return digits(day, 1, 1)(r, "1") }},
	"hour":       {`\d\d?`, digits(hour, 1, 2)},
	"hour2":      {`\d\d`, digits(hour, 2, 2)},
	"minute":     {`\d\d?`, digits(minute, 1, 2)},
	"minute2":    {`\d\d`, digits(minute, 2, 2)},
	"second":     {`\d\d?`, digits(second, 1, 2)},
	"second2":    {`\d\d`, digits(second, 2, 2)},
	"fraction":   {`\d+`, readFraction},
	"half":       {`[ap]\.?m`, readHalfOfDay},
	"isoYear":    {`\d{4}`, digits(isoYear, 4, 4)},
	"isoWeek":    {`\d\d`, digits(isoWeek, 2, 2)},
	"isoWeekday": {`\d`, digits(isoWeekday, 1, 1)},
	"weekday":    {`(?:sun|mon|tue|wed|thu|fri|sat)[a-z]*`, readWeekday},
}

func readShortYear(r *reading, text string) (string, bool) {
	y := atoi(text)
	if len(text) < 4 {
		y = 1970 + (y+30)%100
	}
	r.set(year, y)
	return "", true
}

func readHalfOfDay(r *reading, text string) (string, bool) {
	h := r.parts[hour]
	if r.parts[hour] %= 12; text[0]|0x20 == 'p' {
		r.parts[hour] += 12
	}
	return "", 1 <= h && h <= 12
}

func readWeekday(r *reading, text string) (string, bool) {
	d, ok := WeekdayNamed(text)
	r.set(weekday, int(d))
	return "", ok
}

// Guess is Parse for text whose format is not given: ISO 8601, RFC 2822, and
// the common numeric and English forms.
func Guess(text string, zone *time.Location) (int64, error) {
	if len(text) > maxGuessed {
		return 0, unreadable(text, "it is too long")
	}
	if epoch, ok := strings.CutPrefix(text, "@"); ok {
		if seconds, err := strconv.ParseInt(epoch, 10, 53); err == nil {
			return seconds * 1000, nil
		}
	}
	var r reading
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\n,."); rest == "" {
			return r.instant(text, zone)
		}
		var ok bool
		if rest, ok = r.readPhrase(rest); !ok || r.repeated {
			return 0, unreadable(text, "its form is unknown; give $dateFromString a format")
		}
	}
}

// readPhrase reads up to the last field of the first phrase that starts text, or else a zone.
func (r *reading) readPhrase(text string) (rest string, ok bool) {
	for _, phrase := range phrases() {
		match := phrase.FindStringSubmatchIndex(text)
		if match == nil {
			continue
		}
		for i, name := range phrase.SubexpNames()[1:] {
			if start, end := match[2*i+2], match[2*i+3]; start >= 0 {
				if _, ok := fields[name].read(r, text[start:end]); !ok {
					return "", false
				}
				rest = text[end:]
			}
		}
		return rest, true
	}
	return readZone(r, text)
}
