package document

import (
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// ParseJSON reads a document from Extended JSON, relaxed or canonical.
func ParseJSON(text string) (Doc, error) {
	var raw bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &raw); err != nil {
		return nil, fmt.Errorf("reading Extended JSON: %w", err)
	}
	return Doc(raw), nil
}

// MustParseJSON is ParseJSON for text that is written in the program.
func MustParseJSON(text string) Doc {
	d, err := ParseJSON(text)
	if err != nil {
		panic(err)
	}
	return d
}

// String returns d as relaxed Extended JSON, for messages.
func (d Doc) String() string {
	if d.IsEmpty() {
		return "{}"
	}
	text, err := bson.MarshalExtJSON(bson.Raw(d), false, false)
	if err != nil {
		return "<" + err.Error() + ">"
	}
	return string(text)
}

// String returns v as relaxed Extended JSON, for messages.
func (v Value) String() string {
	if v.IsMissing() {
		return "missing"
	}
	text := Build().Add("", v).Doc().String()
	return strings.TrimSuffix(strings.TrimPrefix(text, `{"":`), "}")
}
