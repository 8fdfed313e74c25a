package mrengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/tranchedb/tranche/internal/background"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// RunTask runs the shard part of the plan over in. It calls emit, on the
// calling goroutine, with rows sorted by key.
func (p *Plan) RunTask(ctx context.Context, in Input, emit func(Row) error) (err error) {
	defer recoverInto(&err)
	p.ctx.Context = ctx
	if err := p.compileTrim(); err != nil || !p.ReadsCollection() {
		return err
	}
	s := &p.shard
	if s.group != nil && s.group.onlyCounts && len(s.steps) == 0 && in.Count != nil {
		if n, known := in.Count(); known {
			return s.group.emitCount(n, p.env.Collation, emit)
		}
	}
	if s.group != nil || s.sort != nil && (!in.Sorted || p.Sort() == nil) {
		return p.runBlocking(ctx, in, emit)
	}
	return p.runStreaming(ctx, in, emit)
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		slog.Error("a task panicked", "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("a task failed on an internal fault: %v", cause)
	}
}

// A pacer counts the documents of a scan. Now and then it reports progress and notices cancellation.
type pacer struct {
	ctx      context.Context
	progress func(int64)
	docs     int64 // not yet reported
}

const (
	docsPerCheck  = 128
	docsPerReport = 32 * docsPerCheck
)

func (p *pacer) tick() error {
	if p.docs++; p.docs%docsPerCheck != 0 {
		return nil
	}
	return p.pause()
}

func (p *pacer) pause() error {
	if p.docs == docsPerReport {
		p.report()
	}
	return p.ctx.Err()
}

// pass counts a segment's documents at once.
func (p *pacer) pass(docs int) error {
	p.docs += int64(docs)
	p.report()
	return p.ctx.Err()
}

func (p *pacer) report() {
	if p.progress != nil && p.docs > 0 {
		p.progress(p.docs)
	}
	p.docs = 0
}

// errEnough ends a scan that has reached its limit.
var errEnough = errors.New("the task has enough rows")

// A stream is a task that emits rows as it scans.
type stream struct {
	pacer
	part *shardPart
	emit func(Row) error
	sent int64
	key  []byte
}

