package mrengine

import (
	"math"
	"slices"

	"github.com/cockroachdb/apd/v3"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/number"
)

// A granularity is an endless series of positive numbers that $bucketAuto rounds to.
type granularity interface {
	// around returns rising members of the series, some below and some above the finite, positive v.
	around(v document.Value) []document.Value
}

var granularities = map[string]granularity{
	"POWERSOF2": powersOfTwo{},
	"1-2-5":     decade{10, 20, 50},
	"R5":        decade{10, 16, 25, 40, 63},
	"R10":       renard40.every(4),
	"R20":       renard40.every(2),
	"R40":       slices.Concat(renard40[:21], renard40[22:]), // MongoDB leaves out 335
	"R80": decade{ // as in MongoDB, only the numbers that R40 lacks
		103, 109, 115, 122, 128, 136, 145, 155, 165, 175, 185, 195, 206, 218, 230, 243, 258, 272, 290, 307,
		325, 345, 365, 387, 412, 437, 462, 487, 515, 545, 575, 615, 650, 690, 730, 775, 825, 875, 925, 975,
	},
	"E6":   e24.every(4),
	"E12":  e24.every(2),
	"E24":  e24,
	"E48":  e192().every(4),
	"E96":  e192().every(2),
	"E192": e192(),
}

var (
	renard40 = decade{
		100, 106, 112, 118, 125, 132, 140, 150, 160, 170, 180, 190, 200, 212, 224, 236, 250, 265, 280, 300,
		315, 335, 355, 375, 400, 425, 450, 475, 500, 530, 560, 600, 630, 670, 710, 750, 800, 850, 900, 950,
	}
	e24 = decade{10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91}
)

func e192() decade {
	series := make(decade, 192)
	for i := range series {
		series[i] = int32(math.Round(100 * math.Pow(10, float64(i)/192)))
	}
	series[185] = 920 // the standard's one departure from its formula
	return series
}

func roundable(v document.Value) bool { return v.AsDouble() > 0 && !math.IsInf(v.AsDouble(), 1) }

// roundUp returns the least member above v. Zero and infinity stay as they are.
func roundUp(g granularity, v document.Value) document.Value {
	if roundable(v) {
		for _, member := range g.around(v) {
			if document.Compare(member, v, nil) > 0 {
				return member
			}
		}
	}
	return v
}

// roundDown returns the greatest member below v.
func roundDown(g granularity, v document.Value) document.Value {
	below := v
	if roundable(v) {
		for _, member := range g.around(v) {
			if document.Compare(member, v, nil) < 0 {
				below = member
			}
		}
	}
	return below
}

// A decade is a series that repeats at every power of ten.
type decade []int32

func (d decade) every(n int) (fewer decade) {
	for i := 0; i < len(d); i += n {
		fewer = append(fewer, d[i])
	}
	return fewer
}

func (d decade) around(v document.Value) (members []document.Value) {
	middle := int(math.Floor(math.Log10(v.AsDouble()) - math.Log10(float64(d[0]))))
	for exponent := middle - 1; exponent <= middle+1; exponent++ {
		scale := document.Decimal(apd.New(1, int32(exponent)))
		if v.Type() != document.TypeDecimal {
			scale = document.Double(powerOfTen(exponent))
		}
		for _, n := range d {
			members = append(members, number.Multiply(document.Double(float64(n)), scale))
		}
	}
	return members
}

// powerOfTen goes step by step, which rounds as MongoDB does.
func powerOfTen(exponent int) float64 {
	power := 1.0
	for ; exponent > 0; exponent-- {
		power *= 10
	}
	for ; exponent < 0; exponent++ {
		power /= 10
	}
	return power
}

type powersOfTwo struct{}

func (powersOfTwo) around(v document.Value) (members []document.Value) {
	_, above := math.Frexp(v.AsDouble())
	for exponent := above - 2; exponent <= above; exponent++ {
		member := document.Double(math.Ldexp(1, exponent))
		if v.Type() == document.TypeDecimal {
			member = document.Decimal(member.AsDecimal())
		} else if whole, ok := member.AsInt(); ok {
			member = document.Int(whole)
		}
		members = append(members, member)
	}
	return members
}
