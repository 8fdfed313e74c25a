package mrengine

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// sorting is a stage that puts documents in an order. Ties stay in input order.
type sorting struct {
	order order
	limit int64 // how many rows the stages after it can use; zero is all
}

// An order gives documents keys, none a prefix of another, that sort as they should.
type order interface {
	appendKey(dst, inputKey []byte, d document.Doc) ([]byte, error)
}

type fieldOrder struct{ *query.Sort }

func (o fieldOrder) appendKey(dst, _ []byte, d document.Doc) ([]byte, error) {
	return o.AppendKey(dst, d)
}

type reverseOrder struct{}

func (reverseOrder) appendKey(dst, inputKey []byte, _ document.Doc) ([]byte, error) {
	dst = append(dst, inputKey...)
	document.Invert(dst[len(dst)-len(inputKey):])
	return dst, nil
}

type randomOrder struct{}

func (randomOrder) appendKey(dst, _ []byte, _ document.Doc) ([]byte, error) {
	return binary.BigEndian.AppendUint64(dst, rand.Uint64()), nil
}

func parseSort(p *Plan, s stage) error {
	spec, err := objectSpec(s.name, s.spec)
	if err != nil {
		return err
	}
	if spec.IsEmpty() {
		return dberr.New(15976, "$sort stage must have at least one sort key")
	}
	compiled, err := query.CompileSort(spec, &p.env)
	p.add(s, &sorting{order: fieldOrder{compiled}})
	return err
}

// parseFindSort is parseSort, except that find can ask for natural order.
func parseFindSort(p *Plan, s stage) error {
	s.name = "$sort"
	natural := s.spec.Doc().Get("$natural")
	if natural.IsMissing() {
		return parseSort(p, s)
	}
	direction, _ := natural.AsInt()
	if s.spec.Doc().Len() > 1 || direction != 1 && direction != -1 {
		return dberr.New(dberr.BadValue, "a $natural sort must be {$natural: 1} or {$natural: -1}")
	}
	if direction < 0 {
		p.add(s, &sorting{order: reverseOrder{}})
	}
	return nil
}

func parseSample(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "size")
	o.require("size")
	size := o.spec.Get("size")
	if o.check(size.IsNumber() && size.AsDouble() >= 1, 28747, "needs a positive size"); o.err != nil {
		return o.err
	}
	p.add(s, &sorting{order: randomOrder{}})
	p.add(s, slice{limit: int64(min(size.AsDouble(), 1<<62))})
	return nil
}

func (s *sorting) open(p *Plan, in Rows) Rows {
	sink := s.newSink(&p.ctx, p, nil)
	return rows.Finally(rows.After(in, func() (Rows, error) {
		var position [8]byte
		n := uint64(0)
		if err := rows.Each(&p.ctx, in, func(row Row) error {
			n++
			binary.BigEndian.PutUint64(position[:], n)
			return sink.visit(position[:], row.Doc)
		}); err != nil {
			return nil, err
		}
		return sink.sorted(), nil
	}), sink.close)
}

// key appends the key of d's row.
func (s *sorting) key(dst, inputKey []byte, d document.Doc) ([]byte, error) {
	dst, err := s.order.appendKey(dst, inputKey, d)
	return append(dst, inputKey...), err
}

// sortSink is the sink of a sort.
type sortSink struct {
	*sorting
	sorter *rows.Sorter
	trim   *query.Projection
	buf    []byte
}

func (s *sorting) newSink(ctx context.Context, p *Plan, trim *query.Projection) *sortSink {
	return &sortSink{sorting: s, sorter: rows.NewSorter(ctx, p.engine.budget, s.limit), trim: trim}
}

func (s *sortSink) visit(inputKey []byte, d document.Doc) (err error) {
	if s.buf, err = s.key(s.buf[:0], inputKey, d); err != nil || !s.sorter.Wants(s.buf) {
		return err
	}
	if d, err = trimmed(s.trim, d); err != nil {
		return err
	}
	return s.sorter.Add(Row{Key: s.buf, Doc: d})
}

func (s *sortSink) endSplit() error { return nil }
func (s *sortSink) sorted() Rows    { return s.sorter.Sorted() }
func (s *sortSink) close()          { s.sorter.Close() }

// slice is $skip, $limit, or one after the other. A zero limit is no limit.
type slice struct{ skip, limit int64 }

func parseSkip(p *Plan, s stage) error {
	n, whole := s.spec.AsInt()
	if !whole || n < 0 {
		return dberr.New(5107200, "$skip needs a whole number that is not negative, not %s", s.spec)
	}
	if n > 0 {
		p.add(s, slice{skip: n})
	}
	return nil
}

func parseLimit(p *Plan, s stage) error {
	n, whole := s.spec.AsInt()
	switch {
	case !whole || n < 0:
		return dberr.New(5107201, "$limit needs a positive whole number, not %s", s.spec)
	case n == 0:
		return dberr.New(15958, "the limit must be positive")
	}
	p.add(s, slice{limit: n})
	return nil
}

func (s slice) open(_ *Plan, in Rows) Rows { return rows.Slice(in, s.skip, s.limit) }

// needs returns how many rows s can use, or zero for all.
func (s slice) needs() int64 {
	if s.limit == 0 || s.skip > math.MaxInt64-s.limit {
		return 0
	}
	return s.skip + s.limit
}

// then returns the slice that does s and then next, if there is one.
func (s slice) then(next slice) (slice, bool) {
	if s.skip > math.MaxInt64-next.skip || s.limit > 0 && next.skip >= s.limit {
		return slice{}, false
	}
	if left := s.limit - next.skip; s.limit > 0 && (next.limit == 0 || left < next.limit) {
		next.limit = left
	}
	return slice{s.skip + next.skip, next.limit}, true
}
