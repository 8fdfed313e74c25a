package dispatch

import "sync/atomic"

// Progress counts the work of a job as it runs. Work that is lost is taken off
// again, so a count may fall.
type Progress struct {
	// Map counts the documents of a scan of whole chunks.
	Map Phase
	// Reduce counts the bytes of partial results that go from shard to shard. A small job has none.
	Reduce Phase
	// Output counts the documents written to a collection. Its total is zero until it is known.
	Output Phase
	// Reruns counts the tasks that were run again because a shard's leader was lost.
	Reruns atomic.Int64
}

// Phase is how far one phase of a job has come.
type Phase struct{ Done, Total atomic.Int64 }

// add counts work, unless p is nil.
func (p *Phase) add(done, total int64) {
	if p != nil && (done != 0 || total != 0) {
		p.Done.Add(done)
		p.Total.Add(total)
	}
}
