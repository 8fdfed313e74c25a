package rows

import (
	"bytes"
	"errors"
	"io"
)

// Merge merges streams that are each sorted by key, and owns them. Rows with
// equal keys come in the order of their streams.
func Merge(streams []Rows) Rows {
	if len(streams) == 1 {
		return streams[0]
	}
	return &merger{streams: streams}
}

type merger struct {
	streams []Rows
	// heap holds the next row of each unfinished stream, least first. Once
	// started, its top is the row last returned, whose stream has not moved yet.
	heap    []head
	started bool
}

type head struct {
	Row
	stream int
}

func (h *head) before(other *head) bool {
	order := bytes.Compare(h.Key, other.Key)
	return order < 0 || order == 0 && h.stream < other.stream
}

func (m *merger) Next() (Row, error) {
	if err := m.advance(); err != nil {
		return Row{}, err
	}
	if len(m.heap) == 0 {
		return Row{}, io.EOF
	}
	return m.heap[0].Row, nil
}

func (m *merger) advance() error {
	if !m.started {
		return m.start()
	}
	if len(m.heap) == 0 {
		return nil
	}
	row, err := m.streams[m.heap[0].stream].Next()
	switch {
	case err == nil:
		m.heap[0].Row = row
	case errors.Is(err, io.EOF):
		last := len(m.heap) - 1
		m.heap[0], m.heap = m.heap[last], m.heap[:last]
	default:
		return err
	}
	m.sink(0)
	return nil
}

func (m *merger) start() error {
	m.started, m.heap = true, make([]head, 0, len(m.streams))
	for i, stream := range m.streams {
		if row, err := stream.Next(); err == nil {
			m.heap = append(m.heap, head{row, i})
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for i := len(m.heap)/2 - 1; i >= 0; i-- {
		m.sink(i)
	}
	return nil
}

func (m *merger) sink(i int) {
	for h := m.heap; ; {
		child := 2*i + 1
		if child+1 < len(h) && h[child+1].before(&h[child]) {
			child++
		}
		if child >= len(h) || !h[child].before(&h[i]) {
			return
		}
		h[i], h[child], i = h[child], h[i], child
	}
}

func (m *merger) Close() { CloseAll(m.streams) }

// CloseAll closes every stream that is not nil.
func CloseAll(streams []Rows) {
	for _, stream := range streams {
		if stream != nil {
			stream.Close()
		}
	}
}