func (p *Plan) runStreaming(ctx context.Context, in Input, emit func(Row) error) error {
	s := &stream{pacer: pacer{ctx: ctx, progress: in.Progress}, part: &p.shard, emit: emit}
	defer s.report()
	visit := s.visit
	var segments *segmentReader
	if in.hasColumns() {
		if c := p.planColumns(); c != nil {
			segments = &segmentReader{columnPlan: c, pacer: &s.pacer}
			segments.consume = segments.fetching(s.send, nil)
		}
	}
	for _, split := range in.Splits {
		err := ctx.Err()
		if err == nil {
			err = segments.scanSplit(ctx, split, visit)
		}
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) visit(key []byte, d document.Doc) error {
	if err := s.tick(); err != nil {
		return err
	}
	return s.send(key, d)
}

func (s *stream) send(key []byte, d document.Doc) (err error) {
	for i := range s.part.steps { // none of which expands
		if d, err = s.part.steps[i].operator.(step).apply(d); err != nil || d == nil {
			return err
		}
	}
	if s.part.sort != nil {
		if s.key, err = s.part.sort.key(s.key[:0], key, d); err != nil {
			return err
		}
		key = s.key
	}
	if d, err = trimmed(s.part.trim, d); err != nil {
		return err
	}
	if err := s.emit(Row{Key: key, Doc: d}); err != nil {
		return err
	}
	if s.sent++; s.sent == s.part.limit {
		return errEnough
	}
	return nil
}

// A sink takes in one worker's documents, split by split, and gives them back as sorted rows.
type sink interface {
	visit(inputKey []byte, d document.Doc) error
	endSplit() error
	// sorted is called once, last. Its rows are valid until close.
	sorted() Rows
	close()
}

// A blockingTask is a sort or group. Its workers take splits from one queue.
//
// The first worker waits for nothing, so every
// task advances and the scheduler shares the cores among them. The others are
// helpers: for each split they queue for one of the engine's slots, which so go
// round the tasks that have work left.
type blockingTask struct {
	in      Input
	workers int
	// inRuns says that each split costs a group its own partial rows, unless the
	// same worker has just read the one that it adjoins.
	inRuns bool
	next   atomic.Int64 // the first split not yet taken
	// drained ends when every split is taken, and frees the helpers that wait.
	drained    context.Context
	setDrained context.CancelFunc
}

// A worker runs its own copy of the shard part. It starts with its first split.
type worker struct {
	pacer
	plan     *Plan
	sink     sink
	visit    visitor
	segments *segmentReader // nil without columns
	// Splits from first up to end have been scanned, and the sink is yet to be told of their end.
	first, end int
	rows       Rows
}

func (p *Plan) runBlocking(ctx context.Context, in Input, emit func(Row) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p.ctx.Context = ctx
	t := &blockingTask{in: in, workers: p.workersFor(in), inRuns: in.Adjoins != nil && p.shard.group != nil && p.shard.group.ordered}
	t.drained, t.setDrained = context.WithCancel(ctx)
	defer t.setDrained()

	workers := make([]*worker, t.workers)
	for i := range workers {
		workers[i] = &worker{pacer: pacer{ctx: ctx, progress: in.Progress}, plan: p}
		defer workers[i].close()
	}
	run := func(w *worker, slots chan struct{}) {
		work := func() {
			if err := w.run(t, slots); err != nil {
				fail(err)
			}
		}
		if len(in.Splits) > 1 {
			background.Run(work)
		} else { // too short to be worth a change of thread
			work()
		}
	}
	var helpers sync.WaitGroup
	for _, w := range workers[1:] {
		helpers.Go(func() { run(w, p.engine.helpers) })
	}
	run(workers[0], nil)
	helpers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	var runs []Rows
	drains := 0
	for _, w := range workers {
		if w.rows != nil {
			runs = append(runs, w.rows)
		}
		if s, ok := w.sink.(*groupSink); ok {
			drains += s.table.drains
		}
	}
	merged := rows.Merge(runs)
	defer merged.Close()
	if drains > 1 { // the rows of one drain have nothing left to combine
		return p.shard.group.emitPartials(ctx, merged, emit)
	}
	return rows.Each(ctx, rows.Slice(merged, 0, p.shard.limit), emit)
}

func (p *Plan) workersFor(in Input) int {
	n := max(1, min(len(in.Splits), 1+cap(p.engine.helpers)))
	if in.InColumns > 0 {
		// Folding fewer rows can take less time than merging another worker's groups.
		const rowsPerWorker = 256 << 10
		if c := p.planColumns(); c != nil && c.folds() {
			n = min(n, 1+int(in.InColumns/rowsPerWorker))
		}
	}
	return n
}

// take returns the next splits for a worker, or none. Runs of splits shrink as
// the work does, so that the workers still finish together.
func (t *blockingTask) take() (from, to int) {
	const longestRun = 8
	for {
		from = int(t.next.Load())
		left := len(t.in.Splits) - from
		if to = from + min(left, 1); t.inRuns {
			to = from + min(longestRun, (left+t.workers-1)/t.workers)
		}
		if t.next.CompareAndSwap(int64(from), int64(to)) {
			return from, to
		}
	}
}

// run scans splits until none is left. Only a helper has slots to wait for.
func (w *worker) run(t *blockingTask, slots chan struct{}) (err error) {
	defer recoverInto(&err)
	defer w.report()
	for more := true; more && err == nil; {
		more, err = w.scanNext(t, slots)
	}
	if err == nil {
		err = w.endSplit()
	}
	if err != nil {
		return w.clarify(t, err)
	}
	if w.sink != nil {
		w.rows = w.sink.sorted()
	}
	return nil
}

func (w *worker) scanNext(t *blockingTask, slots chan struct{}) (more bool, err error) {
	if slots != nil {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-t.drained.Done():
			return false, w.ctx.Err()
		}
	}
	from, to := t.take()
	if err := w.ctx.Err(); err != nil || from == to {
		t.setDrained()
		return false, err
	}
	if w.sink == nil {
		if err := w.start(slots != nil, t.in.hasColumns()); err != nil {
			return false, err
		}
	}
	for i := from; i < to; i++ {
		if !t.inRuns || i != w.end || i == 0 || !t.in.Adjoins(i) {
			if err := w.endSplit(); err != nil {
				return false, err
			}
			w.first = i
		}
		w.end = i + 1
		if err := w.segments.scanSplit(w.ctx, t.in.Splits[i], w.visit); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (w *worker) endSplit() error {
	if w.first == w.end {
		return nil
	}
	if err := w.sink.endSplit(); err != nil {
		return err
	}
	w.first = w.end
	return nil
}

// clarify returns a script's error as whole documents raise it, since it names
// the _id, which columns leave out.
func (w *worker) clarify(t *blockingTask, failure error) error {
	if w.segments == nil || w.plan.program == nil || w.ctx.Err() != nil {
		return failure
	}
	w.sink.close()
	w.sink, w.progress = nil, nil
	if w.start(false, false) != nil {
		return failure
	}
	for _, split := range t.in.Splits[w.first:w.end] {
		if err := split.Scan(w.ctx, w.visit); err != nil {
			return err
		}
	}
	return cmp.Or(w.sink.endSplit(), failure)
}

func (w *worker) start(fork, columns bool) (err error) {
	if fork {
		if w.plan, err = w.plan.fork(w.ctx); err != nil {
			return err
		}
		if err := w.plan.compileTrim(); err != nil {
			return err
		}
	}
	p := w.plan
	if s := &p.shard; s.group == nil {
		w.sink = s.sort.newSink(w.ctx, p, s.trim)
	} else if w.sink, err = s.group.newSink(w.ctx, p); err != nil {
		return err
	}
	next := push(w.ctx, p.shard.steps, w.sink.visit)
	w.visit = func(key []byte, d document.Doc) error {
		if err := w.tick(); err != nil {
			return err
		}
		return next(key, d)
	}
	if w.segments = nil; columns {
		w.segments = p.newSegmentReader(&w.pacer, w.sink)
	}
	return nil
}

func (w *worker) close() {
	if w.sink != nil {
		w.sink.close()
	}
}
