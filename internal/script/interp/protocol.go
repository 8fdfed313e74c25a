// Package interp runs JavaScript on goja in child processes.
//
// goja cannot be interrupted inside a built-in and has no memory limit, so a
// server never runs it. It starts its own binary again, with no environment,
// and kills that child when a script overstays. A child serves one request at
// a time, and makes a fresh runtime for each session.
package interp

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// A frame is a kind, a 32-bit length and that many bytes.
type frameKind byte

const (
	// Requests. Each is answered by any number of frameMore, then frameDone or frameFailed.
	frameCheck frameKind = iota + 1 // a Spec, to be parsed only
	frameOpen                       // a Spec, whose runtime replaces the last
	frameCalls                      // the pairs to call it with

	frameMore   // pairs of results
	frameDone   // the last pairs of results
	frameFailed // a fault

	headerSize = 5
)

// newFrame starts a frame in buf, for writeFrame to finish.
func newFrame(buf []byte) []byte { return append(buf[:0], make([]byte, headerSize)...) }

func writeFrame(w io.Writer, kind frameKind, frame []byte) error {
	frame[0] = byte(kind)
	binary.LittleEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	_, err := w.Write(frame)
	return err
}

// readFrame returns the next frame's payload, in buf if that is large enough.
func readFrame(r io.Reader, buf []byte) (frameKind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[1:]))
	buf = slices.Grow(buf[:0], size)[:size]
	_, err := io.ReadFull(r, buf)
	return frameKind(header[0]), buf, err
}

func appendValue(dst []byte, v document.Value) []byte {
	return v.AppendPayload(append(dst, byte(v.Type())))
}

func cutPair(pairs []byte) (a, b document.Value, rest []byte) {
	a, size := document.ReadPayload(document.Type(pairs[0]), pairs[1:])
	pairs = pairs[1+size:]
	b, size = document.ReadPayload(document.Type(pairs[0]), pairs[1:])
	return a, b, pairs[1+size:]
}

// Spec says what a session runs. The phase decides what its pairs are:
//
//	Map       (document, its _id) gives a (key, value) for each emit
//	Reduce    (key, values)       gives (key, reduced and finalized value)
//	Function  (this, arguments)   gives (missing, result)
type Spec struct {
	Phase    lang.Phase
	Source   string
	Finalize string
	Scope    document.Doc
}

// mentions reports whether any of the session's code may contain word.
func (s Spec) mentions(word string) bool {
	return strings.Contains(s.Source, word) || strings.Contains(s.Finalize, word) || bytes.Contains(s.Scope, []byte(word))
}

func (s Spec) frame() []byte {
	return append(newFrame(nil), document.Build().Str("phase", string(s.Phase)).Str("source", s.Source).
		Str("finalize", s.Finalize).Object("scope", s.Scope).Doc()...)
}

func parseSpec(d document.Doc) Spec {
	return Spec{
		Phase: lang.Phase(d.Get("phase").Str()), Source: d.Get("source").Str(),
		Finalize: d.Get("finalize").Str(), Scope: d.Get("scope").Doc(),
	}
}
