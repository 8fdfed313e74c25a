// Package collation orders strings by the rules of a language, as MongoDB's
// collation documents ask.
//
// The keys that a collation makes are stored in indexes, so they must never
// change. They come from golang.org/x/text, and a golden test guards them.
package collation

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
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
	text     []byte
	a, b     []byte
}

func newCollation(o options) *collation {
	table := language.MustParse(cmp.Or(tables[o.locale], o.locale))
	alternate, levels := "noignore", min(o.strength, tertiary)
	if o.alternate == shifted { // punctuation moves to a fourth level
		alternate, levels = shifted, min(o.strength, tertiary+1)
	}
	settings := language.MustParse(fmt.Sprintf("und-u-ka-%s-kb-%t-ks-level%d", alternate, o.backwards, levels))
	c := &collation{options: o}
	c.keyers.New = func() any { return &keyer{collator: collate.New(table, collate.OptionsFromTag(settings))} }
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
	if c.numericOrdering {
		k.text = appendCountingDigits(k.text[:0], s)
	} else {
		k.text = append(k.text[:0], s...)
	}
	key := k.collator.Key(&k.buffer, k.text)
	if c.caseFirst != "off" {
		orderByCase(key, c.caseFirst == "upper")
	}
	dst = append(dst, key...)
	if c.caseLevel && c.strength < tertiary {
		dst = appendCases(append(dst, 0, 0), s)
	}
	if c.strength == identical {
		dst = norm.NFD.AppendString(append(dst, 0, 0), s)
	}
	return dst
}

// orderByCase rewrites the third level of a key so that case outweighs the other variants of a letter.
func orderByCase(key []byte, upperFirst bool) {
	// capitals has a bit for each third-level weight that Unicode gives to a capital. All weights are below 32.
	const capitals = 0x1f<<0x08 | 1<<0x0e | 1<<0x11 | 1<<0x12 | 1<<0x1d
	i := 0
	for range 2 { // a level ends with a zero weight, and a weight has two bytes, or three if its top bit is set
		for key[i] != 0 || key[i+1] != 0 {
			i += 2 + int(key[i]>>7)
		}
		i += 2
	}
	for ; i < len(key) && key[i] != 0; i++ {
		if isUpper := uint64(capitals)>>key[i]&1 == 1; isUpper != upperFirst {
			key[i] |= 0x80
		}
	}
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

// appendCountingDigits rewrites each number in s so that its digits sort by its
// value: it loses its leading zeros, and gains its length and the length of that.
// The library's own numeric order puts "a0b" after "a1".
func appendCountingDigits(dst []byte, s string) []byte {
	const digits = "0123456789"
	for {
		start := strings.IndexAny(s, digits)
		if start < 0 {
			return append(dst, s...)
		}
		rest := strings.TrimLeft(s[start:], digits)
		number := strings.TrimLeft(s[start:len(s)-len(rest)], "0")
		length := strconv.Itoa(len(number))
		dst = append(append(dst, s[:start]...), digits[len(length)])
		dst, s = append(append(dst, length...), number...), rest
	}
}
