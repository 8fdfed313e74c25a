package catalog

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
)

func chunk(start, end []byte, shard string, version uint64) *Chunk {
	return &Chunk{Min: &Bound{Key: start}, Max: &Bound{Key: end}, Shard: shard, Version: version}
}

// A router that applies differences, however far behind it is, ends up with the catalog's map.
func TestDifferencesBringAnyOlderMapUpToDate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := keyspace.Everything()
		history := []ChunkMap{{chunk(all.Start, all.End, "a", 1)}}
		for version := uint64(2); version < 30; version++ {
			m := history[len(history)-1]
			key := []byte{rapid.ByteRange(1, 40).Draw(t, "key")}
			i := Find(m, key)
			c := m[i]
			var fresh []*Chunk
			switch rapid.SampledFrom([]string{"split", "move", "merge"}).Draw(t, "change") {
			case "split":
				if !bytes.Equal(key, c.Min.Key) {
					fresh = []*Chunk{chunk(c.Min.Key, key, c.Shard, version), chunk(key, c.Max.Key, c.Shard, version)}
				}
			case "move":
				fresh = []*Chunk{chunk(c.Min.Key, c.Max.Key, rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "to"), version)}
			case "merge":
				fresh = []*Chunk{chunk(c.Min.Key, m[min(i+1, len(m)-1)].Max.Key, c.Shard, version)}
			}
			history = append(history, Replace(m, fresh))
		}
		latest := history[len(history)-1]
		for _, old := range history {
			if got := ChunkMap(Replace(old, latest.Since(old.Version()))); !got.Tiles() || !slices.Equal(got, latest) {
				t.Fatalf("from %v came %v, want %v", old, got, latest)
			}
		}

		wanted := keyspace.NewSet(keyspace.Range{Start: []byte{3}, End: []byte{17}}, keyspace.Range{Start: []byte{20}, End: []byte{33}})
		shares := latest.Divide(wanted)
		for b := range byte(45) {
			var owners []string
			for _, share := range shares {
				if share.Ranges.Contains([]byte{b}) {
					owners = append(owners, share.Shard)
				}
			}
			if want := []string{latest.At([]byte{b}).Shard}; wanted.Contains([]byte{b}) != slices.Equal(owners, want) || len(owners) > 1 {
				t.Fatalf("key %d is given to %v, and %v owns it", b, owners, want)
			}
		}
	})
}

func TestBoundsEncloseTheirDocuments(t *testing.T) {
	c, err := NewCollection("d.c", nil).WithShardKey(document.MustParseJSON(`{"a.b": 1, "h": "hashed"}`), false)
	if err != nil {
		t.Fatal(err)
	}
	schema, err := NewSchema(c)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{`{"_id": 1}`, `{"_id": 1, "a": {"b": {"$maxKey": 1}}, "h": "x"}`, `{"_id": {"$maxKey": 1}, "a": {"b": {"$minKey": 1}}}`} {
		d := document.MustParseJSON(text)
		key, err := schema.AppendPrimaryKey(nil, d)
		if err != nil {
			t.Fatal(err)
		}
		bound, err := schema.BoundOf(d)
		if err != nil || !bytes.HasPrefix(key, bound.Key) || !chunk(c.Lowest().Key, c.Highest().Key, "", 0).Range().Contains(key) {
			t.Errorf("%s has the key %x and the bound %v, %v", d, key, bound, err)
		}
	}
	for _, text := range []string{`{}`, `{"a.b": 1}`, `{"h": 1, "a.b": 1}`, `{"a.b": [1], "h": 1}`, `{"a.b": 1, "h": 1, "x": 1}`} {
		if _, err := schema.ParseBound(document.MustParseJSON(text)); err == nil {
			t.Errorf("%s was taken for a bound", text)
		}
	}
}

func TestUniqueIndexesPinOrFollowTheKey(t *testing.T) {
	unique := func(key string) document.Doc { return document.MustParseJSON(`{"unique": true, "key": ` + key + `}`) }
	c := NewCollection("d.c", nil)
	if c.Pinned() {
		t.Error("a new collection is pinned")
	}
	if _, err := c.CreateIndex(unique(`{"a": 1, "b": -1}`)); err != nil || !c.Pinned() {
		t.Fatalf("pinned is %v after a unique index, %v", c.Pinned(), err)
	}
	if _, err := c.WithShardKey(document.MustParseJSON(`{"b": 1}`), false); err == nil {
		t.Error("a key that the unique index does not start with was accepted")
	}
	c, err := c.WithShardKey(document.MustParseJSON(`{"a": 1}`), false)
	if err != nil || c.Pinned() {
		t.Fatalf("pinned is %v under a key that the index starts with, %v", c.Pinned(), err)
	}
	if _, err := c.CreateIndex(unique(`{"b": 1, "a": 1}`)); !dberr.Is(err, dberr.CannotCreateIndex) {
		t.Errorf("a unique index that spans chunks gave %v", err)
	}
	var entries []string
	for _, index := range c.Indexes {
		if !c.ServedByPrimary(index) {
			entries = append(entries, index.Name())
		}
	}
	if want := []string{"_id_", "a_1_b_-1"}; !slices.Equal(entries, want) {
		t.Errorf("the indexes with entries are %v, want %v", entries, want)
	}
}
