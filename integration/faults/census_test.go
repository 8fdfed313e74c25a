//go:build faults && linux

package faults

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tranchedb/tranche/internal/testbed"
)

// A census finds in /proc which server has dialled a connection. That is slow,
// so one count answers for every connection that was open when it began.
type census struct {
	mu      sync.Mutex
	pids    map[string]int
	taken   time.Time
	holders map[ports]string
}

// ports are those of a socket and of its peer, in hexadecimal.
type ports struct{ local, remote string }

// introduce makes the connections of a process that has just started recognizable.
func (c *census) introduce(p *testbed.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pids[p.Address], c.taken = p.PID(), time.Time{}
}

// diallerOf returns the server at the other end of a connection, or nothing if it has gone.
func (c *census) diallerOf(conn net.Conn, accepted time.Time) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.taken.After(accepted) {
		c.take()
	}
	port := func(address net.Addr) string { return fmt.Sprintf("%04X", address.(*net.TCPAddr).Port) }
	return c.holders[ports{port(conn.RemoteAddr()), port(conn.LocalAddr())}]
}

// take ignores errors, since processes and their files vanish at any time.
func (c *census) take() {
	c.taken, c.holders = time.Now(), map[ports]string{}
	holderOf := map[string]string{}
	for address, pid := range c.pids {
		dir := fmt.Sprintf("/proc/%d/fd/", pid)
		descriptors, _ := os.ReadDir(dir)
		for _, descriptor := range descriptors {
			file, _ := os.Readlink(dir + descriptor.Name())
			holderOf[file] = address
		}
	}
	const localColumn, remoteColumn, inodeColumn = 1, 2, 9
	table, _ := os.ReadFile("/proc/self/net/tcp")
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if holder := holderOf["socket:["+row[inodeColumn]+"]"]; holder != "" {
			_, local, _ := strings.Cut(row[localColumn], ":")
			_, remote, _ := strings.Cut(row[remoteColumn], ":")
			c.holders[ports{local, remote}] = holder
		}
	}
}
