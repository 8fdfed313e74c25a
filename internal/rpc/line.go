package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"

	"google.golang.org/grpc/mem"

	"github.com/tranchedb/tranche/internal/dberr"
)

// A line carries messages both ways between two goroutines, one at a time.
//
// Reads and writes travel on lines, not on gRPC. Its streams share a
// connection, so every message passes through a writer's and a reader's
// goroutine, and waking those takes longer than a point read does.
type line interface {
	// send has encoded m when it returns, so the sender may reuse its buffers.
	send(m message) error
	// receive makes m's fields point into a buffer of its own.
	receive(m message) error
	close()
}

// A socketLine has a connection to itself. Each message follows its length.
type socketLine struct {
	conn net.Conn
	in   *bufio.Reader
}

const lengthSize = 4

func newSocketLine(conn net.Conn) *socketLine {
	return &socketLine{conn, bufio.NewReaderSize(conn, 16<<10)}
}

func checkSize(size int) error {
	if size > maxMessage {
		return dberr.New(dberr.ExceededMemoryLimit, "a message of %d bytes between servers is larger than the limit of %d", size, maxMessage)
	}
	return nil
}

func (l *socketLine) send(m message) error {
	size := m.SizeVT()
	if err := checkSize(size); err != nil {
		return err
	}
	frame := mem.DefaultBufferPool().Get(lengthSize + size)
	defer mem.DefaultBufferPool().Put(frame)
	binary.BigEndian.PutUint32(*frame, uint32(size))
	_, err := m.MarshalToSizedBufferVT(*frame)
	if err == nil {
		_, err = l.conn.Write(*frame)
	}
	return err
}

func (l *socketLine) receive(m message) error {
	length, err := l.in.Peek(lengthSize)
	if err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(length))
	if err := checkSize(size); err != nil {
		return err
	}
	frame := make([]byte, lengthSize+size)
	if _, err := io.ReadFull(l.in, frame); err != nil {
		return err
	}
	return m.UnmarshalVTUnsafe(frame[lengthSize:])
}

func (l *socketLine) close() { _ = l.conn.Close() } // nothing more is owed to the other end

// A channelLine joins two roles in one process.
type channelLine struct {
	in     <-chan []byte
	out    chan<- []byte
	ctx    context.Context // ends when either end closes
	cancel context.CancelFunc
}

func newChannelLines(ctx context.Context) (a, b *channelLine) {
	const ahead = 4 // reports of progress that nobody is reading yet
	there, back := make(chan []byte, ahead), make(chan []byte, ahead)
	ctx, cancel := context.WithCancel(ctx)
	return &channelLine{back, there, ctx, cancel}, &channelLine{there, back, ctx, cancel}
}

func (l *channelLine) send(m message) error {
	data := make([]byte, m.SizeVT())
	if _, err := m.MarshalToSizedBufferVT(data); err != nil {
		return err
	}
	select {
	case l.out <- data:
		return nil
	case <-l.ctx.Done():
		return net.ErrClosed
	}
}

func (l *channelLine) receive(m message) error {
	select {
	case data := <-l.in:
		return m.UnmarshalVTUnsafe(data)
	case <-l.ctx.Done():
		if len(l.in) > 0 { // an error that was sent before the close
			return m.UnmarshalVTUnsafe(<-l.in)
		}
		return io.EOF
	}
}

func (l *channelLine) close() { l.cancel() }
