package mrengine

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// group is the one mechanism behind $group, $bucket, distinct and mapReduce.
//
// A mapper folds documents into a table of states. The table becomes partial
// rows, keyed by the group's key and then by the key that starts the split they
// came from. Splits are disjoint ranges, so wherever such rows are merged, the
// partials of a group meet in natural order. The first therefore holds the _id
// that a single scan would have chosen among equal ones.
//
// That order is exact only while no partial covers two splits, so an ordered
// group keeps its splits apart all the way to the router.
type group struct {
	reduction
	ordered bool
	// onlyCounts says that there is one group, constantID, and its states sum ones.
	onlyCounts bool
	constantID document.Value
}

// A reduction is what differs between the kinds of group.
type reduction interface {
	// appendStates appends the states of a new group.
	appendStates(states []accum.State, id document.Value) ([]accum.State, error)
	newMapper(ctx context.Context, t *table) (mapper, error)
	// results returns a row for each finished group.
	results(ctx context.Context, groups *combiner) Rows
}

// A mapper folds documents into a table, at the latest when it is flushed.
type mapper interface {
	Map(d document.Doc) error
	Flush() error
	Close()
}

// immediate is embedded by the mappers that hold nothing back.
type immediate struct{}

func (immediate) Flush() error { return nil }
func (immediate) Close()       {}

// groupSink is the sink of a group.
type groupSink struct {
	table   *table
	mapper  mapper
	ordered bool
	inSplit bool
}

func (g *group) newSink(ctx context.Context, p *Plan) (sink, error) {
	t := newTable(ctx, p, g.reduction)
	m, err := g.newMapper(ctx, t)
	if err != nil {
		return nil, err
	}
	return &groupSink{table: t, mapper: m, ordered: g.ordered}, nil
}

func (s *groupSink) visit(inputKey []byte, d document.Doc) error {
	if !s.inSplit {
		s.inSplit = true
		s.table.startSplit(inputKey, s.ordered)
	}
	return s.mapper.Map(d)
}

func (s *groupSink) endSplit() error {
	s.inSplit = false
	return s.mapper.Flush()
}

func (s *groupSink) sorted() Rows {
	s.closeMapper() // another worker may be waiting for its interpreter
	return s.table.sorted()
}

func (s *groupSink) closeMapper() {
	if s.mapper != nil {
		s.mapper.Close()
		s.mapper = nil
	}
}

func (s *groupSink) close() {
	s.closeMapper()
	s.table.close()
}

// open groups in one place, treating in as a single split.
func (g *group) open(p *Plan, in Rows) Rows {
	return g.finish(p, rows.After(in, func() (Rows, error) {
		s, err := g.newSink(&p.ctx, p)
		if err != nil {
			return nil, err
		}
		if err = rows.Each(&p.ctx, in, func(row Row) error { return s.visit(nil, row.Doc) }); err == nil {
			err = s.endSplit()
		}
		if err != nil {
			s.close()
			return nil, err
		}
		return rows.Finally(s.sorted(), s.close), nil
	}))
}

// finish turns sorted partial rows into results.
func (g *group) finish(p *Plan, partials Rows) Rows {
	return rows.Finally(g.results(&p.ctx, g.newCombiner(&p.ctx, partials)), partials.Close)
}

// emitPartials ends a task. It combines the partials of the task's workers
// where it may, so that fewer travel.
func (g *group) emitPartials(ctx context.Context, partials Rows, emit func(Row) error) error {
	if g.ordered {
		return rows.Each(ctx, partials, emit)
	}
	c := g.newCombiner(ctx, partials)
	return rows.Each(ctx, rows.New(c.nextPartial, func() {}), emit)
}

// emitCount is the whole task of a group that only counts n documents.
func (g *group) emitCount(n int64, c document.Collation, emit func(Row) error) error {
	states, err := g.appendStates(nil, g.constantID)
	if err != nil || n == 0 {
		return err
	}
	for _, s := range states {
		if err := s.Add(document.Int(n)); err != nil {
			return err
		}
	}
	key := document.AppendKey(nil, g.constantID, c)
	return emit(Row{Key: key, Doc: appendPartial(nil, len(key), g.constantID, states)})
}

