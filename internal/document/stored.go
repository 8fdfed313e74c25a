package document

import (
	"bytes"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/dberr"
)

// NewObjectID returns an object id that no other call, here or elsewhere, returns.
func NewObjectID() Value { return ObjectID(bson.NewObjectID()) }

// DateOf returns t as a date, rounded down to the millisecond.
func DateOf(t time.Time) Value { return Date(t.UnixMilli()) }

// WithID returns d with _id as its first field, generating one if d has none.
func WithID(d Doc) Doc {
	if name, _ := d.First(); name == "_id" {
		return d
	}
	id, moved := d.Get("_id"), false
	if id.IsMissing() {
		id = NewObjectID()
	}
	b := Builder{buf: make([]byte, 0, len(d)+len("\x07_id\x00")+12)}
	b.Add("_id", id)
	for name, v := range d.All() {
		if name == "_id" && !moved {
			moved = true
			continue
		}
		b.Add(name, v)
	}
	return b.Doc()
}

const (
	leastPerLevel = 7 // bytes: a tag, an empty name, a length and a terminator
	firstName     = 5 // where it starts
)

var idName = []byte("_id\x00")

// CheckStorable applies the rules for stored documents to d, which starts
// with its _id: the limits on size and depth, and what an _id may be.
func CheckStorable(d Doc) error {
	if len(d) > MaxSize {
		return dberr.New(dberr.BSONObjectTooLarge, "document of %d bytes is larger than the limit of %d", len(d), MaxSize)
	}
	// Searching the bytes is much quicker than walking the fields, and settles most documents.
	if _, id := d.First(); len(d) < (MaxStoredDepth-1)*leastPerLevel && !id.IsMissing() && !bytes.Contains(d[firstName+1:], idName) {
		return checkID(id)
	}
	first := true
	for name, v := range d.All() {
		switch {
		case first:
			if err := checkID(v); err != nil {
				return err
			}
		case name == "_id":
			return dberr.New(dberr.BadValue, "a document cannot have more than one _id field")
		}
		if first = false; NestsDeeper(v, MaxStoredDepth-1) {
			return dberr.New(dberr.Overflow, "document is nested more than %d levels deep", MaxStoredDepth)
		}
	}
	return nil
}

// NestsDeeper reports whether v is more than the given levels of objects and arrays deep.
func NestsDeeper(v Value, levels int) bool {
	if v.typ != TypeObject && v.typ != TypeArray || int(v.n) < levels*leastPerLevel {
		return false
	}
	if levels == 0 {
		return true
	}
	for child := range v.Doc().Values() {
		if NestsDeeper(child, levels-1) {
			return true
		}
	}
	return false
}

func checkID(id Value) error {
	switch id.typ {
	case TypeArray, TypeRegex, TypeUndefined:
		return dberr.New(dberr.InvalidIDField, "_id cannot be of type %s", id.typ)
	case TypeObject:
		return checkIDFields(id.Doc())
	default:
		return nil
	}
}

func checkIDFields(d Doc) error {
	for name, v := range d.All() {
		if strings.HasPrefix(name, "$") && name != "$ref" && name != "$id" && name != "$db" {
			return dberr.New(dberr.DollarPrefixedFieldName, "_id cannot contain the field %q: names in it must not start with $", name)
		}
		if v.typ == TypeObject || v.typ == TypeArray {
			if err := checkIDFields(v.Doc()); err != nil {
				return err
			}
		}
	}
	return nil
}
