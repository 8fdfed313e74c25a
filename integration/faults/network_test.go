//go:build faults && linux

package faults

import (
	"net"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/testbed"
)

// A flow is one direction of a connection. Servers are named by the addresses that they advertise.
type flow struct {
	from, to string
	reply    bool // whether it was to that dialled from
}

// A network puts a proxy in front of every member, and holds back the flows that a partition cuts.
type network struct {
	running sync.WaitGroup
	census  census

	mu        sync.Mutex
	changed   *sync.Cond
	listeners []net.Listener
	behind    map[string]string // the address behind each proxy
	isCut     func(flow) bool   // nil without a partition
	resets    int               // a flow that is held back while this rises loses its connection
}

func newNetwork() *network {
	n := &network{behind: map[string]string{}, census: census{pids: map[string]int{}}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// advertise starts a proxy for a member, and returns its address.
func (n *network) advertise(listen string) (string, error) {
	address := testbed.FreeAddress()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", err
	}
	n.listeners, n.behind[address] = append(n.listeners, listener), listen
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.relay(conn, address, listen) })
		}
	})
	return address, nil
}

// partition replaces the present partition, if any. What that held back is
// delivered late, or with reset is lost along with its connection.
func (n *network) partition(isCut func(flow) bool, reset bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isCut = isCut; reset {
		n.resets++
	}
	n.changed.Broadcast()
}

// close waits for the connections, so the servers must have ended.
func (n *network) close() {
	n.partition(nil, true)
	for _, listener := range n.listeners {
		listener.Close()
	}
	n.running.Wait()
}

func (n *network) relay(client net.Conn, address, listen string) {
	defer client.Close()
	server, err := net.Dial("tcp", listen)
	if err != nil {
		return
	}
	defer server.Close()
	accepted := time.Now()
	dialler := sync.OnceValue(func() string { return n.census.diallerOf(client, accepted) })
	pump := func(to, from net.Conn, reply bool) {
		defer to.Close()
		identify := func() flow {
			if reply {
				return flow{from: address, to: dialler(), reply: true}
			}
			return flow{from: dialler(), to: address}
		}
		for buffer := make([]byte, 32<<10); ; {
			size, err := from.Read(buffer)
			if !n.await(identify) || err != nil {
				return
			}
			if _, err := to.Write(buffer[:size]); err != nil {
				return
			}
		}
	}
	var replies sync.WaitGroup
	replies.Go(func() { pump(client, server, true) })
	pump(server, client, false)
	replies.Wait()
}

// await waits for as long as a flow is cut, and reports whether its connection has survived.
func (n *network) await(identify func() flow) bool {
	n.mu.Lock()
	resets, whole := n.resets, n.isCut == nil
	n.mu.Unlock()
	if whole {
		return true
	}
	f := identify() // it is slow the first time, and must not hold up other flows
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.isCut != nil && n.isCut(f) && n.resets == resets {
		n.changed.Wait()
	}
	return n.resets == resets
}