// appendPartial writes what a partial row has in place of a document: the length
// of the group key within the row's key, then the type and payload of the _id and of each state.
func appendPartial(dst []byte, keyLength int, id document.Value, states []accum.State) []byte {
	dst = id.AppendPayload(append(binary.AppendUvarint(dst, uint64(keyLength)), byte(id.Type())))
	for _, s := range states {
		v := s.Partial()
		dst = v.AppendPayload(append(dst, byte(v.Type())))
	}
	return dst
}

// A partial is a decoded partial row.
type partial struct {
	groupKey []byte
	id       document.Value
	states   []byte
}

func decodePartial(row Row) partial {
	keyLength, n := binary.Uvarint(row.Doc)
	id, size := document.ReadPayload(document.Type(row.Doc[n]), row.Doc[n+1:])
	return partial{row.Key[:keyLength], id, row.Doc[n+1+size:]}
}

// mergeInto merges packed states into states, and returns their size.
func mergeInto(states []accum.State, packed []byte) (size int, err error) {
	for _, s := range states {
		v, n := document.ReadPayload(document.Type(packed[0]), packed[1:])
		if err := s.Merge(v); err != nil {
			return 0, err
		}
		size, packed = size+s.Size(), packed[1+n:]
	}
	return size, nil
}

// A combiner reads sorted partial rows one group at a time.
type combiner struct {
	ctx       context.Context
	in        *rows.Peeker
	reduction reduction

	first   Row // a copy of the group's first row
	partial     // of first
	merged  []accum.State
	packed  []byte
}

func (g *group) newCombiner(ctx context.Context, partials Rows) *combiner {
	return &combiner{ctx: ctx, in: rows.Peeking(partials), reduction: g.reduction}
}

// nextGroup returns the _id and the finished states of the next group, which
// are valid until the next call, or io.EOF.
func (c *combiner) nextGroup() (document.Value, []accum.State, error) {
	if err := c.start(); err != nil {
		return document.Missing, nil, err
	}
	size, err := c.merge(MaxRowSize)
	if err == nil {
		err = checkRowSize("what one group accumulates", size)
	}
	return c.id, c.merged, err
}

// nextPartial returns the next group's partials as one row, or as several if they are large.
func (c *combiner) nextPartial() (Row, error) {
	const largeEnough = 1 << 20
	if err := c.start(); err != nil {
		return Row{}, err
	}
	if _, more, err := c.peekSameGroup(); err != nil || !more {
		return c.first, err
	}
	if _, err := c.merge(largeEnough); err != nil {
		return Row{}, err
	}
	c.packed = appendPartial(c.packed[:0], len(c.groupKey), c.id, c.merged)
	return Row{Key: c.first.Key, Doc: c.packed}, nil
}

// start takes the first row of a group.
func (c *combiner) start() error {
	row, ok, err := c.in.Peek()
	if err != nil {
		return err
	}
	if !ok {
		return io.EOF
	}
	c.in.Take()
	c.first = Row{Key: append(c.first.Key[:0], row.Key...), Doc: append(c.first.Doc[:0], row.Doc...)}
	c.partial = decodePartial(c.first)
	return c.ctx.Err()
}

func (c *combiner) peekSameGroup() (Row, bool, error) {
	row, ok, err := c.in.Peek()
	return row, ok && bytes.HasPrefix(row.Key, c.groupKey), err
}

// merge merges the group's partials until they end or their size passes limit.
func (c *combiner) merge(limit int) (size int, err error) {
	if err := c.resetStates(); err != nil {
		return 0, err
	}
	for next := c.states; ; {
		if size, err = mergeInto(c.merged, next); err != nil || size > limit {
			return size, err
		}
		row, more, err := c.peekSameGroup()
		if err != nil || !more {
			return size, err
		}
		c.in.Take()
		next = decodePartial(row).states
	}
}

// resetStates spares a job with many keys an allocation for each.
func (c *combiner) resetStates() (err error) {
	if _, isJob := c.reduction.(job); isJob && len(c.merged) > 0 {
		c.merged[0].(monoid.Reusable).Reset()
		return nil
	}
	c.merged, err = c.reduction.appendStates(c.merged[:0], c.id)
	return err
}
