//go:build faults && linux

package faults

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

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

	mu        sync.Mutex
	changed   *sync.Cond
	listeners []net.Listener
	behind    map[string]string // the address behind each proxy
	pids      map[string]int
	isCut     func(flow) bool // nil without a partition
	resets    int             // a flow that is held back while this rises loses its connection
}

func newNetwork() *network {
	n := &network{behind: map[string]string{}, pids: map[string]int{}}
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

// introduce makes the connections of a process that has just started recognizable.
func (n *network) introduce(p *testbed.Process) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pids[p.Address] = p.PID()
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
	var dialler string // guarded by n.mu, and looked up only once a partition needs it
	pump := func(to, from net.Conn, reply bool) {
		defer to.Close()
		isCut := func() bool {
			if dialler == "" {
				dialler = n.diallerOf(client)
			}
			if reply {
				return n.isCut(flow{from: address, to: dialler, reply: true})
			}
			return n.isCut(flow{from: dialler, to: address})
		}
		for buffer := make([]byte, 32<<10); ; {
			size, err := from.Read(buffer)
			if !n.await(isCut) || err != nil {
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
func (n *network) await(isCut func() bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	resets := n.resets
	for n.resets == resets && n.isCut != nil && isCut() {
		n.changed.Wait()
	}
	return n.resets == resets
}

// diallerOf returns the server that holds the other end of an accepted connection.
func (n *network) diallerOf(conn net.Conn) string {
	const localColumn, remoteColumn, inodeColumn = 1, 2, 9
	port := func(address net.Addr) string { return fmt.Sprintf(":%04X", address.(*net.TCPAddr).Port) }
	local, remote := port(conn.RemoteAddr()), port(conn.LocalAddr())
	table, _ := os.ReadFile("/proc/self/net/tcp") // without it the dialler is unknown
	for line := range strings.Lines(string(table)) {
		if !strings.Contains(line, local) {
			continue
		}
		row := strings.Fields(line)
		if !strings.HasSuffix(row[localColumn], local) || !strings.HasSuffix(row[remoteColumn], remote) {
			continue
		}
		for address, pid := range n.pids {
			if holds(pid, "socket:["+row[inodeColumn]+"]") {
				return address
			}
		}
	}
	return "unknown"
}

func holds(pid int, file string) bool {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, _ := os.ReadDir(dir) // a process that has ended holds nothing
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(dir + descriptor.Name()); target == file {
			return true
		}
	}
	return false
}
