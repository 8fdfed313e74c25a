package member

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/replica"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Digests shows that members agree. A log entry makes each one take a snapshot
// at the same place in the log and hash it in the background. Only the latest is kept.
type Digests struct {
	mu      sync.Mutex
	group   *replica.Group // nil while the member opens or closes
	latest  *digest
	hashing sync.WaitGroup
}

type digest struct {
	token  uint64
	cancel context.CancelFunc
	done   chan struct{} // closed once sum and err are set
	sum    uint64
	err    error
}

func (ds *Digests) attach(group *replica.Group) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.group = group; ds.latest != nil {
		ds.latest.cancel()
	}
}

func (ds *Digests) detach() {
	ds.attach(nil)
	ds.hashing.Wait()
}

// Take starts a digest. The machine calls it while it applies the entry.
func (ds *Digests) Take(token uint64) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.group == nil {
		return
	}
	store, err := ds.group.Acquire()
	if err != nil { // the member is closing
		return
	}
	if ds.latest != nil {
		ds.latest.cancel()
	}
	ctx, cancel := context.WithCancel(context.Background())
	d, snapshot := &digest{token: token, cancel: cancel, done: make(chan struct{})}, store.DB.NewSnapshot()
	ds.latest = d
	ds.hashing.Go(func() {
		d.sum, d.err = hashMachineKeys(ctx, snapshot)
		d.err = errors.Join(d.err, snapshot.Close())
		store.Release()
		close(d.done)
	})
}

func hashMachineKeys(ctx context.Context, r pebble.Reader) (uint64, error) {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: []byte{1}})
	if err != nil {
		return 0, err
	}
	hash := xxhash.New()
	var row []byte
	for valid := it.First(); valid && ctx.Err() == nil; valid = it.Next() {
		row = binary.AppendUvarint(row[:0], xxhash.Sum64(it.Value()))
		_, _ = hash.Write(rpc.AppendRow(row, it.Key(), nil)) // a hash takes everything
	}
	return hash.Sum64(), errors.Join(ctx.Err(), it.Close())
}

// Digest implements rpc.MemberServer.
func (m *Member) Digest(ctx context.Context, request *rpc.DigestRequest) (*rpc.DigestReply, error) {
	const catchUp = 10 * time.Second
	ds := m.machine.Digests()
	for start := time.Now(); time.Since(start) < catchUp; {
		ds.mu.Lock()
		d := ds.latest
		ds.mu.Unlock()
		if d != nil && d.token == request.Token {
			select {
			case <-d.done:
				return &rpc.DigestReply{Digest: d.sum}, d.err
			case <-ctx.Done():
			}
		}
		if err := rpc.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, dberr.New(dberr.OperationFailed, "the member has not caught up with its leader after %v, or another check has begun", catchUp)
}
