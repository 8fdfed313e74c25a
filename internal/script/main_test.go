package script

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	goleak.VerifyTestMain(m)
}

const (
	firstValue = `function(key, values) { return values[0]; }`
	sumValues  = `function(key, values) { return Array.sum(values); }`
)

func newHost(t testing.TB, o Options) *Host {
	h := NewHost(o)
	t.Cleanup(h.Close)
	return h
}

func docs(texts ...string) (all []document.Doc) {
	for _, text := range texts {
		all = append(all, document.MustParseJSON(text))
	}
	return all
}

// inBothTiers runs test with the compiler on and off.
func inBothTiers(t *testing.T, o Options, test func(t *testing.T, h *Host)) {
	for name, interpret := range map[string]bool{"compiled": false, "interpreted": true} {
		t.Run(name, func(t *testing.T) {
			o.Interpret = interpret
			test(t, newHost(t, o))
		})
	}
}

// emits returns what map emits, a pair to a line, and how many calls were interpreted.
func emits(ctx context.Context, p *Program, input []document.Doc) (lines []string, interpreted int64, err error) {
	m, err := p.NewMapper(ctx, func(key, value document.Value) error {
		lines = append(lines, fmt.Sprintf("%v %v", key, value))
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	defer m.Close()
	for _, d := range input {
		if err := m.Map(d); err != nil {
			return nil, m.interpreted, err
		}
	}
	if err := m.Flush(); err != nil {
		return nil, m.interpreted, err
	}
	return lines, m.interpreted, nil
}

// run returns a job's results as "key value; ...", in the order in which the keys were first emitted.
func run(ctx context.Context, h *Host, job Job, input []document.Doc) (string, error) {
	p, err := h.Compile(ctx, job)
	if err != nil {
		return "", err
	}
	var keys []document.Value
	groups := map[string]accum.State{}
	id := func(key document.Value) string { return string(document.AppendKey(nil, key, nil)) }
	m, err := p.NewMapper(ctx, func(key, value document.Value) error {
		if groups[id(key)] == nil {
			keys, groups[id(key)] = append(keys, key.Clone()), p.NewValues()
		}
		return groups[id(key)].Add(value)
	})
	if err != nil {
		return "", err
	}
	defer m.Close()
	for _, d := range input {
		if err := m.Map(d); err != nil {
			return "", err
		}
	}
	if err := m.Flush(); err != nil {
		return "", err
	}
	values := make([]document.Value, len(keys))
	for i, key := range keys {
		if values[i], err = groups[id(key)].Result(); err != nil {
			return "", err
		}
	}
	return reduceAll(ctx, p, keys, values)
}

func reduceAll(ctx context.Context, p *Program, keys, values []document.Value) (string, error) {
	var rows []string
	r, err := p.NewReducer(ctx, func(key, value document.Value) error {
		rows = append(rows, fmt.Sprintf("%v %v", key, value))
		return nil
	})
	if err != nil {
		return "", err
	}
	defer r.Close()
	for i, key := range keys {
		if err := r.Reduce(key, values[i]); err != nil {
			return "", err
		}
	}
	err = r.Flush()
	return strings.Join(rows, "; "), err
}
