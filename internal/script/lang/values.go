package lang

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	// MaxValueDepth is how deeply a value that leaves a script may nest.
	MaxValueDepth = 200
	// MaxTime is how many milliseconds a JavaScript date can be from 1970.
	MaxTime = 8.64e15
)

// Limits bound one call of a script.
type Limits struct {
	Memory int64
	Time   time.Duration
}

// Overdue says that a call has outlasted its limit.
func (l Limits) Overdue() string {
	return fmt.Sprintf("one call ran for more than %v: look for an endless loop or a regular expression that backtracks", l.Time)
}

// ID returns the _id of v, or Missing if v is no document that has one.
func ID(v document.Value) document.Value {
	if v.Type() != document.TypeObject {
		return document.Missing
	}
	return v.Doc().Get("_id")
}

// Failure returns the error for a failed call. The subject is the key of a
// reduce, or else the _id of the document. It may be missing, and line may be 0.
func Failure(code dberr.Code, phase Phase, line int, subject document.Value, problem string) error {
	where := ""
	if line > 0 {
		where = " at line " + strconv.Itoa(line)
	}
	switch {
	case subject.IsMissing():
	case phase.TakesKey():
		where += fmt.Sprintf(" for the key %.200s", subject.String())
	default:
		where += fmt.Sprintf(" on the document with _id %.200s", subject.String())
	}
	return dberr.New(code, "%s failed%s: %.2000s", phase, where, strings.ToValidUTF8(problem, "?"))
}

// Number returns f as it is stored in a field that came from BSON with the
// given type: an int field stays one while its value fits.
func Number(f float64, stored document.Type) document.Value {
	if stored == document.TypeInt32 && f >= math.MinInt32 && f <= math.MaxInt32 && f == math.Trunc(f) {
		return document.Int32(int32(f))
	}
	if f != f {
		f = math.Float64frombits(0x7ff8 << 48) // NaNs differ by processor and by their origin
	}
	return document.Double(f)
}

// ToInt32 is JavaScript's conversion for bitwise operators.
func ToInt32(f float64) int32 {
	if f > -(1<<62) && f < 1<<62 {
		return int32(int64(f))
	}
	if f != f || math.IsInf(f, 0) {
		return 0
	}
	return int32(int64(math.Mod(f, 1<<32)))
}

// Log10 is Math.log10. Unlike Go's, it is exact for powers of ten, on which
// scripts that take its floor rely.
func Log10(f float64) float64 {
	log := math.Log10(f)
	if whole := math.Round(log); math.Abs(whole) < 308 && math.Pow10(int(whole)) == f {
		return whole
	}
	return log
}

// Index returns the array index that name spells, if it spells one.
func Index(name string) (uint32, bool) {
	if name == "" || name[0] > '9' || name[0] < '0' || len(name) > 10 || name[0] == '0' && len(name) > 1 {
		return 0, false
	}
	var i uint64
	for _, digit := range []byte(name) {
		if digit -= '0'; digit > 9 {
			return 0, false
		}
		i = i*10 + uint64(digit)
	}
	return uint32(i), i < math.MaxUint32
}

// OrderProperties sorts properties from the order of their creation into
// JavaScript's, which has array indexes first.
func OrderProperties[P any](properties []P, name func(P) string) {
	rank := func(p P) uint32 {
		if i, ok := Index(name(p)); ok {
			return i
		}
		return math.MaxUint32
	}
	slices.SortStableFunc(properties, func(a, b P) int { return cmp.Compare(rank(a), rank(b)) })
}

// Inherited reports whether every ordinary object has a property called name.
func Inherited(name string) bool {
	switch name {
	case "constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf",
		"__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__":
		return true
	}
	return false
}

// RegexFlags returns those flags that both BSON and JavaScript have, in order.
func RegexFlags(flags string) string {
	return strings.Map(func(flag rune) rune {
		if strings.ContainsRune(flags, flag) {
			return flag
		}
		return -1
	}, "imsu")
}

// Hex returns the digits of an object id.
func Hex(id document.Value) string {
	raw := id.ObjectID()
	return hex.EncodeToString(raw[:])
}

// CreationTime returns the milliseconds at which an object id was made.
func CreationTime(id document.Value) float64 {
	return float64(bson.ObjectID(id.ObjectID()).Timestamp().UnixMilli())
}

// ParseObjectID reads the digits of an object id.
func ParseObjectID(digits string) (document.Value, bool) {
	id, err := bson.ObjectIDFromHex(digits)
	return document.ObjectID(id), err == nil
}

// ParseDecimal reads the argument of NumberDecimal.
func ParseDecimal(text string) (document.Value, bool) {
	d, err := bson.ParseDecimal128(text)
	if err != nil {
		return document.Missing, false
	}
	_, payload, err := bson.MarshalValue(d)
	if err != nil {
		return document.Missing, false
	}
	v, _ := document.ReadPayload(document.TypeDecimal, payload)
	return v, true
}

// DecimalText returns the digits of a decimal.
func DecimalText(v document.Value) string {
	return bson.RawValue{Type: bson.TypeDecimal128, Value: v.AppendPayload(nil)}.Decimal128().String()
}

// Describe returns toString() of a BSON value that JavaScript has no type for.
func Describe(v document.Value) string {
	switch v.Type() {
	case document.TypeInt32:
		return fmt.Sprintf("NumberInt(%d)", v.Int())
	case document.TypeInt64:
		if i := v.Int(); i <= math.MinInt32 || i > math.MaxInt32 {
			return fmt.Sprintf(`NumberLong("%d")`, i)
		}
		return fmt.Sprintf("NumberLong(%d)", v.Int())
	case document.TypeDecimal:
		return `NumberDecimal("` + DecimalText(v) + `")`
	case document.TypeObjectID:
		return `ObjectId("` + Hex(v) + `")`
	case document.TypeBinary:
		subtype, data := v.Binary()
		if subtype == document.SubtypeUUID && len(data) == 16 {
			return fmt.Sprintf(`UUID("%x-%x-%x-%x-%x")`, data[:4], data[4:6], data[6:8], data[8:10], data[10:])
		}
		return fmt.Sprintf(`BinData(%d,"%s")`, subtype, base64.StdEncoding.EncodeToString(data))
	case document.TypeTimestamp:
		seconds, increment := v.Timestamp()
		return fmt.Sprintf("Timestamp(%d, %d)", seconds, increment)
	case document.TypeMinKey:
		return "[object MinKey]"
	case document.TypeMaxKey:
		return "[object MaxKey]"
	}
	return "[object " + v.Type().String() + "]"
}
