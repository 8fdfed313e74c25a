package dispatch

import (
	"context"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/keyspace"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/query/update"
	"github.com/tranchedb/tranche/internal/rpc"
)

// Statement is an update, or a delete if Update is missing.
type Statement struct {
	Filter       document.Doc
	Update       document.Value
	ArrayFilters document.Doc
	// Collation is empty for the collection's.
	Collation document.Doc
	Sort      document.Doc
	Hint      document.Doc
	Multi     bool
	Upsert    bool
	Image     rpc.Statement_Image
	// Insert, if set, is what an upsert inserts. Vars, if set, replace the batch's.
	Insert, Vars document.Doc
	// Invalid fails the statement in its turn, without sending it.
	Invalid error
}

// A routed statement has been prepared for one collection.
type routed struct {
	Statement
	collection uint64
	env        *expr.Env
	filter     *query.Filter
	ranges     keyspace.Set // all that it could touch
	left       keyspace.Set // for a multi statement, what is not finished
	// begun says that a multi statement may have changed documents.
	begun bool
	// needsClaim says that a single statement cannot be left to one shard.
	needsClaim bool
}

// Run runs updates and deletes. An upsert creates the collection if need be.
func (c *Cluster) Run(ctx context.Context, w Write, statements []Statement) (_ []Outcome, err error) {
	d := c.deliver(ctx, w, len(statements))
	defer d.close()
	if d.route, err = c.Route(ctx, w.Namespace); err != nil {
		return nil, err
	}
	all := make([]routed, len(statements))
	for i, s := range statements {
		all[i].Statement = s
	}
	for d.pending() {
		r, sent, err := d.collect(all)
		if err == nil {
			err = d.send(r)
		}
		if err != nil {
			return nil, err
		}
		if done := d.noteResults(r, all); done < sent && d.pending() {
			if err := d.reroute(r); err != nil {
				return nil, err
			}
		}
	}
	return d.outcomes, nil
}

// collect makes a round of the next statements. A statement that cannot be
// part of a round ends it, or if it comes first is dealt with at once.
func (d *delivery) collect(all []routed) (r round, sent int, err error) {
	for i := d.next; i < len(all); i++ {
		s := &all[i]
		if d.outcomes[i].Done {
			continue
		}
		if d.route == nil && s.Upsert && s.Invalid == nil {
			if err := d.ensureRoute(); err != nil {
				return nil, 0, err
			}
		}
		failure := d.prepare(s)
		if failure != nil || d.route == nil {
			if d.Ordered && sent > 0 {
				break
			}
			if d.fail(i, failure); d.Ordered {
				break
			}
			continue
		}
		shares := d.route.Chunks.Divide(s.left)
		if !s.Multi && (s.needsClaim || len(shares) > 1) {
			if sent == 0 {
				err = d.runClaimed(i, s)
			}
			break
		}
		spans := len(shares) > 1 || s.Multi && s.Upsert
		if d.Ordered && spans && sent > 0 || !d.admits(r, shares[0].Shard) {
			break
		}
		for _, share := range shares {
			write, wire := d.to(&r, share.Shard), d.onWire(i, s)
			wire.Ranges = rpc.RangesOf(share.Ranges)
			write.Statements = append(write.Statements, wire)
		}
		if sent++; d.Ordered && spans {
			break
		}
	}
	return r, sent, err
}

