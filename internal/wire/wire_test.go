package wire

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	wm "go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	requestID             = 77
	legacyQuery wm.OpCode = 2004 // the driver deprecates its own name for it
)

var (
	insert = document.Build().Str("insert", "c").Str("$db", "shop").Doc()
	hello  = document.Build().Int("isMaster", 1).Doc()
	one    = document.Build().Int("_id", 1).Doc()
	two    = document.Build().Int("_id", 2).Doc()

	compressors = []wm.CompressorID{wm.CompressorNoOp, wm.CompressorSnappy, wm.CompressorZLib, wm.CompressorZstd}
)

func padded(n int) document.Doc {
	return document.Build().Concat(insert).Str("pad", strings.Repeat("x", n)).Doc()
}

func frame(op wm.OpCode, parts ...[]byte) []byte {
	payload := slices.Concat(parts...)
	return append(wm.AppendHeader(nil, int32(headerSize+len(payload)), requestID, 0, op), payload...)
}

func msg(flags wm.MsgFlag, sections ...[]byte) []byte {
	return frame(wm.OpMsg, wm.AppendMsgFlags(nil, flags), slices.Concat(sections...))
}

func body(d []byte) []byte { return append(wm.AppendMsgSectionType(nil, wm.SingleDocument), d...) }

func sequence(name string, docs ...document.Doc) []byte {
	contents := append([]byte(name+"\x00"), slices.Concat(docs...)...)
	return append(le.AppendUint32(wm.AppendMsgSectionType(nil, wm.DocumentSequence), uint32(4+len(contents))), contents...)
}

func query(namespace string, docs ...document.Doc) []byte {
	b := wm.AppendQueryFullCollectionName(wm.AppendQueryFlags(nil, wm.SecondaryOK), namespace)
	return frame(legacyQuery, wm.AppendQueryNumberToReturn(wm.AppendQueryNumberToSkip(b, 0), -1), slices.Concat(docs...))
}

func checksummed(sections ...[]byte) []byte {
	m := msg(wm.ChecksumPresent, append(sections, make([]byte, 4))...)
	m = m[:len(m)-4]
	return le.AppendUint32(m, crc32.Checksum(m, crc32.MakeTable(crc32.Castagnoli)))
}

func compressed(t testing.TB, id wm.CompressorID, message []byte) []byte {
	_, _, _, op, plain, _ := wm.ReadHeader(message)
	data, err := driver.CompressPayload(plain, driver.CompressionOpts{Compressor: id, ZlibLevel: 9, ZstdLevel: wm.DefaultZstdLevel})
	if err != nil {
		t.Fatal(err)
	}
	b := wm.AppendCompressedUncompressedSize(wm.AppendCompressedOriginalOpCode(nil, op), int32(len(plain)))
	return frame(wm.OpCompressed, wm.AppendCompressedCompressorID(b, id), data)
}

// patched returns a message with the int32 at offset replaced.
func patched(message []byte, offset, value int) []byte {
	message = bytes.Clone(message)
	le.PutUint32(message[offset:], uint32(value))
	return message
}

const uncompressedSizeOffset = headerSize + 4

// socket counts reads and keeps each write.
type socket struct {
	in     io.Reader
	reads  int
	writes [][]byte
}

func (s *socket) Read(b []byte) (int, error) {
	s.reads++
	return s.in.Read(b)
}

func (s *socket) Write(b []byte) (int, error) {
	s.writes = append(s.writes, bytes.Clone(b))
	return len(b), nil
}

func connect(messages ...[]byte) (*Conn, *socket) {
	s := &socket{in: bytes.NewReader(slices.Concat(messages...))}
	return NewConn(s), s
}

