package document

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// Collation orders strings. A nil Collation orders them by their bytes.
// Implementations are safe for concurrent use.
type Collation interface {
	Compare(a, b string) int
	// AppendKey appends bytes that sort as Compare sorts s.
	AppendKey(dst []byte, s string) []byte
}

// Equal reports whether a and b compare as equal.
func Equal(a, b Value, c Collation) bool { return Compare(a, b, c) == 0 }

// Compare returns -1, 0 or 1 as a sorts before, with or after b in MongoDB's
// order. Numbers compare by exact value whatever their types, and NaN is the
// lowest number.
func Compare(a, b Value, c Collation) int {
	class := a.typ.Class()
	if other := b.typ.Class(); class != other {
		return cmp.Compare(class, other)
	}
	switch class {
	case ClassNumber:
		return compareNumbers(a, b)
	case ClassString:
		if c != nil {
			return c.Compare(a.Str(), b.Str())
		}
		return strings.Compare(a.Str(), b.Str())
	case ClassObject, ClassArray:
		return compareDocs(a.Doc(), b.Doc(), class == ClassObject, c)
	case ClassDate:
		return cmp.Compare(a.Int(), b.Int())
	case ClassBool, ClassTimestamp:
		return cmp.Compare(a.n, b.n)
	case ClassBinary, ClassDBPointer: // the shorter comes first
		return cmp.Or(cmp.Compare(a.n, b.n), bytes.Compare(a.payload()[4:], b.payload()[4:]))
	case ClassCodeWithScope:
		aSource, aScope := a.CodeWithScope()
		bSource, bScope := b.CodeWithScope()
		return cmp.Or(strings.Compare(aSource, bSource), compareDocs(aScope, bScope, true, nil))
	default:
		return bytes.Compare(a.payload(), b.payload())
	}
}

func compareDocs(a, b Doc, byName bool, c Collation) int {
	for as, bs := a.Fields(), b.Fields(); ; {
		aName, aValue, aMore := as.Next()
		bName, bValue, bMore := bs.Next()
		switch {
		case !aMore && !bMore:
			return 0
		case !aMore:
			return -1
		case !bMore:
			return 1
		case byName && aName != bName && aValue.typ.Class() == bValue.typ.Class():
			return strings.Compare(aName, bName)
		}
		if order := Compare(aValue, bValue, c); order != 0 {
			return order
		}
	}
}

func compareNumbers(a, b Value) int {
	switch {
	case a.typ == TypeDecimal || b.typ == TypeDecimal:
		return compareDecimals(a.AsDecimal(), b.AsDecimal())
	case a.typ == TypeDouble && b.typ == TypeDouble:
		return cmp.Compare(a.Double(), b.Double())
	case a.typ == TypeDouble:
		return -compareIntToDouble(b.Int(), a.Double())
	case b.typ == TypeDouble:
		return compareIntToDouble(a.Int(), b.Double())
	default:
		return cmp.Compare(a.Int(), b.Int())
	}
}

func compareIntToDouble(i int64, f float64) int {
	// Rounding i keeps any inequality. If it makes a tie, f is a whole number.
	if order := cmp.Compare(float64(i), f); order != 0 {
		return order
	}
	if f == 1<<63 {
		return -1
	}
	return cmp.Compare(i, int64(f))
}

func compareDecimals(a, b *apd.Decimal) int {
	switch aNaN, bNaN := a.Form == apd.NaN, b.Form == apd.NaN; {
	case aNaN && bNaN:
		return 0
	case aNaN:
		return -1
	case bNaN:
		return 1
	}
	return a.Cmp(b)
}
