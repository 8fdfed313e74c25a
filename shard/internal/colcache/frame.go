package colcache

// A Frame ties the rows of a segment's columns to its documents. Keys would
// take more memory than most columns, so it has only those of every few rows.
type Frame struct {
	Rows  int
	marks []byte
	ends  []uint32
}

const rowsPerMark = 32

// Add adds the row of the document at key.
func (f *Frame) Add(key []byte) {
	if f.Rows%rowsPerMark == 0 {
		f.marks = append(f.marks, key...)
		f.ends = append(f.ends, uint32(len(f.marks)))
	}
	f.Rows++
}

// Mark returns the nearest row at or before the given one whose key is known.
func (f *Frame) Mark(row int) (marked int, key []byte) {
	i, start := row/rowsPerMark, uint32(0)
	if i > 0 {
		start = f.ends[i-1]
	}
	return i * rowsPerMark, f.marks[start:f.ends[i]]
}

func (f *Frame) size() int { return cap(f.marks) + 4*cap(f.ends) }