func mustRead(t testing.TB, c *Conn) *Request {
	t.Helper()
	r, err := c.Read()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// decodeReply reads a reply as the driver does.
func decodeReply(t testing.TB, message []byte) (op wm.OpCode, id wm.CompressorID, doc []byte) {
	t.Helper()
	length, _, responseTo, op, b, _ := wm.ReadHeader(message)
	if int(length) != len(message) || responseTo != requestID {
		t.Fatalf("reply of %d bytes has length %d and answers %d", len(message), length, responseTo)
	}
	if op == wm.OpCompressed {
		var size int32
		var err error
		op, b, _ = wm.ReadCompressedOriginalOpCode(b)
		size, b, _ = wm.ReadCompressedUncompressedSize(b)
		id, b, _ = wm.ReadCompressedCompressorID(b)
		if b, err = driver.DecompressPayload(b, driver.CompressionOpts{Compressor: id, UncompressedSize: size}); err != nil {
			t.Fatal(err)
		}
	}
	prefix := wm.AppendMsgSectionType(wm.AppendMsgFlags(nil, 0), wm.SingleDocument)
	if op == wm.OpReply {
		prefix = wm.AppendReplyNumberReturned(wm.AppendReplyStartingFrom(wm.AppendReplyCursorID(wm.AppendReplyFlags(nil, 0), 0), 0), 1)
	}
	doc, ok := bytes.CutPrefix(b, prefix)
	if !ok {
		t.Fatalf("reply does not start with %x", prefix)
	}
	return op, id, doc
}

type exchange struct {
	message []byte
	want    Request
}

func exchanges() map[string]exchange {
	plain := Request{Body: insert, Database: "shop"}
	with := func(sequences ...Sequence) Request {
		return Request{Body: insert, Database: "shop", Sequences: sequences}
	}
	handshake := Request{Body: hello, Database: "admin", Legacy: true}
	wrapped := document.Build().Object("$query", hello).Object("$readPreference", one).Doc()
	return map[string]exchange{
		"body":           {msg(0, body(insert)), plain},
		"optional flag":  {msg(wm.ExhaustAllowed, body(insert)), plain},
		"no reply":       {msg(wm.MoreToCome, body(insert)), Request{Body: insert, Database: "shop", NoReply: true}},
		"checksum":       {checksummed(body(insert), sequence("a", one)), with(Sequence{"a", []document.Doc{one}})},
		"sequence first": {msg(0, sequence("a", one, two), body(insert)), with(Sequence{"a", []document.Doc{one, two}})},
		"empty sequence": {msg(0, body(insert), sequence("a")), with(Sequence{"a", []document.Doc{}})},
		"two sequences": {msg(0, body(insert), sequence("a", one), sequence("b", two)),
			with(Sequence{"a", []document.Doc{one}}, Sequence{"b", []document.Doc{two}})},
		"query":    {query("admin.$cmd", hello), handshake},
		"$query":   {query("admin.$cmd", wrapped), handshake},
		"selector": {query("admin.$cmd", hello, one), handshake},
	}
}

func TestExchange(t *testing.T) {
	all := exchanges()
	large := padded(300_000)
	all["large"] = exchange{msg(0, body(large)), Request{Body: large, Database: "shop"}}
	for name, e := range all {
		t.Run(name, func(t *testing.T) {
			checkExchange(t, e.message, wm.CompressorNoOp, e.want)
			for _, id := range compressors {
				checkExchange(t, compressed(t, id, e.message), id, e.want)
			}
		})
	}
}

func checkExchange(t *testing.T, message []byte, id wm.CompressorID, want Request) {
	t.Helper()
	c, s := connect(message, msg(0, body(one)))
	s.in = iotest.OneByteReader(s.in)
	r := mustRead(t, c)
	mustRead(t, c) // must not disturb r
	if _, err := c.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("after the last message: %v", err)
	}
	want.Size = len(message)
	got := Request{Body: r.Body, Sequences: r.Sequences, Database: r.Database, Legacy: r.Legacy, NoReply: r.NoReply, Size: r.Size, Invalid: r.Invalid, Fatal: r.Fatal}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%v: got %+v, want %+v", id, got, want)
	}

	written, err := c.Reply(r, want.Body)
	if want.NoReply {
		if written != 0 || err != nil || len(s.writes) != 0 {
			t.Errorf("answered a request that wants no reply: %d, %v", written, err)
		}
		return
	}
	if err != nil || len(s.writes) != 1 || written != len(s.writes[0]) {
		t.Fatalf("Reply = %d, %v, in %d writes", written, err, len(s.writes))
	}
	op, replyID, doc := decodeReply(t, s.writes[0])
	if (op == wm.OpReply) != want.Legacy || replyID != id || !bytes.Equal(doc, want.Body) {
		t.Errorf("%v: wrong reply, in %v and %v", id, op, replyID)
	}
}

