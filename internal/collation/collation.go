// Package collation orders strings by the rules of a language, as MongoDB's
// collation documents ask.
//
// The keys that a collation makes are stored in indexes, so they must never
// change. They come from golang.org/x/text, and a golden test guards them.
package collation

import (
	"bytes"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"

	"github.com/tranchedb/tranche/internal/document"
)

// collations holds one *collation for each options. There are only so many.
var collations sync.Map

// Parse returns the collation that spec describes, or nil for the order of
// bytes. Specs that mean the same give collations that are ==.
func Parse(spec document.Doc) (document.Collation, error) {
	o, err := parseOptions(spec)
	if err != nil || o.locale == simple {
		return nil, err
	}
	c, ok := collations.Load(o)
	if !ok {
		c, _ = collations.LoadOrStore(o, newCollation(o))
	}
	return c.(*collation), nil
}

type collation struct {
	options
	keyers sync.Pool
}

// A keyer is the state needed to make keys, which one goroutine uses at a time.
type keyer struct {
	collator *collate.Collator
	buffer   collate.Buffer
	a, b     []byte
}

func newCollation(o options) *collation {
	name := strings.ReplaceAll(o.locale, "_", "-") + "-u-ks-level" + string(rune('0'+min(o.strength, tertiary)))
	if o.numericOrdering {
		name += "-kn-true"
	}
	if o.backwards {
		name += "-kb-true"
	}
	tag, base := language.MustParse(name), language.MustParse(o.locale)
	c := &collation{options: o}
	c.keyers.New = func() any { return &keyer{collator: collate.New(base, collate.OptionsFromTag(tag))} }
	return c
}

// Compare compares keys, so that it cannot disagree with an index.
func (c *collation) Compare(a, b string) int {
	if a == b {
		return 0
	}
	k := c.keyers.Get().(*keyer)
	defer c.keyers.Put(k)
	k.a, k.b = c.appendKey(k, k.a[:0], a), c.appendKey(k, k.b[:0], b)
	return bytes.Compare(k.a, k.b)
}

func (c *collation) AppendKey(dst []byte, s string) []byte {
	k := c.keyers.Get().(*keyer)
	defer c.keyers.Put(k)
	return c.appendKey(k, dst, s)
}

func (c *collation) appendKey(k *keyer, dst []byte, s string) []byte {
	k.buffer.Reset()
	dst = append(dst, k.collator.KeyFromString(&k.buffer, s)...)
	if c.caseLevel && c.strength < tertiary {
		dst = appendCases(append(dst, 0, 0), s)
	}
	if c.strength == identical {
		dst = norm.NFD.AppendString(append(dst, 0, 0), s)
	}
	return dst
}

// appendCases writes whether each letter is a capital, up to the last that is.
// The library's own case level would also tell accents apart.
func appendCases(dst []byte, s string) []byte {
	const lower, upper = 1, 2
	end := len(dst)
	for _, r := range s {
		if unicode.IsUpper(r) {
			dst = append(dst, upper)
			end = len(dst)
		} else if unicode.IsLetter(r) {
			dst = append(dst, lower)
		}
	}
	return dst[:end]
}
