package wire

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Request is one command from a client. All its BSON is valid, and lies in
// memory of its own, which callers may keep.
type Request struct {
	Body      document.Doc
	Sequences []Sequence
	Database  string
	// Legacy marks an OP_QUERY, which MongoDB allows only for the handshake.
	Legacy bool
	// NoReply is set when the client will read no answer, not even an error.
	NoReply bool
	// Size is the number of bytes that the request took on the wire.
	Size int

	// Invalid, if set, is the error to answer with. There is then no Body.
	Invalid error
	// Fatal says to close the connection after answering with Invalid.
	Fatal bool

	id    int32
	codec *codec // nil if the request was not compressed

	// These back Sequences for a write of one document, to spare it two allocations.
	oneSequence [1]Sequence
	oneDoc      [1]document.Doc
}

// Sequence is a list of documents that was sent beside the body, and stands
// for an array field of it.
type Sequence struct {
	Name string
	Docs []document.Doc
}

// Documents returns the list called name, whether the client sent it as a
// sequence or as an array in the body.
func (r *Request) Documents(name string) ([]document.Doc, error) {
	command, _ := r.Body.First()
	field := r.Body.Get(name)
	switch sequence := r.sequence(name); {
	case sequence != nil && field.IsMissing():
		return sequence.Docs, nil
	case sequence != nil:
		return nil, dberr.New(codeFieldAndSequence, "field '%s.%s' was sent both in the body and as a document sequence", command, name)
	case field.IsMissing():
		return nil, dberr.New(dberr.MissingField, "BSON field '%s.%s' is missing but a required field", command, name)
	case field.Type() != document.TypeArray:
		return nil, dberr.New(dberr.TypeMismatch, "BSON field '%s.%s' is the wrong type '%s', expected type 'array'", command, name, field.Type())
	}
	count := field.Doc().Len()
	if count > MaxBatchSize {
		return nil, batchTooLong(name)
	}
	docs := make([]document.Doc, 0, count)
	for v := range field.Doc().Values() {
		if v.Type() != document.TypeObject {
			return nil, dberr.New(dberr.TypeMismatch, "BSON field '%s.%s.%d' is the wrong type '%s', expected type 'object'", command, name, len(docs), v.Type())
		}
		docs = append(docs, v.Doc())
	}
	return docs, nil
}

func (r *Request) sequence(name string) *Sequence {
	for i := range r.Sequences {
		if r.Sequences[i].Name == name {
			return &r.Sequences[i]
		}
	}
	return nil
}

func batchTooLong(name string) error {
	return dberr.New(dberr.InvalidLength, "'%s' holds more than %d documents: send them in smaller batches", name, MaxBatchSize)
}
