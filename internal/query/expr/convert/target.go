package convert

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Target is what to convert to.
type Target struct {
	Type    document.Type
	Subtype byte   // of binary data
	Format  string // in which a string holds binary data; may be empty
}

// ParseTarget reads the arguments to and format of $convert. Either may be null.
func ParseTarget(to, format document.Value) (t Target, err error) {
	if !format.IsNullish() {
		if format.Type() != document.TypeString || encodings[format.Str()].encode == nil {
			return t, dberr.New(4341114, "$convert needs one of base64, base64url, hex, utf8, uuid and auto as format")
		}
		t.Format = format.Str()
	}
	if to.IsNullish() {
		return t, nil
	}
	if to.Type() == document.TypeObject {
		if t.Subtype, err = parseSubtype(to.Doc().Get("subtype")); err != nil {
			return t, err
		}
		to = to.Doc().Get("type")
	}
	code, ok := to.AsInt()
	if t.Type = document.Type(code); to.Type() == document.TypeString {
		t.Type, ok = document.TypeNamed(to.Str())
		ok = ok || to.Str() == document.TypeMissing.String()
	} else {
		ok = ok && -1 <= code && code <= math.MaxInt8 && t.Type.String() != ""
	}
	if !ok {
		return t, dberr.New(dberr.FailedToParse, "$convert needs the name or number of a BSON type as to")
	}
	return t, nil
}

func parseSubtype(v document.Value) (byte, error) {
	const lastStandard, firstUserDefined = 8, 128
	n, ok := v.AsInt()
	if v.IsNullish() || ok && (0 <= n && n <= lastStandard || firstUserDefined <= n && n <= math.MaxUint8) {
		return byte(n), nil
	}
	return 0, dberr.New(4341107, "$convert needs the number of a kind of binary data as subtype")
}

// Convert is To, and also converts between strings and binary data.
func (t Target) Convert(v document.Value) (document.Value, error) {
	encodes := v.Type() == document.TypeBinary && t.Type == document.TypeString
	decodes := v.Type() == document.TypeString && t.Type == document.TypeBinary
	switch {
	case (encodes || decodes) && t.Format == "":
		return document.Missing, dberr.New(4341115, "$convert needs a format to convert %s to %s", v.Type(), t.Type)
	case encodes:
		if text, ok := encodings[t.Format].encode(v.Binary()); ok {
			return document.String(text), nil
		}
	case decodes:
		if data, ok := encodings[t.Format].decode(v.Str()); ok && (t.Format == "uuid") == (t.Subtype == document.SubtypeUUID) {
			return document.Binary(t.Subtype, data), nil
		}
	case v.Type() == document.TypeBinary && t.Type == document.TypeBinary:
		if subtype, _ := v.Binary(); subtype == t.Subtype {
			return v, nil
		}
	default:
		return To(t.Type, v)
	}
	return document.Missing, failure(t.Type, v)
}

type encoding struct {
	encode func(subtype byte, data []byte) (string, bool)
	decode func(text string) ([]byte, bool)
}

var encodings = map[string]encoding{
	"base64": total(base64.StdEncoding.EncodeToString, base64.StdEncoding.DecodeString),
	"base64url": total(base64.RawURLEncoding.EncodeToString, func(text string) ([]byte, error) {
		return base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	}),
	"hex": total(func(data []byte) string { return strings.ToUpper(hex.EncodeToString(data)) }, hex.DecodeString),
	"utf8": {
		func(_ byte, data []byte) (string, bool) { return string(data), utf8.Valid(data) },
		func(text string) ([]byte, bool) { return []byte(text), true },
	},
	"uuid": {encodeUUID, decodeUUID},
	"auto": {encodeBySubtype, func(string) ([]byte, bool) { return nil, false }},
}

// total makes an encoding that can write any data.
func total(encode func([]byte) string, decode func(string) ([]byte, error)) encoding {
	return encoding{
		func(_ byte, data []byte) (string, bool) { return encode(data), true },
		func(text string) ([]byte, bool) {
			data, err := decode(text)
			return data, err == nil
		},
	}
}

func encodeUUID(subtype byte, data []byte) (string, bool) {
	if subtype != document.SubtypeUUID || len(data) != 16 {
		return "", false
	}
	h := hex.EncodeToString(data)
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:], true
}

func decodeUUID(text string) ([]byte, bool) {
	data, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	canonical, ok := encodeUUID(document.SubtypeUUID, data)
	return data, err == nil && ok && strings.EqualFold(text, canonical)
}

func encodeBySubtype(subtype byte, data []byte) (string, bool) {
	if text, ok := encodeUUID(subtype, data); ok {
		return text, true
	}
	return base64.StdEncoding.EncodeToString(data), true
}
