package powerloss

import (
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// capacity is small, because members set a share of it aside as ballast.
const capacity = 1 << 20

// A disk is a file system in memory that shows the syncs of write-ahead logs
// to the test, and reports the free space that the test sets.
type disk struct {
	*vfs.MemFS
	full *atomic.Bool
	// aroundSync must call the sync that it is given.
	aroundSync func(sync func() error) error
}

func (d disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free := uint64(capacity / 2)
	if d.full.Load() {
		free = capacity / 100
	}
	return vfs.DiskUsage{TotalBytes: capacity, AvailBytes: free, UsedBytes: capacity - free}, nil
}

func (d disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.MemFS.Create(name, category)
	return d.watched(name, f), err
}

func (d disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.MemFS.ReuseForWrite(old, name, category)
	return d.watched(name, f), err
}

func (d disk) watched(name string, f vfs.File) vfs.File {
	if f == nil || !strings.HasSuffix(name, ".log") {
		return f
	}
	return logFile{f, d}
}

type logFile struct {
	vfs.File
	disk disk
}

func (f logFile) Sync() error     { return f.disk.aroundSync(f.File.Sync) }
func (f logFile) SyncData() error { return f.disk.aroundSync(f.File.SyncData) }

// A socket is a listener that can be unplugged before its server closes it.
type socket struct {
	net.Listener
	closed chan struct{}
	once   sync.Once

	mu          sync.Mutex
	unplugged   bool
	connections []net.Conn
}

// plugInto returns a socket on a port that stays reserved when the socket is closed.
func plugInto(port *net.TCPListener) (*socket, error) {
	file, err := port.File()
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	return &socket{Listener: listener, closed: make(chan struct{})}, errors.Join(err, file.Close())
}

func (s *socket) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unplugged {
		return conn, conn.Close()
	}
	s.connections = append(s.connections, conn)
	return conn, nil
}

// unplug ends the socket's connections, and from now on each new one at once.
func (s *socket) unplug() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unplugged = true
	for _, conn := range s.connections {
		_ = conn.Close() // its server may have closed it already
	}
}

func (s *socket) Close() error {
	defer s.once.Do(func() { close(s.closed) })
	return s.Listener.Close()
}
