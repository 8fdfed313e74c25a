package shard

import (
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// A search says which documents a read or a write wants.
type search struct {
	ranges    keyspace.Set // of primary keys; all are served
	filter    *query.Filter
	sort      *query.Sort // may be nil
	collation document.Collation
	hint      document.Doc // {hint, min, max}
	// exhaustive says that every match will be read, so that a plain scan
	// beats an index that excludes little.
	exhaustive bool
}

// A path is one way to reach every document that a search wants. The caller
// still applies the filter.
type path struct {
	ranges  keyspace.Set
	index   *catalog.IndexSchema // nil for the primary order
	bounds  query.Bounds         // on the index or the shard key
	key     []byte               // the only primary key that can match, if there is one
	sorted  bool                 // the path yields the search's sort order
	reverse bool
}

const (
	// probeEntries is how far the planner looks into each candidate to compare them.
	probeEntries = 256
	// lookupCost is what fetching a document through an index costs, in documents of a scan.
	lookupCost = 12
)

// choosePath picks the primary order or an index.
func (c *collection) choosePath(ctx context.Context, r pebble.Reader, s search) (*path, error) {
	primary := c.pathOn(s, nil)
	if !s.hint.IsEmpty() {
		return c.hintedPath(s, primary)
	}
	if primary.key != nil {
		return primary, nil
	}
	var candidates []*path
	if primary.bounds.Fields > 0 || primary.sorted {
		candidates = append(candidates, primary)
	}
	for _, index := range c.schema.Secondary {
		if !index.Usable() {
			continue
		}
		if p := c.pathOn(s, index); (p.bounds.Fields > 0 || p.sorted) && holdsEveryMatch(index, s.filter) {
			candidates = append(candidates, p)
		}
	}
	best, err := c.narrowest(ctx, r, candidates)
	if err != nil || best == nil {
		return primary, err
	}
	if s.exhaustive && best.index != nil && !best.sorted {
		usage, _ := c.usage(s.ranges)
		limit := max(probeEntries, int(usage.Docs/lookupCost))
		if n, err := c.probe(ctx, r, best, limit); err != nil || n == limit {
			return primary, err
		}
	}
	return best, nil
}

func (c *collection) hintedPath(s search, p *path) (*path, error) {
	hint, lower, upper := s.hint.Get("hint"), s.hint.Get("min"), s.hint.Get("max")
	bounded := !lower.IsMissing() || !upper.IsMissing()
	if hint.Type() == document.TypeObject && hint.Doc().Get("$natural").IsNumber() && !bounded {
		p.sorted, p.reverse = false, hint.Doc().Get("$natural").AsDouble() < 0
		return p, nil
	}
	named, err := c.Definition.FindIndex(hint)
	if dberr.Is(err, dberr.BadValue) { // several indexes have that key
		return nil, dberr.New(dberr.IndexNotFound, "the hint is ambiguous: %s", dberr.From(err).Message)
	}
	if err != nil || !named.Usable() {
		return nil, dberr.New(dberr.BadValue, "the hint %s is not a usable index of %s", hint, c.Definition.Namespace)
	}
	pattern := c.schema.ShardKey
	if i := slices.IndexFunc(c.schema.Secondary, func(index *catalog.IndexSchema) bool { return index.Id == named.Id }); i >= 0 {
		p, pattern = c.pathOn(s, c.schema.Secondary[i]), c.schema.Secondary[i].Pattern
	}
	if !bounded {
		return p, nil
	}
	keys := keyspace.Everything()
	for end, given := range map[*[]byte]document.Value{&keys.Start: lower, &keys.End: upper} {
		if !given.IsMissing() && err == nil {
			*end, err = pattern.AppendBound(nil, given.Doc())
		}
	}
	if err != nil || keys.IsEmpty() {
		return nil, dberr.New(dberr.BadValue, "min and max must have the fields of the hinted index, and min must come first")
	}
	if p.index == nil {
		p.key, p.ranges = nil, keyspace.Set{keys}.Intersect(p.ranges)
	} else {
		p.bounds.Ranges, p.bounds.Point = keyspace.Set{keys}, false
	}
	return p, nil
}

func (c *collection) pathOn(s search, index *catalog.IndexSchema) *path {
	p := &path{ranges: s.ranges, index: index}
	pattern, multikey := c.schema.ShardKey, false
	var order document.Collation
	if index != nil {
		pattern, multikey, order = index.Pattern, c.isMultikey(index.Id), index.Collation
	} else if c.schema.KeyedByID() {
		order = c.schema.Collation
	}
	p.bounds = s.filter.Bounds(pattern, multikey)
	if index == nil && p.bounds.Point && c.schema.KeyedByID() && s.ranges.Contains(p.bounds.Ranges[0].Start) {
		p.key = p.bounds.Ranges[0].Start
	}
	if s.sort != nil && !multikey && order == s.collation {
		// Leading fields that have one value do not disturb the order of the rest.
		for i, field := range pattern.Fields() {
			p.sorted, p.reverse = yieldsOrder(pattern.Fields()[i:], s.sort.Fields())
			if p.sorted || i >= p.bounds.Equalities || len(p.bounds.Ranges) != 1 || !pins(s.filter, field.Path) {
				break
			}
		}
	}
	return p
}

func pins(filter *query.Filter, path string) bool {
	for pinned, v := range filter.Equalities() {
		if pinned == path && !v.IsNullish() { // null also matches undefined
			return true
		}
	}
	return false
}

// yieldsOrder reports whether keys on the given fields are in the wanted order, forwards or backwards.
func yieldsOrder(fields, wanted []query.PatternField) (sorted, reverse bool) {
	if len(wanted) == 0 || len(wanted) > len(fields) {
		return false, false
	}
	reverse = fields[0].Descending != wanted[0].Descending
	for i, w := range wanted {
		if f := fields[i]; f.Path != w.Path || f.Hashed || (f.Descending != w.Descending) != reverse {
			return false, false
		}
	}
	return true, reverse
}

func holdsEveryMatch(index *catalog.IndexSchema, filter *query.Filter) bool {
	if index.Partial != nil {
		partial, err := query.CompileFilter(index.Partial, &expr.Env{Collation: index.Collation})
		return err == nil && filter.Implies(partial)
	}
	return !index.Sparse || filter.RequiresAny(index.Pattern)
}

// narrowest returns the candidate with the fewest keys in its bounds. Among
// those with too many to count, it prefers one that sorts, then the one that bounds most fields.
func (c *collection) narrowest(ctx context.Context, r pebble.Reader, candidates []*path) (*path, error) {
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	var best *path
	fewest := probeEntries
	for _, p := range candidates {
		n, err := c.probe(ctx, r, p, min(fewest+1, probeEntries))
		if err != nil {
			return nil, err
		}
		if best == nil || n < fewest || n == fewest && p.promise() > best.promise() {
			best, fewest = p, n
		}
	}
	return best, nil
}

func (p *path) promise() int {
	promise := 4*p.bounds.Equalities + 2*p.bounds.Fields
	if p.sorted {
		promise += 3
	}
	return promise
}

// probe counts the keys on a path, up to limit.
func (c *collection) probe(ctx context.Context, r pebble.Reader, p *path, limit int) (int, error) {
	keys, ranges := c.documents, p.ranges
	if p.index != nil {
		keys, ranges = indexSpace(c.Id, p.index.Id), p.bounds.Ranges
	}
	n := 0
	err := keys.scan(ctx, r, ranges, false, func([]byte, document.Doc) error {
		if n++; n == limit {
			return errEnough
		}
		return nil
	})
	return n, untilEnough(err)
}

// walk visits the documents on a path in its order. It gives each one's
// position on the path, and its primary key.
func (c *collection) walk(ctx context.Context, r pebble.Reader, p *path, visit func(position, key []byte, d document.Doc) error) error {
	if p.index != nil {
		return c.scanIndex(ctx, r, p, visit)
	}
	return c.walkPrimary(ctx, r, p, func(key []byte, d document.Doc) error { return visit(key, key, d) })
}

func (c *collection) walkPrimary(ctx context.Context, r pebble.Reader, p *path, visit visitor) error {
	if p.key != nil {
		return c.withDocument(r, p.key, visit)
	}
	return c.scanPrimary(ctx, r, p.ranges, p.reverse, visit)
}

// explain describes a path in the manner of MongoDB's winning plans.
func (c *collection) explain(p *path) *document.Builder {
	b := document.Build()
	direction := map[bool]string{false: "forward", true: "backward"}[p.reverse]
	switch {
	case p.index != nil:
		b.Str("stage", "FETCH").OpenObject("inputStage").Str("stage", "IXSCAN").
			Object("keyPattern", p.index.Key()).Str("indexName", p.index.Name()).
			Bool("isMultiKey", c.isMultikey(p.index.Id)).Str("direction", direction).
			Int("ranges", int64(len(p.bounds.Ranges))).End()
	case p.bounds.Fields > 0 || p.sorted:
		b.Str("stage", "CLUSTERED_IXSCAN").Object("keyPattern", c.Definition.Key).
			Str("direction", direction).Int("ranges", int64(len(p.ranges)))
	default:
		b.Str("stage", "COLLSCAN").Str("direction", direction)
	}
	return b.Bool("providesSort", p.sorted)
}
