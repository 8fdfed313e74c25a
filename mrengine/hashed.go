package mrengine

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/tranchedb/tranche/internal/document"
)

const (
	// hashedOverhead is about what hashing takes for a document with one short key.
	hashedOverhead = 64
	// maxHashed leaves room below 4 GiB for the document that passes it.
	maxHashed = 2 << 30
)

// hashedDocs are documents in natural order that can be found by their keys. A
// join's time goes in waiting for memory, so a key lies next to its document
// and finding one takes two reads. Once filled, it is safe for concurrent use.
type hashedDocs struct {
	seed maphash.Seed
	// data has each document, followed by an entry for each of its keys: the
	// offsets of the key's previous entry and of the document, the key's length, and the key.
	data      []byte
	positions []uint32     // of the documents in data
	slots     []hashedSlot // open-addressed, at most half full
	keys      int
}

type hashedSlot struct {
	hash  uint32
	entry uint32 // the latest with its key; zero, where a document lies, in an empty slot
}

const entryHeader = 12

func newHashedDocs() *hashedDocs {
	return &hashedDocs{seed: maphash.MakeSeed(), slots: make([]hashedSlot, leastSlots)}
}

func (h *hashedDocs) size() int { return cap(h.data) + 4*cap(h.positions) + 8*len(h.slots) }

// add adds a copy of d, without keys.
func (h *hashedDocs) add(d document.Doc) {
	h.positions, h.data = append(h.positions, uint32(len(h.data))), append(h.data, d...)
}

// index gives a key to the last document.
func (h *hashedDocs) index(key []byte) {
	s, entry := h.slot(key), uint32(len(h.data))
	for _, n := range [...]uint32{s.entry, h.positions[len(h.positions)-1], uint32(len(key))} {
		h.data = binary.LittleEndian.AppendUint32(h.data, n)
	}
	if h.data = append(h.data, key...); s.entry == 0 {
		h.keys++
	}
	if *s = (hashedSlot{h.hash(key), entry}); 2*h.keys > len(h.slots) {
		h.grow()
	}
}

func (h *hashedDocs) grow() {
	old := h.slots
	h.slots = make([]hashedSlot, 2*len(old))
	mask := uint32(len(h.slots) - 1)
	for _, s := range old {
		i := s.hash & mask
		for h.slots[i].entry != 0 {
			i = (i + 1) & mask
		}
		h.slots[i] = s
	}
}

func (h *hashedDocs) hash(key []byte) uint32 { return uint32(maphash.Bytes(h.seed, key)) }

func (h *hashedDocs) word(offset uint32) uint32 { return binary.LittleEndian.Uint32(h.data[offset:]) }

// slot returns the slot that has key, or would.
func (h *hashedDocs) slot(key []byte) *hashedSlot {
	hash, mask := h.hash(key), uint32(len(h.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &h.slots[i]
		if s.entry == 0 || s.hash == hash && bytes.Equal(h.data[s.entry+entryHeader:][:h.word(s.entry+8)], key) {
			return s
		}
	}
}

// appendFound appends the positions of the documents that have key, the last first.
func (h *hashedDocs) appendFound(positions []uint32, key []byte) []uint32 {
	for entry := h.slot(key).entry; entry != 0; entry = h.word(entry) {
		positions = append(positions, h.word(entry+4))
	}
	return positions
}

func (h *hashedDocs) at(position uint32) document.Doc {
	d, _ := document.Cut(h.data[position:])
	return d
}

func (h *hashedDocs) all() []document.Doc {
	docs := make([]document.Doc, len(h.positions))
	for i, position := range h.positions {
		docs[i] = h.at(position)
	}
	return docs
}
