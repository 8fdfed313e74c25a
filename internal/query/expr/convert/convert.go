// Package convert turns a BSON value into one of another type, by the rules of $convert.
package convert

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr/calendar"
	"github.com/tranchedb/tranche/internal/query/number"
)

// A conversion returns false if v has no counterpart.
type conversion func(v document.Value) (document.Value, bool)

var conversions = [256]conversion{
	document.TypeDouble:   toDouble,
	document.TypeString:   toString,
	document.TypeObjectID: toObjectID,
	document.TypeBool:     func(v document.Value) (document.Value, bool) { return document.Bool(v.Truthy()), true },
	document.TypeDate:     toDate,
	document.TypeInt32:    toInt,
	document.TypeInt64:    toLong,
	document.TypeDecimal:  toDecimal,
}

// To converts v, which is not null or missing, to the target type. It fails
// only with the code ConversionFailure. The result may alias v.
func To(target document.Type, v document.Value) (document.Value, error) {
	if convert := conversions[target]; convert != nil {
		if v.Type() == target {
			return v, nil
		}
		if result, ok := convert(v); ok {
			return result, nil
		}
	}
	return document.Missing, failure(target, v)
}

func failure(target document.Type, v document.Value) error {
	what := v.Type().String()
	if v.Type() == document.TypeString {
		what = "the string " + strconv.Quote(v.Str()[:min(len(v.Str()), 100)])
	} else if v.IsNumber() {
		text, _ := toString(v)
		what = "the " + what + " " + text.Str()
	}
	return dberr.New(dberr.ConversionFailure, "cannot convert %s to %s; $convert with onError can give a fallback", what, target)
}

// asNumber returns the number that a bool or date stands for, and any other value as it is.
func asNumber(v document.Value) document.Value {
	if v.Type() == document.TypeBool || v.Type() == document.TypeDate {
		return document.Int64(v.Int())
	}
	return v
}

// numeral is narrower than what Go's parsers accept: no hexadecimal, and no underscores.
var numeral = regexp.MustCompile(`^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity|nan))$`)

// hasNonZeroDigit reports whether a numeral is not zero.
func hasNonZeroDigit(numeral string) bool {
	i := strings.IndexAny(numeral, "123456789eE")
	return i >= 0 && numeral[i] <= '9'
}

func toDouble(v document.Value) (document.Value, bool) {
	switch v = asNumber(v); {
	case v.Type() == document.TypeDecimal:
		d, f := v.AsDecimal(), v.AsDouble()
		return document.Double(f), d.Form != apd.Finite || d.IsZero() || isNormal(f)
	case v.IsNumber():
		return document.Double(v.AsDouble()), true
	case v.Type() != document.TypeString || !numeral.MatchString(v.Str()):
		return v, false
	case strings.EqualFold(strings.TrimLeft(v.Str(), "+-"), "nan"):
		return document.Double(math.NaN()), true
	}
	f, err := strconv.ParseFloat(v.Str(), 64)
	return document.Double(f), err == nil && (f != 0 || !hasNonZeroDigit(v.Str()))
}

// isNormal reports whether f has neither overflowed nor lost precision to underflow.
func isNormal(f float64) bool { return math.Abs(f) >= 0x1p-1022 && !math.IsInf(f, 0) }

// maxDecimalText bounds a numeral, whose parsing takes quadratic time.
const maxDecimalText = 10_000

func toDecimal(v document.Value) (document.Value, bool) {
	if v = asNumber(v); v.IsNumber() {
		return document.Decimal(number.ToDecimal(v)), true
	}
	if v.Type() != document.TypeString || len(v.Str()) > maxDecimalText || !numeral.MatchString(v.Str()) {
		return v, false
	}
	exact, _, err := apd.NewFromString(v.Str())
	if err != nil {
		return v, false
	}
	var cut apd.Decimal
	towardZero := *document.DecimalContext
	towardZero.Rounding = apd.RoundDown
	condition, err := towardZero.Round(&cut, exact)
	return document.Decimal(&cut), err == nil && !condition.Overflow() && !condition.Underflow()
}

func toLong(v document.Value) (document.Value, bool) {
	if v.Type() == document.TypeString {
		i, err := strconv.ParseInt(v.Str(), 10, 64)
		return document.Int64(i), err == nil
	}
	if v = asNumber(v); !v.IsNumber() {
		return v, false
	}
	i, ok := number.Truncate(v)
	return document.Int64(i), ok
}

func toInt(v document.Value) (document.Value, bool) {
	long, ok := toLong(v)
	result := document.Int(long.Int())
	return result, ok && result.Type() == document.TypeInt32 && v.Type() != document.TypeDate
}

func toObjectID(v document.Value) (document.Value, bool) {
	var id [12]byte
	if v.Type() != document.TypeString || len(v.Str()) != hex.EncodedLen(len(id)) {
		return v, false
	}
	_, err := hex.Decode(id[:], []byte(v.Str()))
	return document.ObjectID(id), err == nil
}

// Instant returns the time, in milliseconds, that a date, timestamp or object id holds.
func Instant(v document.Value) (int64, bool) {
	switch v.Type() {
	case document.TypeDate:
		return v.Int(), true
	case document.TypeTimestamp:
		seconds, _ := v.Timestamp()
		return int64(seconds) * 1000, true
	case document.TypeObjectID:
		id := v.ObjectID()
		return int64(int32(binary.BigEndian.Uint32(id[:]))) * 1000, true
	}
	return 0, false
}

func toDate(v document.Value) (document.Value, bool) {
	millis, ok := Instant(v)
	switch v.Type() {
	case document.TypeInt64, document.TypeDouble, document.TypeDecimal:
		millis, ok = number.Truncate(v)
	case document.TypeString:
		instant, err := calendar.Guess(v.Str(), time.UTC)
		millis, ok = instant, err == nil
	}
	return document.Date(millis), ok
}

func toString(v document.Value) (document.Value, bool) {
	var text string
	switch v.Type() {
	case document.TypeBool:
		text = strconv.FormatBool(v.Bool())
	case document.TypeInt32, document.TypeInt64:
		text = strconv.FormatInt(v.Int(), 10)
	case document.TypeDouble:
		text = formatDouble(v.Double())
	case document.TypeDecimal:
		text = formatDecimal(v.AsDecimal())
	case document.TypeObjectID:
		id := v.ObjectID()
		text = hex.EncodeToString(id[:])
	case document.TypeDate:
		written, err := calendar.AppendFormat(make([]byte, 0, 24), calendar.UTCFormat, calendar.In(v.Int(), time.UTC))
		return document.StringOf(written), err == nil
	default:
		return v, false
	}
	return document.String(text), true
}

func formatDouble(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0):
		return formatDecimal(document.Double(f).AsDecimal())
	case size == 0 || 1e-4 <= size && size < 1e16:
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return strconv.FormatFloat(f, 'e', -1, 64)
}

func formatDecimal(d *apd.Decimal) string {
	switch {
	case d.Form == apd.NaN:
		return "NaN"
	case d.Form == apd.Finite && d.IsZero() && d.Exponent < -6: // apd would write out the zeros
		return d.Text('E')
	}
	return d.String()
}
