// Package mrengine plans and runs every read: find, count, distinct, aggregate
// and mapReduce all become a pipeline of stages.
//
// Plan parses a pipeline (stages.go), rewrites it (optimize.go) and cuts it in
// two (cut.go). The router and the shards each plan the same Query and reach
// the same cut. A task runs the first part over some input splits (task.go) and
// yields rows sorted by key. Merge interleaves the tasks' rows by comparing
// those keys, and runs the second part:
//
//	shard part ends in    a row's key is             the router then
//	a streaming stage     the input key              has natural order
//	a sort                sort key, input key        has sorted order
//	a group or mapReduce  group key, split's key     merges partial states
//
// The package knows no sockets or disks, only Split, Collections and SpillStore.
package mrengine

import (
	"cmp"
	"context"
	"runtime"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

type (
	// Row is a document and the bytes that order it. It is valid until the next row.
	Row = rows.Row
	// Rows is a stream of rows. Next returns io.EOF at the end.
	Rows = rows.Rows
	// SpillStore makes the temporary files for what does not fit in memory.
	SpillStore = rows.SpillStore
	// SpillFile is one such file. Close deletes it.
	SpillFile = rows.SpillFile
)

const (
	// MaxRowSize bounds a document between two stages, and so what one row,
	// one group or one window partition can take from a server.
	MaxRowSize = 128 << 20

	defaultMemory = 1 << 30
)

// Options configure an Engine.
type Options struct {
	Scripts *script.Host // nil refuses JavaScript
	Memory  int64        // bytes for the sorts and groups of all plans; zero is 1 GiB
	Workers int          // zero is one per core
	Spill   SpillStore   // nil makes passing Memory an error
}

// Engine holds what the plans of one server share. It is safe for concurrent use.
type Engine struct {
	scripts *script.Host
	budget  *rows.Budget
	// helpers has a slot for each goroutine that may work beside the tasks' own.
	helpers chan struct{}
}

// New returns an engine.
func New(o Options) *Engine {
	return &Engine{
		scripts: o.Scripts,
		budget:  rows.NewBudget(cmp.Or(o.Memory, defaultMemory), o.Spill),
		helpers: make(chan struct{}, cmp.Or(o.Workers, runtime.GOMAXPROCS(0))-1),
	}
}

// Split is one contiguous range of input. Different splits may be scanned concurrently.
type Split interface {
	// Scan visits documents by rising key, and returns visit's error.
	Scan(ctx context.Context, visit func(key []byte, d document.Doc) error) error
}

// Input is what one task reads.
type Input struct {
	Splits []Split // in key order
	// Sorted says that the splits, in turn, already yield the order of Plan.Sort.
	Sorted bool
	// Count, if not nil, returns the exact number of documents if that is known without a scan.
	Count func() (int64, bool)
	// Progress, if not nil, is told how many more documents were scanned, from any goroutine.
	Progress func(docs int64)
	// Adjoins, if not nil, reports whether split i starts just where the one before it ends.
	Adjoins func(i int) bool
	// InColumns is about how many documents there are, if their columns seem to be at hand.
	InColumns int64
}

func checkRowSize(what string, size int) error {
	if size > MaxRowSize {
		return dberr.New(dberr.ExceededMemoryLimit, "%s is larger than the limit of %d MiB", what, MaxRowSize>>20)
	}
	return nil
}
