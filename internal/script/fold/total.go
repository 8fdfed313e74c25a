package fold

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/tranchedb/tranche/internal/document"
)

// total is state for the commonest plan, a sum of numbers, in a fraction of
// the time and space. It holds its result as BSON, and so never allocates.
type total struct {
	general *state  // takes over at the first value that is no number
	count   uint8   // 0, 1, or 2 for more
	_       [5]byte // aligns the sum
	// array has the first value, and the sum of the others.
	array [4 + 2*elementSize + 1]byte
}

const (
	elementSize = 3 + 8 // type, position and NUL, then a double
	firstAt     = 4 + 3
	othersAt    = firstAt + elementSize
)

var sumPlan = &Plan{columns: []column{{op: opSum}}}

func readDouble(b []byte) float64     { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }
func writeDouble(b []byte, f float64) { binary.LittleEndian.PutUint64(b, math.Float64bits(f)) }

func (t *total) Add(v document.Value) error {
	switch {
	case t.count == 2 && isNumber(v):
		writeDouble(t.array[othersAt:], readDouble(t.array[othersAt:])+toNumber(v))
	case t.general != nil || !isNumber(v):
		return t.generalize().Add(v)
	default:
		writeDouble(t.array[firstAt+int(t.count)*elementSize:], toNumber(v))
		t.count++
	}
	return nil
}

func (t *total) generalize() *state {
	if t.general == nil {
		general := &state{plan: sumPlan}
		for v := range t.Partial().Doc().Values() {
			general.fold(v)
		}
		t.general, t.count = general, 0
	}
	return t.general
}

func (t *total) Merge(partial document.Value) error {
	if t.general != nil {
		return t.general.Merge(partial)
	}
	for v := range partial.Doc().Values() {
		if err := t.Add(v); err != nil {
			return err
		}
	}
	return nil
}

func (t *total) Partial() document.Value {
	if t.general != nil {
		return t.general.Partial()
	}
	b := t.array[:4+int(t.count)*elementSize+1]
	for i := range t.count {
		element := b[4+i*elementSize:]
		element[0], element[1] = byte(document.TypeDouble), '0'+i
	}
	b[0], b[len(b)-1] = byte(len(b)), 0
	return document.Array(b)
}

func (t *total) Result() (document.Value, error) { return t.Partial(), nil }

func (t *total) Reset() { *t = total{} }

func (t *total) Size() int {
	if t.general != nil {
		return int(unsafe.Sizeof(*t)) + t.general.Size()
	}
	return int(unsafe.Sizeof(*t))
}
