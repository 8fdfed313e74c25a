package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// A codec is one of the compressors of OP_COMPRESSED.
type codec struct {
	id   byte
	name string
	// maxRatio is the most that the format can expand. A larger claim is refused
	// before anything is allocated, so a lie costs no more than the truth could.
	maxRatio int64
	// compress appends to dst.
	compress func(dst, src []byte) ([]byte, error)
	// decompress fills dst exactly or fails, and never produces more.
	decompress func(dst, src []byte) error
}

var codecs = []codec{
	{0, "noop", 1, appendPlain, copyPlain},
	{1, "snappy", 22, appendSnappy, decodeSnappy}, // 3 bytes copy 64
	{2, "zlib", 1032, appendZlib, decodeZlib},     // 2 bits copy 258 bytes
	{3, "zstd", 32 << 10, appendZstd, decodeZstd}, // 4 bytes fill a block of 128 KiB
}

// Compressors returns those of the compressors offered in a handshake that the
// server has, in the client's order of preference.
func Compressors(offered []string) []string {
	var agreed []string
	for _, name := range offered {
		known := slices.ContainsFunc(codecs, func(c codec) bool { return c.name == name })
		if known && !slices.Contains(agreed, name) {
			agreed = append(agreed, name)
		}
	}
	return agreed
}

// wrap appends what follows the header of an OP_COMPRESSED that holds plain.
func (c *codec) wrap(dst []byte, original opcode, plain []byte) ([]byte, error) {
	dst = le.AppendUint32(dst, uint32(original))
	dst = le.AppendUint32(dst, uint32(len(plain)))
	return c.compress(append(dst, c.id), plain)
}

// unwrap undoes wrap, and notes the codec for the reply.
func (r *Request) unwrap(b []byte) (original opcode, plain []byte, err error) {
	if len(b) < 9 {
		return 0, nil, r.fatal("OP_COMPRESSED ends before its data")
	}
	original, size, id, compressed := opcode(int32At(b)), int32At(b[4:]), b[8], b[9:]
	r.Legacy = original == opQuery
	i := slices.IndexFunc(codecs, func(c codec) bool { return c.id == id })
	if i < 0 {
		return 0, nil, r.fatal("compressor %d is unknown", id)
	}
	c := &codecs[i]
	switch {
	case size < 0 || size > MaxMessageSize-headerSize:
		return 0, nil, r.fatal("uncompressed size %d is not between 0 and %d", size, MaxMessageSize-headerSize)
	case int64(size) > c.maxRatio*int64(len(compressed)):
		return 0, nil, r.fatal("%d bytes of %s cannot hold the %d declared", len(compressed), c.name, size)
	}
	plain = make([]byte, size)
	if err := c.decompress(plain, compressed); err != nil {
		return 0, nil, r.fatal("cannot decompress a %s message: %v", c.name, err)
	}
	r.codec = c
	return original, plain, nil
}

var errWrongSize = errors.New("its size is not the one declared")

func appendPlain(dst, src []byte) ([]byte, error) { return append(dst, src...), nil }

func copyPlain(dst, src []byte) error {
	if copy(dst, src); len(dst) != len(src) {
		return errWrongSize
	}
	return nil
}

func appendSnappy(dst, src []byte) ([]byte, error) {
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
	encoded := s2.EncodeSnappy(dst[len(dst):cap(dst)], src)
	return dst[:len(dst)+len(encoded)], nil
}

func decodeSnappy(dst, src []byte) error {
	// The decoder would allocate whatever size the data itself declares.
	if size, err := snappy.DecodedLen(src); err != nil || size != len(dst) {
		return errWrongSize
	}
	_, err := snappy.Decode(dst, src)
	return err
}

var (
	zlibWriters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}
	zlibReaders sync.Pool // has no New, since a reader cannot be made without data
)

func appendZlib(dst, src []byte) ([]byte, error) {
	w := zlibWriters.Get().(*zlib.Writer)
	defer zlibWriters.Put(w)
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func decodeZlib(dst, src []byte) (err error) {
	r, reused := zlibReaders.Get().(io.Reader)
	if reused {
		err = r.(zlib.Resetter).Reset(bytes.NewReader(src), nil)
	} else {
		r, err = zlib.NewReader(bytes.NewReader(src))
	}
	if err != nil {
		return err
	}
	defer zlibReaders.Put(r)
	if _, err := io.ReadFull(r, dst); err != nil {
		return err
	}
	// Reading to the end also verifies the stream's checksum.
	extra, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	if extra > 0 {
		return errWrongSize
	}
	return err
}

// Used on whole messages, these are safe to share and start no goroutines.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	})
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	})
)

func appendZstd(dst, src []byte) ([]byte, error) {
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(src, dst), nil
}

func decodeZstd(dst, src []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	decoded, err := decoder.DecodeAll(src, dst[:0:len(dst)])
	if err != nil {
		return err
	}
	// The decoder may have moved to a buffer of its own, to have room to spare.
	return copyPlain(dst, decoded)
}
