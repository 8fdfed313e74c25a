package replica

import (
	"encoding/binary"
	"fmt"
	"time"
)

// Term is a period in which at most one member leads.
type Term uint64

// Timestamp is a reading of a group's hybrid clock, laid out as a BSON
// timestamp: Unix seconds in the upper half and a counter in the lower. It
// rises with every entry, whatever the leaders' clocks do.
type Timestamp uint64

// Wall returns the second that t falls in.
func (t Timestamp) Wall() time.Time { return time.Unix(int64(t>>32), 0) }

// Entry is a committed proposal.
type Entry struct {
	Index uint64
	Time  Timestamp
	Data  []byte // read-only; it may be kept
}

// A command is a proposal as the log holds it:
//
//	version (1) | kind (1) | term (8) | proposer's Unix seconds (4) | data
type command struct {
	kind    commandKind
	term    Term // the term in which data was evaluated, and in no other may it apply
	seconds uint32
	data    []byte
}

type commandKind byte

const (
	kindData    commandKind = iota
	kindBarrier             // changes nothing; once it is applied, so is all before it
)

const (
	commandVersion    = 1
	commandHeaderSize = 14
)

func (c command) encode() []byte {
	b := make([]byte, 0, commandHeaderSize+len(c.data))
	b = append(b, commandVersion, byte(c.kind))
	b = binary.BigEndian.AppendUint64(b, uint64(c.term))
	b = binary.BigEndian.AppendUint32(b, c.seconds)
	return append(b, c.data...)
}

func decodeCommand(b []byte) (command, error) {
	if len(b) < commandHeaderSize || b[0] != commandVersion || commandKind(b[1]) > kindBarrier {
		return command{}, fmt.Errorf("header %x is of an unknown version; run a newer Tranche", b[:min(len(b), commandHeaderSize)])
	}
	return command{
		kind:    commandKind(b[1]),
		term:    Term(binary.BigEndian.Uint64(b[2:])),
		seconds: binary.BigEndian.Uint32(b[10:]),
		data:    b[commandHeaderSize:],
	}, nil
}

// after returns the command's timestamp, given that of the entry before it.
func (c command) after(previous Timestamp) Timestamp {
	return max(previous, Timestamp(c.seconds)<<32) + 1
}
