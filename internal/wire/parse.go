package wire

import (
	"bytes"
	"hash/crc32"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// The flags of an OP_MSG. A receiver must understand the low 16, and may ignore the rest.
const (
	flagChecksum   = 1 << 0
	flagMoreToCome = 1 << 1
	flagsUnknown   = 0xFFFF &^ (flagChecksum | flagMoreToCome)
)

// The kinds of section in an OP_MSG.
const (
	sectionBody     = 0
	sectionSequence = 1
)

// MongoDB's codes for a malformed OP_MSG.
const (
	codeTwoBodies        dberr.Code = 40430
	codeRepeatedSequence dberr.Code = 40431
	codeUnknownSection   dberr.Code = 40432
	codeFieldAndSequence dberr.Code = 40433
	codeNoDatabase       dberr.Code = 40571
	codeNoBody           dberr.Code = 40587
)

// parse fills r from b, the bytes that follow the header h.
func (r *Request) parse(h header, b []byte) (err error) {
	if h.opcode == opCompressed {
		if h.opcode, b, err = r.unwrap(b); err != nil {
			return err
		}
		h.length = int32(headerSize + len(b))
	}
	switch h.opcode {
	case opMsg:
		return r.parseMsg(h, b)
	case opQuery:
		return r.parseQuery(b)
	}
	return r.fatal("opcode %d is not supported: use a driver that sends OP_MSG", h.opcode)
}

// fatal reports a fault after which the two ends may be out of step: it hides
// where the next message starts, or whether the client waits for a reply.
func (r *Request) fatal(format string, args ...any) error {
	r.Fatal = true
	return dberr.New(dberr.ProtocolError, format, args...)
}

func (r *Request) parseMsg(h header, b []byte) error {
	if len(b) < 4 {
		return r.fatal("OP_MSG ends before its flags")
	}
	flags, sections := le.Uint32(b), b[4:]
	r.NoReply = flags&flagMoreToCome != 0
	if unknown := flags & flagsUnknown; unknown != 0 {
		return r.fatal("OP_MSG has unknown required flags %#x", unknown)
	}
	if flags&flagChecksum != 0 {
		end := len(b) - crc32.Size
		if end < 4 || checksum(h, b[:end]) != le.Uint32(b[end:]) {
			return r.fatal("OP_MSG checksum does not match its contents")
		}
		sections = b[4:end]
	}
	if err := r.parseSections(sections); err != nil {
		return err
	}
	switch db := r.Body.Get("$db"); db.Type() {
	case document.TypeString:
		r.Database = db.Str()
		return nil
	case document.TypeMissing:
		return dberr.New(codeNoDatabase, "OP_MSG requests require a $db argument")
	default:
		return dberr.New(dberr.TypeMismatch, "BSON field '$db' is the wrong type '%s', expected type 'string'", db.Type())
	}
}

// checksum covers a message as it was before any compression.
func checksum(h header, b []byte) uint32 {
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	var start [headerSize]byte
	h.put(start[:])
	return crc32.Update(crc32.Checksum(start[:], castagnoli), castagnoli, b)
}

func (r *Request) parseSections(b []byte) (err error) {
	for len(b) > 0 {
		switch kind := b[0]; {
		case kind == sectionSequence:
			b, err = r.cutSequence(b[1:])
		case kind != sectionBody:
			err = dberr.New(codeUnknownSection, "OP_MSG has a section of unknown kind %d", kind)
		case r.Body != nil:
			err = dberr.New(codeTwoBodies, "OP_MSG has more than one body section")
		default:
			r.Body, b, err = cutDocument(b[1:])
		}
		if err != nil {
			return err
		}
	}
	if r.Body == nil {
		return dberr.New(codeNoBody, "OP_MSG has no body section")
	}
	return nil
}

// cutSequence adds the sequence that starts b to r, and returns what follows it.
func (r *Request) cutSequence(b []byte) (rest []byte, err error) {
	if len(b) < 4 || int32At(b) < 4 || int(int32At(b)) > len(b) {
		return nil, dberr.New(dberr.ProtocolError, "a document sequence's length does not fit its message")
	}
	b, rest = b[4:int32At(b)], b[int32At(b):]
	name, b, ok := cutString(b)
	switch {
	case !ok:
		return nil, dberr.New(dberr.ProtocolError, "a document sequence's name is not terminated or is not UTF-8")
	case r.sequence(name) != nil:
		return nil, dberr.New(codeRepeatedSequence, "document sequence '%s' was sent twice", name)
	case len(r.Sequences) == maxSequences:
		return nil, dberr.New(dberr.ProtocolError, "OP_MSG has more than %d document sequences", maxSequences)
	}

	count := 0
	for unchecked := b; len(unchecked) > 0; count++ {
		if count == MaxBatchSize {
			return nil, batchTooLong(name)
		}
		if _, unchecked, err = cutDocument(unchecked); err != nil {
			return nil, err
		}
	}
	docs := r.oneDoc[:]
	if count != 1 || r.Sequences != nil {
		docs = make([]document.Doc, count)
	}
	for i := range docs {
		docs[i], b = document.Cut(b)
	}
	if r.Sequences == nil {
		r.Sequences = r.oneSequence[:0]
	}
	r.Sequences = append(r.Sequences, Sequence{name, docs})
	return rest, nil
}

// parseQuery reads an OP_QUERY. Its flags, cursor counts and field selector
// mean nothing to a command.
func (r *Request) parseQuery(b []byte) (err error) {
	const flagsSize, countsSize = 4, 8
	r.Legacy = true
	namespace, b, ok := cutString(b[min(flagsSize, len(b)):])
	if !ok || len(b) < countsSize {
		return dberr.New(dberr.ProtocolError, "OP_QUERY is too short or its namespace is not UTF-8")
	}
	database, collection, _ := strings.Cut(namespace, ".")
	if collection != "$cmd" {
		return dberr.New(dberr.UnsupportedOpQueryCommand, "OP_QUERY cannot read a collection: use a driver that sends OP_MSG")
	}
	r.Database = database
	if r.Body, b, err = cutDocument(b[countsSize:]); err != nil {
		return err
	}
	if name, inner := r.Body.First(); (name == "$query" || name == "query") && inner.Type() == document.TypeObject {
		r.Body = inner.Doc()
	}
	if selector := b; len(selector) > 0 {
		return document.Validate(selector, document.MaxDepth)
	}
	return nil
}

func cutDocument(b []byte) (first document.Doc, rest []byte, err error) {
	first, rest, err = document.ValidateFirst(b, document.MaxDepth)
	if err == nil && len(first) > maxCommandSize {
		err = dberr.New(dberr.BSONObjectTooLarge, "a document of %d bytes is larger than the limit of %d", len(first), document.MaxSize)
	}
	return first, rest, err
}

// cutString splits off a NUL-terminated string. Like the strings in a
// document, it points into the message, which nobody modifies.
func cutString(b []byte) (s string, rest []byte, ok bool) {
	text, rest, ok := bytes.Cut(b, []byte{0})
	return unsafe.String(unsafe.SliceData(text), len(text)), rest, ok && utf8.Valid(text)
}
