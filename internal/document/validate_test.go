package document_test

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// enclose gives fields the length and terminator of a document.
func enclose(fields string) []byte {
	return append(append(binary.LittleEndian.AppendUint32(nil, uint32(len(fields)+5)), fields...), 0)
}

func TestValidateRefusesMalformedBSON(t *testing.T) {
	for name, b := range map[string][]byte{
		"nothing":             nil,
		"wrong length":        {6, 0, 0, 0, 0},
		"no terminator":       {5, 0, 0, 0, 1},
		"early terminator":    enclose("\x00"),
		"unknown type":        enclose("\x20a\x00"),
		"open name":           enclose("\x0aa"),
		"name not UTF-8":      enclose("\x0a\xff\x00"),
		"short int":           enclose("\x10a\x00\x01"),
		"bool of 2":           enclose("\x08a\x00\x02"),
		"string of no length": enclose("\x02a\x00\x00\x00\x00\x00"),
		"negative length":     enclose("\x02a\x00\xff\xff\xff\xff"),
		"open string":         enclose("\x02a\x00\x01\x00\x00\x00x"),
		"string not UTF-8":    enclose("\x02a\x00\x02\x00\x00\x00\xff\x00"),
		"open regex":          enclose("\x0ba\x00x\x00i"),
		"bad nested field":    enclose("\x03a\x00" + string(enclose("\x08a\x00\x02"))),
		"old binary":          enclose("\x05a\x00\x04\x00\x00\x00\x02\x01\x00\x00\x00"),
		"scope missing":       enclose("\x0fa\x00\x09\x00\x00\x00\x01\x00\x00\x00\x00"),
	} {
		if err := document.Validate(b, document.MaxDepth); !dberr.Is(err, dberr.InvalidBSON) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func nested(depth int) document.Doc {
	b := document.Build().Int("_id", 1)
	for range depth - 1 {
		b.OpenObject("")
	}
	return b.Doc()
}

func TestDepthLimits(t *testing.T) {
	for limit, check := range map[int]func(document.Doc) error{
		document.MaxDepth:       func(d document.Doc) error { return document.Validate(d, document.MaxDepth) },
		document.MaxStoredDepth: document.CheckStorable,
	} {
		if at, past := check(nested(limit)), check(nested(limit+1)); at != nil || !dberr.Is(past, dberr.Overflow) {
			t.Errorf("at %d levels: %v; one deeper: %v", limit, at, past)
		}
	}
}

func TestCheckStorable(t *testing.T) {
	for text, code := range map[string]dberr.Code{
		`{"a":1,"_id":[1]}`:                                     dberr.InvalidIDField,
		`{"_id":{"a":{"$b":1}}}`:                                dberr.DollarPrefixedFieldName,
		`{"a":1,"_id":1,"_id":2}`:                               dberr.BadValue,
		`{"a":"` + strings.Repeat("x", document.MaxSize) + `"}`: dberr.BSONObjectTooLarge,
	} {
		if err := document.CheckStorable(document.WithID(document.MustParseJSON(text))); !dberr.Is(err, code) {
			t.Errorf("%.40s: got %v, want code %d", text, err, code)
		}
	}
}

// FuzzValidate checks that whatever Validate accepts can be walked, copied, compared and key-encoded.
func FuzzValidate(f *testing.F) {
	docs := rapid.Custom(func(t *rapid.T) document.Doc { return anyShape.Doc(t, 2) })
	for seed := range 40 {
		f.Add([]byte(docs.Example(seed)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		d, _, err := document.ValidateFirst(b, document.MaxDepth)
		if err != nil {
			return
		}
		if !bytes.Equal(document.Build().Concat(d).Doc(), d) {
			t.Fatalf("a copy of %x differs", b)
		}
		last := document.Object(d)
		for name, v := range d.All() {
			if d.Get(name).IsMissing() {
				t.Fatalf("%s lacks its field %q", d, name)
			}
			checkKeys(t, last, v, nil)
			checkKeys(t, v, v.Clone(), folding{})
			last = v
		}
	})
}
