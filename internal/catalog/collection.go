package catalog

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
)

// IDIndex is the name of the index that every collection has.
const IDIndex = "_id_"

var idKey = document.Build().Int("_id", 1).Doc()

// NewCollection defines a collection keyed on _id, with options that
// ParseOptions returned. The caller gives it an id.
func NewCollection(namespace string, options document.Doc) *Collection {
	c := &Collection{Namespace: namespace, Key: idKey, Options: options}
	if c.IsView() {
		return c
	}
	c.AddIndex(document.Build().Int("v", indexVersion).Object("key", idKey).Str("name", IDIndex).
		Object("collation", c.DefaultCollation()).Doc())
	return c
}

// Staged reports whether c is hidden while it is filled to replace another collection.
func (c *Collection) Staged() bool { return c.StagedUntil != 0 }

// Pinned reports whether c's chunks must share a shard, because it has a
// unique index that its key does not confine to one chunk.
func (c *Collection) Pinned() bool {
	return !c.Sharded && slices.ContainsFunc(c.Indexes, func(index *Index) bool {
		return index.Name() != IDIndex && index.IsUnique()
	})
}

// keyCollation is the collection's collation for _id, and none for a chosen key.
func (c *Collection) keyCollation() document.Doc {
	if SameKey(c.Key, idKey) {
		return c.DefaultCollation()
	}
	return nil
}

func (c *Collection) keyPattern() (*query.Pattern, error) {
	order, err := collation.Parse(c.keyCollation())
	if err != nil {
		return nil, err
	}
	return query.ParsePattern(c.Key, order)
}

// ServedByPrimary reports whether the primary order does the work of index,
// which then needs no entries.
func (c *Collection) ServedByPrimary(index *Index) bool {
	return SameKey(index.Key(), c.Key) && index.coversAll() &&
		bytes.Equal(index.collation(), c.keyCollation()) &&
		(!index.IsUnique() || index.Name() == IDIndex)
}

// WithShardKey returns c as shardCollection leaves it, but with its id unchanged.
func (c *Collection) WithShardKey(key document.Doc, unique bool) (*Collection, error) {
	if err := cmp.Or(c.CheckStored(), checkShardKey(key, unique)); err != nil {
		return nil, err
	}
	next := c.CloneVT()
	next.Key, next.Sharded = key, true
	for _, index := range next.Indexes {
		if err := next.checkUnique(index); err != nil {
			return nil, dberr.New(dberr.InvalidOptions, "cannot shard %s on %s: %v", c.Namespace, key, err)
		}
	}
	i := slices.IndexFunc(next.Indexes, func(index *Index) bool {
		return SameKey(index.Key(), key) && index.coversAll() && bytes.Equal(index.collation(), next.keyCollation())
	})
	if i >= 0 {
		if unique && !next.Indexes[i].IsUnique() {
			return nil, dberr.New(dberr.InvalidOptions, "cannot shard %s with unique: its index %s is not unique", c.Namespace, next.Indexes[i].Name())
		}
		return next, nil
	}
	if !unique && slices.ContainsFunc(next.Indexes, next.supportsKey) {
		return next, nil
	}
	spec := document.Build().Object("key", key).Object("collation", document.Build().Str("locale", "simple").Doc())
	if unique {
		spec.Bool("unique", true)
	}
	_, err := next.CreateIndex(spec.Doc())
	return next, err
}

func checkShardKey(key document.Doc, unique bool) error {
	hashed := 0
	for path, v := range key.All() {
		if n, ok := v.AsInt(); ok && n == 1 {
			continue
		}
		if v.Type() != document.TypeString || v.Str() != "hashed" {
			return dberr.New(dberr.BadValue, `shard key field %q must be 1 or "hashed"`, path)
		}
		hashed++
	}
	switch {
	case key.IsEmpty():
		return dberr.New(dberr.BadValue, "a shard key needs at least one field")
	case hashed > 1:
		return dberr.New(dberr.BadValue, "a shard key can have only one hashed field")
	case hashed == 1 && unique:
		return dberr.New(dberr.InvalidOptions, "a hashed shard key cannot be unique")
	}
	_, err := query.ParsePattern(key, nil)
	return err
}

// SameKey reports whether two key patterns are the same.
func SameKey(a, b document.Doc) bool {
	return document.Equal(document.Object(a), document.Object(b), nil)
}

// HasUniqueKey reports whether no two documents can share a value of the chosen shard key.
func (c *Collection) HasUniqueKey() bool {
	return slices.ContainsFunc(c.Indexes, func(index *Index) bool {
		return index.Name() != IDIndex && index.IsUnique() && SameKey(index.Key(), c.Key)
	})
}