func TestInvalid(t *testing.T) {
	deep := document.Build()
	for range document.MaxDepth {
		deep.OpenObject("a")
	}
	corrupt := document.Doc(patched(one, 4, 0x7070))
	good := msg(0, body(insert))
	for name, c := range map[string]struct {
		message []byte
		code    dberr.Code
	}{
		"no body":           {msg(0, sequence("a", one)), codeNoBody},
		"two bodies":        {msg(0, body(insert), body(insert)), codeTwoBodies},
		"no database":       {msg(0, body(one)), codeNoDatabase},
		"numeric database":  {msg(0, body(document.Build().Int("$db", 1).Doc())), dberr.TypeMismatch},
		"unknown section":   {msg(0, body(insert), []byte{2}), codeUnknownSection},
		"corrupt body":      {msg(0, body(corrupt)), dberr.InvalidBSON},
		"short body":        {msg(0, body(insert[:9])), dberr.InvalidBSON},
		"deep body":         {msg(0, body(deep.Doc())), dberr.Overflow},
		"large body":        {msg(0, body(padded(maxCommandSize))), dberr.BSONObjectTooLarge},
		"corrupt sequence":  {msg(0, body(insert), sequence("a", one, corrupt)), dberr.InvalidBSON},
		"short sequence":    {msg(0, body(insert), sequence("a", one)[:9]), dberr.ProtocolError},
		"negative sequence": {msg(0, body(insert), patched(sequence("a", one), 1, -1)), dberr.ProtocolError},
		"sequence name":     {msg(0, body(insert), sequence("\xff", one)), dberr.ProtocolError},
		"repeated sequence": {msg(0, body(insert), sequence("a"), sequence("a")), codeRepeatedSequence},
		"three sequences":   {msg(0, body(insert), sequence("a"), sequence("b"), sequence("c")), dberr.ProtocolError},
		"long sequence":     {msg(0, body(insert), sequence("a", bytes.Repeat(one, MaxBatchSize+1))), dberr.InvalidLength},
		"empty query":       {frame(legacyQuery), dberr.ProtocolError},
		"collection query":  {query("shop.c", one), dberr.UnsupportedOpQueryCommand},
		"corrupt query":     {query("admin.$cmd", corrupt), dberr.InvalidBSON},
		"corrupt selector":  {query("admin.$cmd", hello, corrupt), dberr.InvalidBSON},
	} {
		t.Run(name, func(t *testing.T) {
			conn, _ := connect(c.message, good)
			if r := mustRead(t, conn); !dberr.Is(r.Invalid, c.code) || r.Fatal || r.Body != nil {
				t.Errorf("got %v (fatal %t), want code %d and no body", r.Invalid, r.Fatal, c.code)
			}
			if r := mustRead(t, conn); !bytes.Equal(r.Body, insert) {
				t.Errorf("the next request is spoilt: %v", r.Invalid)
			}
		})
	}
}

func TestFatal(t *testing.T) {
	good := msg(0, body(padded(1000)))
	summed := checksummed(body(insert))
	messages := map[string][]byte{
		"short length":       patched(good, 0, headerSize-1),
		"negative length":    patched(good, 0, -1),
		"long length":        patched(good, 0, MaxMessageSize+1),
		"unknown opcode":     frame(wm.OpInsert, one),
		"no flags":           frame(wm.OpMsg),
		"unknown flag":       msg(1<<5, body(insert)),
		"wrong checksum":     patched(summed, len(summed)-4, 0),
		"no checksum":        msg(wm.ChecksumPresent),
		"empty compressed":   frame(wm.OpCompressed),
		"unknown compressor": frame(wm.OpCompressed, []byte{8: 9}),
		"compressed twice":   compressed(t, wm.CompressorZLib, compressed(t, wm.CompressorZLib, good)),
	}
	for _, id := range compressors {
		m, size := compressed(t, id, good), len(good)-headerSize
		for lie, declared := range map[string]int{"less": size - 1, "more": size + 1, "negative": -1, "too much": MaxMessageSize} {
			messages[id.String()+" declares "+lie] = patched(m, uncompressedSizeOffset, declared)
		}
		messages[id.String()+" cut short"] = frame(wm.OpCompressed, m[headerSize:len(m)-1])
	}
	for name, message := range messages {
		t.Run(name, func(t *testing.T) {
			c, s := connect(message)
			r := mustRead(t, c)
			if !r.Fatal || !dberr.Is(r.Invalid, dberr.ProtocolError) {
				t.Fatalf("got %v (fatal %t)", r.Invalid, r.Fatal)
			}
			if _, err := c.Reply(r, one); err != nil {
				t.Fatal(err)
			}
			if _, _, doc := decodeReply(t, s.writes[0]); !bytes.Equal(doc, one) {
				t.Errorf("reply holds %x", doc)
			}
		})
	}
}

