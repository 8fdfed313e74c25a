// Package hangup notices that the other end of a connection has gone while
// this end is busy with its request. A request that is answered quickly costs
// no goroutine, system call or change to a timer.
package hangup

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// tick is how often a connection in use is looked at. A request is watched once it has lasted through one.
const tick = 25 * time.Millisecond

// Conn is a connection on which one goroutine reads a request, and then works on it.
type Conn struct {
	net.Conn
	early []byte // what the watch read of the next request

	mu       sync.Mutex
	timer    *time.Timer
	ticking  bool
	fresh    bool          // a request has begun since the last tick
	gone     func()        // nil between requests
	watching chan struct{} // closed when the watch has stopped reading; nil if there is none
}

// Watch has gone called if the other end hangs up before the next Read.
func (c *Conn) Watch(gone func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gone, c.fresh = gone, true
	if c.timer == nil {
		c.timer = time.AfterFunc(tick, c.look)
	} else if !c.ticking {
		c.timer.Reset(tick)
	}
	c.ticking = true
}

func (c *Conn) look() {
	c.mu.Lock()
	if c.ticking = c.fresh; c.fresh {
		c.fresh = false
		c.timer.Reset(tick)
	}
	gone, done := c.gone, make(chan struct{})
	if c.ticking || gone == nil || c.watching != nil {
		c.mu.Unlock()
		return
	}
	c.watching = done
	c.mu.Unlock()
	defer close(done)
	var first [1]byte
	n, err := c.Conn.Read(first[:])
	if c.early = append(c.early, first[:n]...); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		gone()
	}
}

// Unwatch ends the watch. Once it returns, nothing more is called.
func (c *Conn) Unwatch() {
	c.mu.Lock()
	watching := c.watching
	c.gone, c.watching = nil, nil
	c.mu.Unlock()
	if watching != nil {
		_ = c.SetReadDeadline(time.Unix(1, 0)) // on a closed connection, the read has failed already
		<-watching
		_ = c.SetReadDeadline(time.Time{})
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.Unwatch(); len(c.early) > 0 {
		n := copy(p, c.early)
		c.early = c.early[n:]
		return n, nil
	}
	return c.Conn.Read(p)
}
