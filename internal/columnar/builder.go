package columnar

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tranchedb/tranche/internal/document"
)

// A Builder makes columns of some fields of the documents that it is shown.
type Builder struct {
	picker *document.Picker
	values []document.Value
	coders []*coder
}

// NewBuilder returns a builder of at most 64 different fields.
func NewBuilder(fields []string) *Builder {
	b := &Builder{picker: document.NewPicker(fields), values: make([]document.Value, len(fields))}
	for range fields {
		b.coders = append(b.coders, coders.Get().(*coder))
	}
	return b
}

// Add adds a row. Finish must follow after at most MaxRows.
func (b *Builder) Add(d document.Doc) {
	b.picker.Pick(d, b.values)
	for i, c := range b.coders {
		c.Codes = append(c.Codes, c.code(b.values[i]))
	}
}

// Finish returns a column for each field, and starts again.
func (b *Builder) Finish() []*Column {
	columns := make([]*Column, len(b.coders))
	for i, c := range b.coders {
		data := append(make([]byte, 0, len(c.data)+padding), c.data...)
		columns[i] = &Column{Codes: slices.Clone(c.Codes), data: data, offsets: slices.Clone(c.offsets), widest: c.widest}
		c.reset()
	}
	return columns
}

// Close frees the builder's memory for others.
func (b *Builder) Close() {
	const worthKeeping = 1 << 20
	for _, c := range b.coders {
		if cap(c.data) <= worthKeeping {
			c.reset()
			coders.Put(c)
		}
	}
	b.coders = nil
}

// A coder is a column being built, with an index of its dictionary.
type coder struct {
	Column
	slots [4 * MaxRows]uint16 // open-addressed; a code plus one
	// words has each value's Word, or else its hash, and tags has its type and which of the two.
	words [MaxRows]uint64
	tags  [MaxRows]uint16
}

var (
	coders = sync.Pool{New: func() any { return &coder{Column: Column{offsets: []uint32{0}}} }}

	seed       = maphash.MakeSeed()
	mask, salt = rand.Uint64(), rand.Uint64()
)

// Mix spreads the bits of a word, in a way that data cannot foresee.
func Mix(word uint64) uint64 {
	high, low := bits.Mul64(word^mask, bits.RotateLeft64(word, 32)^salt)
	return (high ^ low) * 0x9E3779B97F4A7C15 >> 32
}

func (c *coder) reset() {
	if len(c.Codes) > 0 {
		clear(c.slots[:])
		c.Codes, c.data, c.offsets, c.widest = c.Codes[:0], c.data[:0], c.offsets[:1], 0
	}
}

func (c *coder) code(v document.Value) uint16 {
	const hashed = 1 << 8
	tag := uint16(v.Type())
	word, small := v.Word()
	if !small {
		word, tag = maphash.Bytes(seed, v.Bytes()), tag|hashed
	}
	for i := Mix(word); ; i++ {
		slot := &c.slots[i%uint64(len(c.slots))]
		if *slot == 0 {
			code := uint16(c.Distinct())
			*slot, c.words[code], c.tags[code] = code+1, word, tag
			c.data = v.AppendPayload(append(c.data, byte(v.Type())))
			c.widest = max(c.widest, len(c.data)-int(c.offsets[code]))
			c.offsets = append(c.offsets, uint32(len(c.data)))
			return code
		}
		if code := (*slot - 1) % MaxRows; c.words[code] == word && c.tags[code] == tag && (small || c.Value(code).Identical(v)) {
			return code
		}
	}
}
