package rows

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
)

// headerSize bytes start a stored row: the lengths of its key and its document.
const headerSize = 8

func appendHeader(dst []byte, row Row) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(dst, uint32(len(row.Key))), uint32(len(row.Doc)))
}

func readHeader(b []byte) (keySize, docSize int) {
	return int(binary.LittleEndian.Uint32(b)), int(binary.LittleEndian.Uint32(b[4:]))
}

// Buffer holds rows end to end in a few blocks, which the garbage collector
// need not look into. The zero Buffer is empty.
type Buffer struct {
	blocks [][]byte
	shared []byte // the prefix of every key
	count  int
	size   int
}

// A position is a row's place in a buffer, and the eight bytes of its key after
// the shared prefix. Most comparisons need no more, and so stay in the cache.
type position struct {
	abbreviation  uint64
	block, offset uint32
}

// Len returns the number of rows.
func (b *Buffer) Len() int { return b.count }

// Size returns the number of bytes that holding and sorting the rows takes.
func (b *Buffer) Size() int { return b.size + 16*b.count }

// Add adds a copy of row.
func (b *Buffer) Add(row Row) {
	last := len(b.blocks) - 1
	if n := headerSize + len(row.Key) + len(row.Doc); last < 0 || cap(b.blocks[last])-len(b.blocks[last]) < n {
		n = max(n, nextBlock(b.size))
		b.blocks, b.size, last = append(b.blocks, make([]byte, 0, n)), b.size+n, last+1
	}
	b.blocks[last] = append(append(appendHeader(b.blocks[last], row), row.Key...), row.Doc...)
	if b.count++; b.count == 1 {
		b.shared = b.at(position{}).Key
	} else if !bytes.HasPrefix(row.Key, b.shared) {
		same := 0
		for same < len(row.Key) && row.Key[same] == b.shared[same] {
			same++
		}
		b.shared = b.shared[:same]
	}
}

func (b *Buffer) at(p position) Row {
	stored := b.blocks[p.block][p.offset:]
	keySize, docSize := readHeader(stored)
	end := headerSize + keySize + docSize
	return Row{stored[headerSize : headerSize+keySize], stored[headerSize+keySize : end : end]}
}

func (b *Buffer) order() []position {
	order := make([]position, 0, b.count)
	for i, block := range b.blocks {
		for p := (position{block: uint32(i)}); int(p.offset) < len(block); {
			row := b.at(p)
			var head [8]byte
			copy(head[:], row.Key[len(b.shared):])
			p.abbreviation = binary.BigEndian.Uint64(head[:])
			order = append(order, p)
			p.offset += uint32(headerSize + len(row.Key) + len(row.Doc))
		}
	}
	slices.SortFunc(order, func(p, q position) int {
		if p.abbreviation != q.abbreviation {
			return cmp.Compare(p.abbreviation, q.abbreviation)
		}
		return cmp.Or(bytes.Compare(b.at(p).Key, b.at(q).Key), cmp.Compare(p.block, q.block), cmp.Compare(p.offset, q.offset))
	})
	return order
}

// Sorted returns the rows now in the buffer by key, those with equal keys in
// the order they came. They stay valid for good.
func (b Buffer) Sorted() Rows {
	// Finding rows in batches lets the processor wait for their memory all at once.
	const batchSize = 32
	order := b.order()
	batch := make([]Row, min(batchSize, len(order)))
	var ready []Row
	return New(func() (Row, error) {
		if len(ready) == 0 {
			if len(order) == 0 {
				return Row{}, io.EOF
			}
			ready = batch[:min(batchSize, len(order))]
			for i := range ready {
				ready[i] = b.at(order[i])
			}
			order = order[len(ready):]
		}
		row := ready[0]
		ready = ready[1:]
		return row, nil
	}, func() {})
}
