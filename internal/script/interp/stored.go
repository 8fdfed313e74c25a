package interp

import (
	"slices"

	"github.com/dop251/goja"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

const (
	// lazyReads is how many fields are searched for in the BSON before a
	// document is indexed, which keeps a walk over a wide one linear.
	lazyReads = 24
	// cheapSize is the size of the largest string that costs less to decode again than to remember.
	cheapSize = 64
)

// stored is a document that came from BSON. It decodes a field when a script
// first reads it, and remembers the order and types that it came with.
type stored struct {
	r   *runtime
	raw document.Doc
	// fields has the fields remembered so far, or once index is set all of them:
	// first those of raw, in its order, then those that the script added.
	fields   []field
	index    map[string]int
	reads    int
	original int // how many of the indexed fields raw has
}

type field struct {
	name    string
	raw     document.Value
	value   goja.Value // nil until read
	deleted bool
}

func (s *stored) expand() {
	if s.index != nil {
		return
	}
	read := s.fields
	s.fields, s.index = nil, map[string]int{}
	for name, v := range s.raw.All() {
		if _, repeated := s.index[name]; !repeated {
			s.add(field{name: name, raw: v})
		}
	}
	s.original = len(s.fields)
	for _, f := range read {
		s.fields[s.index[f.name]].value = f.value
	}
}

func (s *stored) add(f field) {
	s.index[f.name] = len(s.fields)
	s.fields = append(s.fields, f)
}

// find returns the field called name if it is remembered, or else its BSON, which may be missing.
func (s *stored) find(name string) (*field, document.Value) {
	if s.reads++; s.reads > lazyReads {
		s.expand()
	}
	if s.index != nil {
		if i, ok := s.index[name]; ok && !s.fields[i].deleted {
			return &s.fields[i], document.Missing
		}
		return nil, document.Missing
	}
	for i := range s.fields {
		if s.fields[i].name == name {
			return &s.fields[i], document.Missing
		}
	}
	return nil, s.raw.Get(name)
}

func (s *stored) Get(name string) goja.Value {
	f, raw := s.find(name)
	if f != nil {
		if f.value == nil {
			f.value = s.r.decode(f.raw)
		}
		return f.value
	}
	if raw.IsMissing() {
		return nil
	}
	v := s.r.decode(raw)
	if _, hasIdentity := v.(*goja.Object); hasIdentity || raw.Size() > cheapSize {
		s.fields = append(s.fields, field{name: name, raw: raw, value: v})
	}
	return v
}

func (s *stored) Has(name string) bool {
	f, raw := s.find(name)
	return f != nil || !raw.IsMissing()
}

func (s *stored) Set(name string, v goja.Value) bool {
	if f, raw := s.find(name); f != nil {
		f.value = v
		return true
	} else if !raw.IsMissing() {
		s.fields = append(s.fields, field{name: name, raw: raw, value: v})
		return true
	}
	s.expand()
	if i, ok := s.index[name]; ok {
		s.fields[i].value, s.fields[i].deleted = v, false
	} else {
		s.add(field{name: name, value: v})
	}
	return true
}

// Delete keeps an original field's place, in case it is set again.
func (s *stored) Delete(name string) bool {
	s.expand()
	if i, ok := s.index[name]; ok {
		if s.fields[i].deleted = true; i >= s.original {
			delete(s.index, name)
		}
	}
	return true
}

// ordered returns the fields as a script sees them.
func (s *stored) ordered() []field {
	s.expand()
	fields := slices.Clone(s.fields)
	lang.OrderProperties(fields[s.original:], func(f field) string { return f.name })
	return slices.DeleteFunc(fields, func(f field) bool { return f.deleted })
}

func (s *stored) Keys() []string {
	fields := s.ordered()
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}