func TestTruncated(t *testing.T) {
	message := msg(0, body(insert))
	for n := 1; n < len(message); n++ {
		c, _ := connect(message[:n])
		if _, err := c.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d bytes: %v", n, err)
		}
	}
}

func TestDeclaredSizesAreNotTrusted(t *testing.T) {
	const claim = MaxMessageSize - headerSize
	good := msg(0, body(insert))
	bomb := msg(0, body(padded(8<<20)))
	messages := [][]byte{patched(good, 0, claim)}
	for _, id := range compressors {
		messages = append(messages, patched(compressed(t, id, good), uncompressedSizeOffset, claim))
		if id == wm.CompressorNoOp {
			continue
		}
		honest := compressed(t, id, bomb)
		c, _ := connect(honest)
		if r := mustRead(t, c); r.Invalid != nil {
			t.Errorf("%v at its best ratio: %v", id, r.Invalid)
		}
		messages = append(messages, patched(honest, uncompressedSizeOffset, 100))
	}
	for i, message := range messages {
		c, _ := connect(message)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r, err := c.Read()
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 2<<20 || err == nil && !r.Fatal {
			t.Errorf("message %d: allocated %d bytes, error %v", i, spent, err)
		}
	}
}

func TestSmallRequestCost(t *testing.T) {
	message := msg(0, body(insert), sequence("documents", one))
	in := bytes.NewReader(nil)
	s := &socket{in: in}
	c := NewConn(s)
	const runs = 100
	allocations := testing.AllocsPerRun(runs-1, func() {
		in.Reset(message)
		if docs, err := mustRead(t, c).Documents("documents"); len(docs) != 1 {
			t.Fatal(err)
		}
	})
	if allocations > 2 || s.reads != runs {
		t.Errorf("%v allocations each, and %d reads for %d requests", allocations, s.reads, runs)
	}
}

func TestDocuments(t *testing.T) {
	holding := func(v document.Value) []byte { return body(document.Build().Concat(insert).Add("a", v).Doc()) }
	array := document.ArrayOf(document.Object(one), document.Object(two))
	long := document.ArrayOf(slices.Repeat([]document.Value{document.Object(one)}, MaxBatchSize+1)...)
	for name, c := range map[string]struct {
		message []byte
		code    dberr.Code
	}{
		"sequence":      {msg(0, body(insert), sequence("b"), sequence("a", one, two)), 0},
		"array":         {msg(0, holding(array)), 0},
		"both":          {msg(0, holding(array), sequence("a", one)), codeFieldAndSequence},
		"neither":       {msg(0, body(insert)), dberr.MissingField},
		"not an array":  {msg(0, holding(document.Object(one))), dberr.TypeMismatch},
		"not documents": {msg(0, holding(document.ArrayOf(document.Int(1)))), dberr.TypeMismatch},
		"too many":      {msg(0, holding(long)), dberr.InvalidLength},
	} {
		conn, _ := connect(c.message)
		docs, err := mustRead(t, conn).Documents("a")
		if c.code != 0 && !dberr.Is(err, c.code) || c.code == 0 && !reflect.DeepEqual(docs, []document.Doc{one, two}) {
			t.Errorf("%s: got %d documents and %v, want code %d", name, len(docs), err, c.code)
		}
	}
}

func TestReplyTooLarge(t *testing.T) {
	c, s := connect(msg(0, body(insert)))
	if _, err := c.Reply(mustRead(t, c), make(document.Doc, MaxMessageSize)); !dberr.Is(err, dberr.BSONObjectTooLarge) || len(s.writes) > 0 {
		t.Errorf("got %v after %d writes", err, len(s.writes))
	}
}

func TestCompressors(t *testing.T) {
	got := Compressors([]string{"zstd", "lz4", "snappy", "zstd", "zlib"})
	if want := []string{"zstd", "snappy", "zlib"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, e := range exchanges() {
		f.Add(e.message)
		for _, id := range compressors {
			f.Add(compressed(f, id, e.message))
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		c, _ := connect(stream)
		for {
			r, err := c.Read()
			if err != nil {
				return
			}
			if _, err := c.Reply(r, one); err != nil {
				t.Fatal(err)
			}
			if r.Fatal {
				return
			}
			if r.Invalid != nil {
				continue
			}
			docs := []document.Doc{r.Body}
			for _, s := range r.Sequences {
				docs = append(docs, s.Docs...)
			}
			for _, d := range docs {
				if err := document.Validate(d, document.MaxDepth); err != nil {
					t.Fatalf("accepted %x: %v", []byte(d), err)
				}
			}
		}
	})
}