// prepare finds the ranges of a statement on the present route, which may be nil.
func (d *delivery) prepare(s *routed) (err error) {
	switch {
	case s.Invalid != nil:
		return s.Invalid
	case d.route != nil && d.route.IsView():
		return d.route.CheckStored()
	case d.route != nil && s.collection == d.route.Id:
		return nil
	case s.begun:
		return errReplaced
	}
	s.env = &expr.Env{Ctx: d.ctx, Now: d.Now, Vars: d.Vars, Scripts: d.scripts}
	if s.Vars != nil {
		s.env.Vars = s.Vars
	}
	if s.env.Collation, err = collation.Parse(d.route.collation(s.Collation)); err != nil {
		return err
	}
	if s.filter, err = query.CompileFilter(s.Filter, s.env); err != nil {
		return err
	}
	if s.Upsert && s.filter.HasExpr() {
		return dberr.New(224, "the filter of an upsert cannot use $expr")
	}
	if d.route == nil || s.Multi { // otherwise the shard finds what is wrong with it
		u, err := s.compileUpdate()
		if s.Multi && u != nil && u.IsReplacement() {
			return dberr.New(dberr.FailedToParse, "a replacement cannot be applied to several documents")
		}
		if err != nil || d.route == nil {
			return err
		}
	}
	bounds := s.filter.Bounds(d.route.ShardKey, false)
	if s.Multi && s.Upsert && d.route.Sharded && !bounds.Point && !pinsKey(s.filter, d.route.ShardKey) {
		return dberr.New(dberr.ShardKeyNotFound, "an upsert of many documents needs the whole shard key %s in its filter", document.Doc(d.route.Key))
	}
	if s.ranges = bounds.Ranges; len(s.ranges) == 0 {
		s.ranges = pointAt(keyspace.Everything().Start) // no document is there, but the outcome can be
	}
	s.collection, s.left, s.needsClaim = d.route.Id, s.ranges, false
	return nil
}

// pinsKey reports whether filter gives a value to each field of key, or to an object that holds it.
func pinsKey(filter *query.Filter, key *query.Pattern) bool {
	return !slices.ContainsFunc(key.Fields(), func(field query.PatternField) bool {
		for path := range filter.Equalities() {
			if strings.HasPrefix(field.Path+".", path+".") {
				return false
			}
		}
		return true
	})
}

// pointAt returns the set that holds key alone.
func pointAt(key []byte) keyspace.Set {
	return keyspace.Set{{Start: key, End: append(key[:len(key):len(key)], 0)}}
}

// compileUpdate returns nil for a delete.
func (s *routed) compileUpdate() (*update.Update, error) {
	if s.Update.IsMissing() {
		return nil, nil
	}
	return update.Compile(s.Update, s.ArrayFilters, s.filter, s.env)
}

func (d *delivery) onWire(i int, s *routed) *rpc.Statement {
	wire := &rpc.Statement{
		Number: d.number(i), Filter: s.Filter, ArrayFilters: s.ArrayFilters, Collation: d.route.collation(s.Collation),
		Sort: s.Sort, Hint: s.Hint, Insert: s.Insert, Vars: s.Vars, Multi: s.Multi, Upsert: s.Upsert && !s.Multi, Image: s.Image,
	}
	if !s.Update.IsMissing() {
		wire.Update = document.Build().Add("u", s.Update).Doc()
	}
	return wire
}

// noteResults takes in a round's answers, and returns how many statements need not be routed again.
func (d *delivery) noteResults(r round, all []routed) (done int) {
	for _, p := range r {
		for _, result := range p.written.Results {
			i := d.position(result.Number)
			s := &all[i]
			switch {
			case s.Multi:
				s.left, s.begun = s.left.Subtract(rpc.SetOf(result.Finished)), true
				d.outcomes[i].add(result)
			case result.Claim != nil || result.Elsewhere:
				s.needsClaim = true
				done++
			default:
				d.outcomes[i].add(result)
				d.outcomes[i].Done = true
				done++
			}
		}
	}
	for _, p := range r {
		for _, wire := range p.write.Statements {
			i := d.position(wire.Number)
			s, o := &all[i], &d.outcomes[i]
			if s.Multi && p.written.Repeated {
				s.begun = true
			}
			if !s.Multi || o.Done || len(s.left) > 0 && o.Err == nil {
				continue
			}
			if done++; s.Upsert && o.Matched == 0 && o.Err == nil {
				s.Multi, s.left, s.begun = false, s.ranges, false
			} else {
				o.Done = true
			}
		}
	}
	return done
}

func (o *Outcome) add(result *rpc.Result) {
	o.Matched += result.Matched
	o.Modified += result.Modified
	o.Upserted, o.Image = result.Upserted, result.Image
	if o.Err == nil {
		o.Err = result.Error.Err()
	}
}
