package powerloss

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

// The first bytes of a shard's keys, from its stored format.
const (
	tagChunk    = 'N'
	tagDocument = 'd'
	tagIndex    = 'i'
)

// A damage is done to the first record with a tag.
type damage struct {
	tag byte
	do  func(db *pebble.DB, key, value []byte) error
}

func lose(db *pebble.DB, key, _ []byte) error { return db.Delete(key, pebble.NoSync) }

// alter changes a document's count of sales, which no index or counter reflects.
func alter(db *pebble.DB, key, value []byte) error {
	const field = "sold\x00"
	value[bytes.Index(value, []byte(field))+len(field)]++
	return db.Set(key, value, pebble.NoSync)
}

// inflict stops a member, damages its state behind its log's back, and starts it.
func (c *cluster) inflict(n *node, d damage) {
	c.stop(n)
	db, err := pebble.Open(n.fs.PathJoin(n.dir, "replica", "state-0"), &pebble.Options{FS: n.fs, ErrorIfNotExists: true, Logger: quiet{c.t}})
	c.must(err)
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{d.tag}, UpperBound: []byte{d.tag + 1}})
	c.must(err)
	if err = fmt.Errorf("%s has no key that starts with %c", n.name, d.tag); it.First() {
		err = d.do(db, slices.Clone(it.Key()), slices.Clone(it.Value()))
	}
	c.must(errors.Join(err, it.Close(), db.Flush(), db.Close()))
	c.start(n)
}

type quiet struct{ *testing.T }

func (quiet) Infof(string, ...any) {}

func (c *cluster) expectProblem(want string) {
	c.t.Helper()
	if problems := c.problems(); !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, want) }) {
		c.t.Errorf("checkCluster reports %q, want %q among them", problems, want)
	}
}

func TestCheckFindsDamage(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		damage damage
		want   []string
	}{
		{"a lost document", damage{tagDocument, lose}, []string{"counts 10 documents", "index tags does not match"}},
		{"a lost index entry", damage{tagIndex, lose}, []string{"index tags does not match"}},
		{"a lost chunk", damage{tagChunk, lose}, []string{"disagree on which ranges", "10 documents lie outside"}},
		{"a misplaced document", damage{tagDocument, func(db *pebble.DB, key, value []byte) error {
			return errors.Join(lose(db, key, nil), db.Set(append(key, 0), value, pebble.NoSync))
		}}, []string{"stored under the wrong key"}},
		{"a torn document", damage{tagDocument, func(db *pebble.DB, key, value []byte) error {
			return db.Set(key, value[:len(value)/2], pebble.NoSync)
		}}, []string{"is damaged"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(t)
			c.stockUp()
			c.expectSound()
			c.inflict(c.b, test.damage)
			for _, want := range test.want {
				c.expectProblem(want)
			}
		})
	}
}

func TestCheckFindsAMemberThatDiffers(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.stockUp()
	members := []*node{c.newNode("c"), c.newNode("c"), c.newNode("c")}
	for _, n := range members {
		n.peers = []string{members[0].address(), members[1].address(), members[2].address()}
	}
	c.start(members...)
	c.addShard(members...)
	c.admin("moveChunk", items, "find", doc("_id", 0), "to", "c")
	c.expectSound() // which also waits for every member to catch up
	c.inflict(members[0], damage{tagDocument, alter})
	c.expectProblem("shard c: the members hold different data")
}
