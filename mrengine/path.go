package mrengine

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// A path names a field inside nested objects. It does not enter arrays.
type path []string

func parsePath(text string) (path, error) { return expr.SplitPath(text) }

func checkFieldName(name string) error {
	p, err := parsePath(name)
	if len(p) > 1 {
		return dberr.New(16412, "the field name %q cannot contain '.'", name)
	}
	return err
}

func (p path) String() string { return strings.Join(p, ".") }

// startsWith reports whether p, which may be nil, lies under the top-level field.
func (p path) startsWith(field string) bool { return len(p) > 0 && p[0] == field }

// overlaps reports whether one of the paths lies within the other.
func (p path) overlaps(q path) bool {
	n := min(len(p), len(q))
	return slices.Equal(p[:n], q[:n])
}

// set returns d, rebuilt in b, with v at p. A missing v removes the field.
// Whatever is not an object along the way is replaced by one.
func (p path) set(b *document.Builder, d document.Doc, v document.Value) document.Doc {
	p.copyWith(b.Reset(), d, v)
	return b.Doc()
}

func (p path) copyWith(b *document.Builder, d document.Doc, v document.Value) {
	written := false
	for name, old := range d.All() {
		if name == p[0] && !written {
			p.write(b, old, v)
			written = true
		} else if name != p[0] || !v.IsMissing() { // removing a field must not uncover a second of its name
			b.Add(name, old)
		}
	}
	if !written {
		p.write(b, document.Missing, v)
	}
}

func (p path) write(b *document.Builder, old, v document.Value) {
	if len(p) == 1 {
		b.Add(p[0], v)
		return
	}
	var inner document.Doc
	if old.Type() == document.TypeObject {
		inner = old.Doc()
	}
	p[1:].copyWith(b.OpenObject(p[0]), inner, v)
	b.End()
}

// topField returns the first name of a dotted path.
func topField(dotted string) string {
	field, _, _ := strings.Cut(dotted, ".")
	return field
}
