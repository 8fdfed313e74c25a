package expr

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	// maxDepth bounds the nesting of an expression, and of what it builds.
	maxDepth = 200
	// maxValue bounds any one string, array or object that an operator builds.
	maxValue = 64 << 20
	// maxHeld bounds the latest results of all operators in an expression together.
	maxHeld = 256 << 20
	// smallValue is the size up to which a result is not worth accounting for.
	// An operator keeps its buffer only after a small result, so an idle
	// expression holds little.
	smallValue = 4 << 10
)

// A budget counts the large results alive in one evaluation.
type budget struct {
	evaluation uint64
	held       int
}

func (b *budget) renew() { b.evaluation, b.held = b.evaluation+1, 0 }

// buffers is where one operator builds its result.
type buffers struct {
	out     document.Builder
	text    []byte
	charged budget // what its last large result added to the expression's budget, and when
}

// array starts the result as an array.
func (c *call) array() *document.Builder { return c.out.ResetArray() }

// object starts the result as an object.
func (c *call) object() *document.Builder { return c.out.Reset() }

// add writes a field of the result, if there is room for it.
func (c *call) add(name string, v value) error {
	if c.out.Size()+len(name)+v.Size() > maxValue {
		return c.tooLarge()
	}
	c.out.Add(name, v)
	return nil
}

// push writes an element of the result, if there is room for it.
func (c *call) push(v value) error { return c.add("", v) }

// built returns the array or object that has been written.
func (c *call) built() (value, error) {
	v := c.out.Value()
	if v.Size() > smallValue {
		c.out = document.Builder{}
	}
	return c.account(v)
}

// write appends s to text, if there is room for it.
func (c *call) write(text []byte, s string) ([]byte, error) {
	if len(text)+len(s) > maxValue {
		return nil, c.tooLarge()
	}
	return append(text, s...), nil
}

// written returns text, which was appended to c.text[:0], as the result.
func (c *call) written(text []byte) (value, error) {
	if len(text) <= smallValue {
		c.text = text
	}
	return c.account(document.StringOf(text))
}

// account checks a newly made result against the limits.
func (c *call) account(v value) (value, error) {
	size := v.Size()
	if size <= smallValue {
		return v, nil
	}
	if c.charged.evaluation == c.budget.evaluation {
		c.budget.held -= c.charged.held
	}
	c.charged = budget{c.budget.evaluation, size}
	c.budget.held += size
	switch {
	case size > maxValue:
		return value{}, c.tooLarge()
	case c.budget.held > maxHeld:
		return value{}, dberr.New(dberr.ExceededMemoryLimit, "the parts of an expression hold more than %d bytes together", maxHeld)
	}
	if err := c.checkDepth(v); err != nil {
		return value{}, err
	}
	return v, c.interrupted()
}

func (c *call) checkDepth(v value) error {
	if document.NestsDeeper(v, maxDepth) {
		return c.fail(dberr.Overflow, "would nest its result more than %d levels deep", maxDepth)
	}
	return nil
}

func (c *call) tooLarge() error {
	return c.fail(dberr.ExceededMemoryLimit, "would make a result of more than %d bytes", maxValue)
}
