package dispatch

import (
	"bytes"
	"context"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine"
)

// MaxViewDepth bounds how many views, or joins, a read can pass through.
const MaxViewDepth = 20

// ErrTooDeep is the error past MaxViewDepth.
var ErrTooDeep = dberr.New(dberr.ViewDepthLimitExceeded, "views and joins are nested more than %d deep, or form a cycle", MaxViewDepth)

// Resolve turns a query on a namespace into one on the collection under any
// views, with its collation settled. The route is nil if that does not exist.
func (c *Cluster) Resolve(ctx context.Context, namespace string, q mrengine.Query) (*Route, mrengine.Query, error) {
	for range MaxViewDepth {
		route, err := c.Route(ctx, namespace)
		if err != nil || route == nil || !route.IsView() {
			q.Collation = route.collation(q.Collation)
			return route, q, err
		}
		if given, _ := collation.Normalize(q.Collation); !q.Collation.IsEmpty() && !bytes.Equal(given, route.DefaultCollation()) {
			return nil, q, dberr.New(dberr.OptionNotSupportedOnView, "a query cannot override the collation of the view %s", namespace)
		}
		if q.Collation = route.DefaultCollation(); q.Collation == nil {
			q.Collation = document.Build().Str("locale", "simple").Doc()
		}
		var stages document.Doc
		namespace, stages = route.View()
		q.Pipeline = document.Build().ResetArray().Concat(stages).Concat(q.Pipeline).Doc()
	}
	return nil, q, ErrTooDeep
}
