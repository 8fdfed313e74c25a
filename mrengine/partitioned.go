package mrengine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/mrengine/internal/rows"
)

// A partitionedJoin finds the matches of a lookup whose input and collection
// are both large. It reads each once:
//
//  1. The input goes to one tape, and its probes, the values to match, to another.
//  2. The collection goes to a tape for each partition of those values' hashes.
//  3. A partition's probes are hashed in memory, and its documents are matched
//     against them. It is the probes that are held, so that no value in the
//     collection can be too frequent.
//  4. The matches are sorted back into the order of the input.
type partitionedJoin struct {
	*joining
	seed          maphash.Seed
	input, probes *Tape
	sorter        *rows.Sorter // keyed by the positions of the input and of the match

	found    *rows.Peeker
	position uint64 // of the next input
}

const (
	maxPartitions = 16
	probeOverhead = 64
)

// partition takes over the rest of the input, the present batch included.
func (j *joining) partition() error {
	e := j.plan.engine
	p := &partitionedJoin{joining: j, seed: maphash.MakeSeed(), input: e.NewTape(), probes: e.NewTape(), sorter: rows.NewSorter(&j.plan.ctx, e.budget, 0)}
	j.partitioned = p
	size, err := p.readInput()
	if err != nil {
		return err
	}
	room := max(e.budget.Limit()/4, probeOverhead)
	parts := make([]*Tape, min(1+size/room, maxPartitions))
	for i := range parts {
		parts[i] = e.NewTape()
		defer parts[i].Close()
	}
	err = p.readCollection(parts)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = p.match(parts, i, int(room))
	}
	j.in.Close()
	j.in, j.unread, j.end, p.found = p.input.All(), nil, nil, rows.Peeking(p.sorter.Sorted())
	return err
}

// hashable reports whether the values of the present input can be found by their keys.
func (p *partitionedJoin) hashable() bool {
	return len(p.values) > 0 && !slices.ContainsFunc(p.values, func(v document.Value) bool { return v.Type() == document.TypeArray })
}

// readInput returns the memory that all the probes would take.
func (p *partitionedJoin) readInput() (size int64, err error) {
	var position [8]byte
	n := uint64(0)
	add := func(row Row) error {
		binary.BigEndian.PutUint64(position[:], n)
		n++
		_, err := p.bind(row.Doc)
		if err == nil && p.hashable() {
			for _, v := range p.values {
				key := p.foreign.keyOf(v)
				size, err = size+int64(len(key)+probeOverhead), cmp.Or(err, p.probes.Add(Row{Key: key, Doc: position[:]}))
			}
		}
		return cmp.Or(err, p.input.Add(Row{Doc: row.Doc}))
	}
	for rest := p.batch; len(rest) > 0 && err == nil; {
		var row Row
		row.Doc, rest = document.Cut(rest)
		err = add(row)
	}
	if err == nil && p.end == nil {
		err = rows.Each(&p.plan.ctx, p.in, add)
	} else if err == nil && !errors.Is(p.end, io.EOF) {
		err = p.end
	}
	return size, err
}

func (p *partitionedJoin) partOf(key []byte, parts int) int {
	return int(maphash.Bytes(p.seed, key) % uint64(parts))
}

func (p *partitionedJoin) readCollection(parts []*Tape) error {
	var position [8]byte
	n := uint64(0)
	return p.plan.each(p.collection, newPipeline().Doc(), func(d document.Doc) error {
		binary.BigEndian.PutUint64(position[:], n)
		n++
		var wanted [maxPartitions]bool
		err := p.foreign.eachKey(d, func(key []byte) { wanted[p.partOf(key, len(parts))] = true })
		for i := 0; i < len(parts) && err == nil; i++ {
			if wanted[i] {
				err = parts[i].Add(Row{Key: position[:], Doc: d})
			}
		}
		return err
	})
}

// match joins one partition, in several passes if its probes take more than room.
func (p *partitionedJoin) match(parts []*Tape, part, room int) error {
	account := p.plan.engine.budget.Account()
	defer account.Release()
	inputs, size := map[string][]byte{}, 0 // their positions, by key
	var key []byte
	pass := func() error {
		defer func() { inputs, size = map[string][]byte{}, 0 }()
		account.Hold(size) // which makes the sorter spill sooner
		return rows.Each(&p.plan.ctx, parts[part].All(), func(row Row) (err error) {
			failure := p.foreign.eachKey(row.Doc, func(value []byte) {
				for rest := inputs[string(value)]; len(rest) > 0 && err == nil; rest = rest[8:] {
					key = append(append(key[:0], rest[:8]...), row.Key...)
					err = p.sorter.Add(Row{Key: key, Doc: row.Doc})
				}
			})
			return cmp.Or(failure, err)
		})
	}
	err := rows.Each(&p.plan.ctx, p.probes.All(), func(probe Row) error {
		if p.partOf(probe.Key, len(parts)) != part {
			return nil
		}
		inputs[string(probe.Key)] = append(inputs[string(probe.Key)], probe.Doc...)
		if size += len(probe.Key) + probeOverhead; size < 2*room {
			return nil
		}
		return pass()
	})
	if err != nil || size == 0 {
		return err
	}
	return pass()
}

// next returns the matches of the next input, or false if they must be found another way.
func (p *partitionedJoin) next(matches []document.Doc) (_ []document.Doc, known bool, _ error) {
	p.position++
	var arena rows.Arena
	for last := uint64(1<<64 - 1); ; p.found.Take() {
		row, ok, err := p.found.Peek()
		if err != nil {
			return nil, false, err
		}
		if !ok || binary.BigEndian.Uint64(row.Key) >= p.position {
			break
		}
		if at := binary.BigEndian.Uint64(row.Key[8:]); at != last && arena.Size() <= MaxRowSize {
			matches, last = append(matches, arena.Copy(row.Doc)), at
		}
	}
	if !p.hashable() || arena.Size() > MaxRowSize {
		return matches, false, nil
	}
	matches, err := p.foreign.confirm(matches, 0, p.values)
	return matches, true, err
}

func (p *partitionedJoin) close() {
	p.input.Close()
	p.probes.Close()
	p.sorter.Close()
}
