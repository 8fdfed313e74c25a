package keyspace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Rank stands for one key in the result of Order.
type Rank struct {
	// abbreviation is eight bytes of the key. Sorting by those stays in the
	// processor's cache, where following pointers to the keys would not.
	abbreviation uint64
	Index        uint32
}

// OrderBytes is the memory that Order takes for each key.
const OrderBytes = 32

// Order returns the indexes of n keys in the order of the keys, and of the indexes among equal ones.
func Order(n int, key func(i uint32) []byte) []Rank {
	ranks := make([]Rank, n)
	for i := range ranks {
		ranks[i].Index = uint32(i)
	}
	o := orderer{key: key}
	o.sort(ranks, 0)
	return ranks
}

type orderer struct {
	key     func(uint32) []byte
	scratch []Rank
}

// sort orders ranks whose keys share their first bytes, up to depth.
func (o *orderer) sort(ranks []Rank, depth int) {
	const few, deep = 24, 256
	if len(ranks) <= few || depth > deep {
		slices.SortFunc(ranks, func(a, b Rank) int {
			return cmp.Or(bytes.Compare(o.key(a.Index), o.key(b.Index)), cmp.Compare(a.Index, b.Index))
		})
		return
	}
	shared := o.key(ranks[0].Index)
	for _, r := range ranks[1:] {
		key, same := o.key(r.Index), depth
		for same < len(shared) && same < len(key) && key[same] == shared[same] {
			same++
		}
		shared = shared[:same]
	}
	// Seven bytes and how many of them there are, so that a key comes before those that it begins.
	const width = 7
	depth = len(shared)
	for i, r := range ranks {
		var head [width + 1]byte
		head[width] = byte(copy(head[:width], o.key(r.Index)[depth:]))
		ranks[i].abbreviation = binary.BigEndian.Uint64(head[:])
	}
	o.radix(ranks)
	for len(ranks) > 0 {
		tied := 1
		for tied < len(ranks) && ranks[tied].abbreviation == ranks[0].abbreviation {
			tied++
		}
		if tied > 1 && byte(ranks[0].abbreviation) == width {
			o.sort(ranks[:tied], depth+width)
		}
		ranks = ranks[tied:]
	}
}

// radix sorts by abbreviation, stably, passing over the bytes in which none differ.
func (o *orderer) radix(ranks []Rank) {
	var differing uint64
	for _, r := range ranks {
		differing |= r.abbreviation ^ ranks[0].abbreviation
	}
	o.scratch = slices.Grow(o.scratch[:0], len(ranks))
	from, to := ranks, o.scratch[:len(ranks)]
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var next [256]uint32
		for _, r := range from {
			next[byte(r.abbreviation>>shift)]++
		}
		var sum uint32
		for digit, count := range next {
			next[digit], sum = sum, sum+count
		}
		for _, r := range from {
			digit := byte(r.abbreviation >> shift)
			to[next[digit]] = r
			next[digit]++
		}
		from, to = to, from
	}
	copy(ranks, from)
}

// Sort sorts ranges by their starts.
func Sort(ranges []Range) {
	const many = 256
	byStart := func(a, b Range) int { return bytes.Compare(a.Start, b.Start) }
	if len(ranges) < many {
		slices.SortFunc(ranges, byStart)
	} else if !slices.IsSortedFunc(ranges, byStart) {
		given := slices.Clone(ranges)
		for i, rank := range Order(len(given), func(i uint32) []byte { return given[i].Start }) {
			ranges[i] = given[rank.Index]
		}
	}
}
