package monoid

import (
	"math"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/number"
)

type sum struct{ total number.Sum }

// Sum adds up numbers and ignores other values.
func Sum() Reusable { return &sum{} }

// Sums returns a Sum for one goroutine that makes many.
func Sums() func() Reusable { return slab[sum]() }

func (s *sum) Add(v document.Value) error {
	s.total.Add(v)
	return nil
}

func (s *sum) Merge(partial document.Value) error {
	s.total.Merge(partial)
	return nil
}

func (s *sum) Partial() document.Value         { return s.total.Partial() }
func (s *sum) Result() (document.Value, error) { return s.total.Total(), nil }
func (s *sum) Size() int                       { return int(unsafe.Sizeof(*s)) }
func (s *sum) Reset()                          { *s = sum{} }

type average struct {
	total number.Sum
	count int64
}

// Average takes the mean of numbers and ignores other values.
func Average() Reusable { return &average{} }

// Averages returns an Average for one goroutine that makes many.
func Averages() func() Reusable { return slab[average]() }

func (a *average) Add(v document.Value) error {
	if a.total.Add(v) {
		a.count++
	}
	return nil
}

func (a *average) Merge(partial document.Value) error {
	a.count += partial.Doc().At(0).Int()
	a.total.Merge(partial.Doc().At(1))
	return nil
}

func (a *average) Partial() document.Value {
	return document.ArrayOf(document.Int(a.count), a.total.Partial())
}

func (a *average) Result() (document.Value, error) {
	if a.count == 0 {
		return document.Null, nil
	}
	return number.Divide(a.total.Total(), document.Int64(a.count)), nil
}

func (a *average) Size() int { return int(unsafe.Sizeof(*a)) }
func (a *average) Reset()    { *a = average{} }

// deviation adds by Welford's method and merges by Chan's.
type deviation struct {
	count, mean, squares float64
	correction           float64 // the degrees of freedom lost
}

// PopulationDeviation takes the standard deviation of numbers and ignores other values.
func PopulationDeviation() Reusable { return &deviation{} }

// SampleDeviation is PopulationDeviation with Bessel's correction.
func SampleDeviation() Reusable { return &deviation{correction: 1} }

func (d *deviation) Add(v document.Value) error {
	if v.IsNumber() {
		f := v.AsDouble()
		delta := f - d.mean
		d.count++
		d.mean += delta / d.count
		d.squares += delta * (f - d.mean)
	}
	return nil
}

func (d *deviation) Merge(partial document.Value) error {
	parts := partial.Doc()
	count, mean, squares := parts.At(0).Double(), parts.At(1).Double(), parts.At(2).Double()
	if count > 0 {
		delta, share := mean-d.mean, count/(d.count+count)
		d.squares += squares + d.count*share*delta*delta
		d.mean += delta * share
		d.count += count
	}
	return nil
}

func (d *deviation) Partial() document.Value {
	return document.ArrayOf(document.Double(d.count), document.Double(d.mean), document.Double(d.squares))
}

func (d *deviation) Result() (document.Value, error) {
	if d.count <= d.correction {
		return document.Null, nil
	}
	return document.Double(math.Sqrt(d.squares / (d.count - d.correction))), nil
}

func (d *deviation) Size() int { return int(unsafe.Sizeof(*d)) }
func (d *deviation) Reset()    { *d = deviation{correction: d.correction} }
