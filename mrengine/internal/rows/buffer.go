package rows

import (
	"encoding/binary"
	"io"

	"github.com/tranchedb/tranche/internal/keyspace"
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
	count  int
	size   int
}

// A position is a row's place in a buffer.
type position struct{ block, offset uint32 }

// Len returns the number of rows.
func (b *Buffer) Len() int { return b.count }

// Size returns the number of bytes that holding and sorting the rows takes.
func (b *Buffer) Size() int { return b.size + (8+keyspace.OrderBytes)*b.count }

// Add adds a copy of row.
func (b *Buffer) Add(row Row) {
	last := len(b.blocks) - 1
	if n := row.Size(); last < 0 || cap(b.blocks[last])-len(b.blocks[last]) < n {
		n = max(n, nextBlock(b.size))
		b.blocks, b.size, last = append(b.blocks, make([]byte, 0, n)), b.size+n, last+1
	}
	b.blocks[last] = append(append(appendHeader(b.blocks[last], row), row.Key...), row.Doc...)
	b.count++
}

// cutRow splits the first of some stored rows from the rest.
func cutRow(stored []byte) (Row, []byte) {
	keySize, docSize := readHeader(stored)
	end := headerSize + keySize + docSize
	return Row{stored[headerSize : headerSize+keySize], stored[headerSize+keySize : end : end]}, stored[end:]
}

func (b *Buffer) at(p position) Row {
	row, _ := cutRow(b.blocks[p.block][p.offset:])
	return row
}

// order returns the places of the rows as they came, and the ranks that sort them.
func (b *Buffer) order() ([]position, []keyspace.Rank) {
	all := make([]position, 0, b.count)
	for i, block := range b.blocks {
		for p := (position{block: uint32(i)}); int(p.offset) < len(block); {
			all = append(all, p)
			keySize, docSize := readHeader(block[p.offset:])
			p.offset += uint32(headerSize + keySize + docSize)
		}
	}
	return all, keyspace.Order(len(all), func(i uint32) []byte { return b.at(all[i]).Key })
}

// Sorted returns the rows now in the buffer by key, those with equal keys in
// the order they came. They stay valid for good.
func (b Buffer) Sorted() Rows {
	// Finding rows in batches lets the processor wait for their memory all at once.
	const batchSize = 32
	positions, order := b.order()
	batch := make([]Row, min(batchSize, len(order)))
	var ready []Row
	return New(func() (Row, error) {
		if len(ready) == 0 {
			if len(order) == 0 {
				return Row{}, io.EOF
			}
			ready = batch[:min(batchSize, len(order))]
			for i := range ready {
				ready[i] = b.at(positions[order[i].Index])
			}
			order = order[len(ready):]
		}
		row := ready[0]
		ready = ready[1:]
		return row, nil
	}, func() {})
}
