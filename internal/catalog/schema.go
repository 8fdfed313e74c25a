package catalog

import (
	"bytes"
	"slices"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
)

// Schema is a collection's definition compiled into the keys that it gives
// to documents. It is safe for concurrent use.
type Schema struct {
	*Collection
	ShardKey  *query.Pattern
	Collation document.Collation
	// Secondary lists the indexes that have entries of their own. The primary
	// order serves the others.
	Secondary []*IndexSchema
	keyedByID bool
}

// IndexSchema is a compiled index.
type IndexSchema struct {
	*Index
	Pattern   *query.Pattern
	Collation document.Collation
	Unique    bool
	Sparse    bool
	Partial   document.Doc // nil if every document is indexed
}

// NewSchema compiles c.
func NewSchema(c *Collection) (*Schema, error) {
	s := &Schema{Collection: c, keyedByID: SameKey(c.Key, idKey)}
	var err error
	if s.Collation, err = collation.Parse(c.DefaultCollation()); err != nil {
		return nil, err
	}
	if s.ShardKey, err = c.keyPattern(); err != nil {
		return nil, err
	}
	for _, index := range c.Indexes {
		if c.ServedByPrimary(index) {
			continue
		}
		compiled, err := index.compile()
		if err != nil {
			return nil, err
		}
		s.Secondary = append(s.Secondary, compiled)
	}
	return s, nil
}

// AppendPrimaryKey appends the key that d is stored under: its shard key,
// then its _id unless that is the shard key.
func (s *Schema) AppendPrimaryKey(dst []byte, d document.Doc) ([]byte, error) {
	if s.keyedByID {
		return document.AppendKey(dst, d.Get("_id"), s.Collation), nil
	}
	dst, err := s.ShardKey.AppendKey(dst, d)
	if err != nil {
		return nil, err
	}
	return document.AppendKey(dst, d.Get("_id"), s.Collation), nil
}

// KeyedByID reports whether the shard key is the whole primary key.
func (s *Schema) KeyedByID() bool { return s.keyedByID }

// IndexNamed returns the index with the given name, or nil.
func (c *Collection) IndexNamed(name string) *Index {
	if i := slices.IndexFunc(c.Indexes, func(index *Index) bool { return index.Name() == name }); i >= 0 {
		return c.Indexes[i]
	}
	return nil
}

// FindIndex returns the one index with the given name or key pattern.
func (c *Collection) FindIndex(which document.Value) (*Index, error) {
	if which.Type() != document.TypeString && which.Type() != document.TypeObject {
		return nil, dberr.New(dberr.TypeMismatch, "an index is named by its name or its key pattern, not by %s", which)
	}
	found := slices.DeleteFunc(slices.Clone(c.Indexes), func(index *Index) bool {
		return !document.Equal(which, index.field("name"), nil) && !document.Equal(which, index.field("key"), nil)
	})
	switch len(found) {
	case 0:
		return nil, dberr.New(dberr.IndexNotFound, "%s has no index %s", c.Namespace, which)
	case 1:
		return found[0], nil
	default:
		return nil, dberr.New(dberr.BadValue, "%s has %d indexes with the key %s: use the name of one", c.Namespace, len(found), which)
	}
}

// ParseBound checks that doc has exactly the shard key's fields, and returns
// the point that it names. A hashed field is given as its hash.
func (s *Schema) ParseBound(doc document.Doc) (*Bound, error) {
	fields, i := s.ShardKey.Fields(), 0
	for name, v := range doc.All() {
		if i == len(fields) || name != fields[i].Path || v.Type() == document.TypeArray {
			i = -1
			break
		}
		i++
	}
	if i != len(fields) {
		return nil, dberr.New(dberr.ShardKeyNotFound, "%s is not a value of the shard key %s of %s", doc, document.Doc(s.Key), s.Namespace)
	}
	for _, end := range []*Bound{s.Lowest(), s.Highest()} {
		if bytes.Equal(doc, end.Doc) {
			return end, nil
		}
	}
	key, err := s.ShardKey.AppendBound(nil, doc)
	return &Bound{Key: key, Doc: doc.Clone()}, err
}

// BoundOf returns the point just below d's shard key.
func (s *Schema) BoundOf(d document.Doc) (*Bound, error) {
	doc, err := s.ShardKey.Bound(d)
	if err != nil {
		return nil, err
	}
	return s.ParseBound(doc)
}

// Lowest returns the bound below every key.
func (c *Collection) Lowest() *Bound {
	return &Bound{Key: keyspace.Everything().Start, Doc: c.boundOfAll(document.MinKey)}
}

// Highest returns the bound above every key, that of MaxKey included.
func (c *Collection) Highest() *Bound {
	return &Bound{Key: keyspace.Everything().End, Doc: c.boundOfAll(document.MaxKey)}
}

func (c *Collection) boundOfAll(v document.Value) document.Doc {
	var b document.Builder
	for path := range document.Doc(c.Key).All() {
		b.Add(path, v)
	}
	return b.Doc()
}
