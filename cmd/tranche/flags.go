package main

import (
	"fmt"
	"math"
	"net"

	"github.com/dustin/go-humanize"

	"github.com/tranchedb/tranche/internal/memory"
)

// byteSize is a flag such as 64MiB, within limits.
type byteSize struct{ bytes, least, most int64 }

func (s *byteSize) Type() string { return "size" }

func (s *byteSize) String() string { return humanize.IBytes(uint64(s.bytes)) }

func (s *byteSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil {
		return fmt.Errorf("write a size such as 64MiB")
	}
	if bytes < uint64(s.least) || bytes > uint64(s.most) {
		return fmt.Errorf("it must be from %s to %s", humanize.IBytes(uint64(s.least)), humanize.IBytes(uint64(s.most)))
	}
	s.bytes = int64(bytes)
	return nil
}

// memoryFlag defaults to one of so many parts of the machine's memory.
func memoryFlag(parts int64) *byteSize {
	const least = 64 << 20
	return &byteSize{max(memory.Machine()/parts/least, 1) * least, least, math.MaxInt64 >> 12}
}

// checkLoopback refuses an address that other machines could reach.
func checkLoopback(address string) error {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen %s is not of the form HOST:PORT: %w", address, err)
	}
	if !resolved.IP.IsLoopback() {
		return fmt.Errorf("refusing to listen on %s: Tranche has no authentication, so it binds only to loopback addresses such as 127.0.0.1", address)
	}
	return nil
}

func listen(address string) (net.Listener, error) {
	if err := checkLoopback(address); err != nil {
		return nil, err
	}
	return net.Listen("tcp", address)
}
