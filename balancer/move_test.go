package balancer

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/tranchedb/tranche/internal/catalog"
)

// world is a catalog with one move, and two shards that note what they are told.
type world struct {
	mu        sync.Mutex
	record    *catalog.Move
	copyErr   error
	decideErr error
	told      map[string]catalog.Move_State
}

func (w *world) Copy(context.Context, *catalog.Move) error { return w.copyErr }

func (w *world) Decide(_ uint64, failure error) (*catalog.Move, error) {
	if w.decideErr == nil && w.record.State == catalog.Move_COPYING {
		if w.record.State = catalog.Move_COMMITTED; failure != nil {
			w.record.State = catalog.Move_ABORTED
		}
	}
	return w.record, w.decideErr
}

func (w *world) Conclude(_ context.Context, shard string, move *catalog.Move) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.told[shard] = move.State
	return nil
}

func (w *world) Forget(uint64) error {
	w.record = nil
	return nil
}

func TestShardsAreToldOnlyWhatTheCatalogHasRecorded(t *testing.T) {
	failure := errors.New("it failed")
	both := func(state catalog.Move_State) map[string]catalog.Move_State {
		return map[string]catalog.Move_State{"a": state, "b": state}
	}
	for name, test := range map[string]struct {
		run                func(context.Context, *catalog.Move, Ledger, Sides) error
		recorded           catalog.Move_State
		copyErr, decideErr error
		want               map[string]catalog.Move_State
	}{
		"the copy succeeds":                   {run: Carry, want: both(catalog.Move_COMMITTED)},
		"the copy fails":                      {run: Carry, copyErr: failure, want: both(catalog.Move_ABORTED)},
		"the decision's fate is unknown":      {run: Carry, decideErr: failure},
		"a new leader finds it copying":       {run: Settle, want: both(catalog.Move_ABORTED)},
		"a new leader finds it committed":     {run: Settle, recorded: catalog.Move_COMMITTED, want: both(catalog.Move_COMMITTED)},
		"a copy ends after it has been ended": {run: Carry, recorded: catalog.Move_ABORTED, want: both(catalog.Move_ABORTED)},
	} {
		w := &world{
			record:  &catalog.Move{Id: 1, From: "a", To: "b", State: test.recorded},
			copyErr: test.copyErr, decideErr: test.decideErr, told: map[string]catalog.Move_State{},
		}
		err := test.run(t.Context(), w.record.CloneVT(), w, w)
		if !maps.Equal(w.told, test.want) || (w.record == nil) != (test.want != nil) || errors.Is(err, failure) != (test.copyErr != nil || test.decideErr != nil) {
			t.Errorf("%s: the shards were told %v, the record is %v and the error %v", name, w.told, w.record, err)
		}
	}
}
