// Package wire is the server's side of MongoDB's wire protocol: it turns a
// stream of bytes into validated requests, and frames the replies.
//
// It reads OP_MSG, the OP_QUERY with which drivers open a connection, and
// either inside OP_COMPRESSED. It knows nothing of what commands mean.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// Limits on a request, the same as MongoDB's.
const (
	// MaxMessageSize bounds a message, both before and after decompression.
	MaxMessageSize = 48_000_000
	// MaxBatchSize bounds the number of documents in one list.
	MaxBatchSize = 100_000

	// maxCommandSize leaves room for a command around the largest document.
	maxCommandSize = document.MaxSize + 16<<10
	maxSequences   = 2
)

const (
	headerSize     = 16
	readBufferSize = 4 << 10

	// A message is given firstAllocation bytes on trust, and after that at most
	// growthFactor times what has arrived.
	firstAllocation = 64 << 10
	growthFactor    = 4
)

type opcode int32

const (
	opReply      opcode = 1
	opQuery      opcode = 2004
	opCompressed opcode = 2012
	opMsg        opcode = 2013
)

// A header starts every message. Its length counts the header too.
type header struct {
	length, id, responseTo int32
	opcode                 opcode
}

var le = binary.LittleEndian

func int32At(b []byte) int32 { return int32(le.Uint32(b)) }

func parseHeader(b []byte) header {
	return header{int32At(b), int32At(b[4:]), int32At(b[8:]), opcode(int32At(b[12:]))}
}

func (h header) put(b []byte) {
	le.PutUint32(b, uint32(h.length))
	le.PutUint32(b[4:], uint32(h.id))
	le.PutUint32(b[8:], uint32(h.responseTo))
	le.PutUint32(b[12:], uint32(h.opcode))
}

// Conn is one client's connection. One Read may run beside one Reply.
type Conn struct {
	in      *bufio.Reader
	out     io.Writer
	replies int32 // numbers them
}

// NewConn returns a connection over rw, which the caller still owns.
func NewConn(rw io.ReadWriter) *Conn {
	return &Conn{in: bufio.NewReaderSize(rw, readBufferSize), out: rw}
}

// Read returns the next request. An error means that the stream is unusable,
// and is io.EOF if the client closed it between two messages. What the client
// can still be told is reported in Request.Invalid instead.
func (c *Conn) Read() (*Request, error) {
	start, err := c.in.Peek(headerSize)
	if err != nil {
		if len(start) > 0 {
			err = truncated(err)
		}
		return nil, err
	}
	h := parseHeader(start)
	r := &Request{id: h.id, Size: headerSize}
	if h.length < headerSize || h.length > MaxMessageSize {
		r.Invalid = r.fatal("message length %d is not between %d and %d", h.length, headerSize, MaxMessageSize)
		return r, nil
	}
	message, err := c.readMessage(int(h.length))
	if err != nil {
		return nil, truncated(err)
	}
	r.Size = len(message)
	if r.Invalid = r.parse(h, message[headerSize:]); r.Invalid != nil {
		r.Body, r.Sequences = nil, nil
	}
	return r, nil
}

// readMessage reads size bytes into fresh memory, which grows as they arrive.
func (c *Conn) readMessage(size int) ([]byte, error) {
	var message []byte
	for len(message) < size {
		grown := make([]byte, min(size, max(firstAllocation, growthFactor*len(message))))
		if _, err := io.ReadFull(c.in, grown[copy(grown, message):]); err != nil {
			return nil, err
		}
		message = grown
	}
	return message, nil
}

func truncated(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// replyBuffers are shared, so that an idle connection holds none.
var replyBuffers = sync.Pool{New: func() any { return new(replyBuffer) }}

type replyBuffer struct{ plain, compressed []byte }

// Reply answers a request in its own opcode and compressor, with one write,
// and returns the number of bytes written. It writes nothing if the request
// wants no reply.
func (c *Conn) Reply(to *Request, body document.Doc) (written int, err error) {
	if to.NoReply {
		return 0, nil
	}
	if body.IsEmpty() {
		body = document.Empty()
	}
	h, prefix := header{responseTo: to.id, opcode: opMsg}, msgPrefix
	if to.Legacy {
		h.opcode, prefix = opReply, replyPrefix
	}
	if headerSize+len(prefix)+len(body) > MaxMessageSize {
		return 0, dberr.New(dberr.BSONObjectTooLarge, "a reply of %d bytes does not fit in a message of %d", len(body), MaxMessageSize)
	}

	buffer := replyBuffers.Get().(*replyBuffer)
	defer replyBuffers.Put(buffer)
	message := startMessage(buffer.plain)
	message = append(append(message, prefix...), body...)
	buffer.plain = message
	if to.codec != nil {
		plain := message[headerSize:]
		message = startMessage(buffer.compressed)
		if message, err = to.codec.wrap(message, h.opcode, plain); err != nil {
			return 0, fmt.Errorf("compressing a reply with %s: %w", to.codec.name, err)
		}
		buffer.compressed, h.opcode = message, opCompressed
	}
	c.replies++
	h.id, h.length = c.replies, int32(len(message))
	h.put(message)
	return c.out.Write(message)
}

// startMessage empties a buffer, and leaves room in it for a header.
func startMessage(buffer []byte) []byte { return append(buffer[:0], make([]byte, headerSize)...) }

// What stands between the header and the one document of a reply.
var (
	msgPrefix   = []byte{4: sectionBody} // no flags
	replyPrefix = []byte{16: 1, 19: 0}   // no flags, cursor or offset; one document
)
