package balancer

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/keyspace"
)

const chunkSize = 100

func span(start, end uint64) keyspace.Range {
	return keyspace.Range{Start: binary.BigEndian.AppendUint64(nil, start), End: binary.BigEndian.AppendUint64(nil, end)}
}

// parseCluster reads a picture such as "a:draining b:eu | a60 a70g@eu | pinned b10".
// First come the shards, each with its states and zones. Then come collections,
// with chunks written as shard, bytes, flags (growing, fixed, indivisible) and zone.
func parseCluster(t *testing.T, picture string) Cluster {
	var c Cluster
	sections := strings.Split(picture, "|")
	for word := range strings.FieldsSeq(sections[0]) {
		if word == "stopped" {
			c.Stopped = true
			continue
		}
		names := strings.Split(word, ":")
		s := Shard{Name: names[0]}
		states := map[string]*bool{"draining": &s.Draining, "unavailable": &s.Unavailable, "full": &s.Full, "busy": &s.Busy}
		for _, name := range names[1:] {
			if state := states[name]; state != nil {
				*state = true
			} else {
				s.Zones = append(s.Zones, name)
			}
		}
		c.Shards = append(c.Shards, s)
	}
	for id, section := range sections[1:] {
		c.Collections = append(c.Collections, parseCollection(t, uint64(id), section))
	}
	return c
}

func parseCollection(t *testing.T, id uint64, picture string) Collection {
	col := Collection{ID: id, ChunkSize: chunkSize}
	for word := range strings.FieldsSeq(picture) {
		if state := map[string]*bool{"pinned": &col.Pinned, "disabled": &col.Disabled}[word]; state != nil {
			*state = true
			continue
		}
		word, zone, _ := strings.Cut(word, "@")
		digits := strings.TrimRight(word[1:], "gfi")
		size, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		has := func(flag string) bool { return strings.Contains(word[1:], flag) }
		r := span(uint64(len(col.Chunks)), uint64(len(col.Chunks)+1))
		col.Chunks = append(col.Chunks, Chunk{Range: r, Shard: word[:1], Bytes: size, Growing: has("g"), Fixed: has("f"), Indivisible: has("i")})
		if last := len(col.Zones) - 1; last >= 0 && col.Zones[last].Name == zone && string(col.Zones[last].Range.End) == string(r.Start) {
			col.Zones[last].Range.End = r.End
		} else if zone != "" {
			col.Zones = append(col.Zones, Zone{r, zone})
		}
	}
	return col
}

func TestPlan(t *testing.T) {
	// An action is written as kind, collection[first:end], and the recipient.
	// The violation is that of the first collection.
	for _, c := range []struct {
		name, cluster, plan string
		violation           Cause
	}{
		{"no shards", "|", "", ""},
		{"past the size splits", "a | a100 a101 a500i", "split 0[1:2]", ""},
		{"stopped still splits", "stopped a b | a101 a90 a90 a1 a1", "split 0[0:1]", ChunksImbalance},
		{"disabled still splits", "a b:eu | disabled a101 a90@eu a1 a1", "split 0[0:1]", ""},
		{"a move waits for its split", "a b | a900", "split 0[0:1]", ChunksImbalance},
		{"a donor's split waits", "a b | a90 a150 a10 a10", "move 0[0:1] b", ChunksImbalance},
		{"but not for ever", "a b | a90 a201g", "move 0[0:1] b, split 0[1:2]", ChunksImbalance},
		{"another collection's does not", "a b | a90 a90 | disabled a150", "move 0[0:1] b, split 1[0:1]", ChunksImbalance},

		{"merge up to half the size", "a | a20 a30 a1 a0 a50", "merge 0[0:2], merge 0[2:4]", ""},
		{"no merge across boundaries", "a:eu b | a1 a1f a1@eu a1 b1", "", ""},
		{"a fixed boundary can start a merge", "a | a1 a1f a1", "merge 0[1:3]", ""},
		{"no merge while growing", "a | a1 a1g a1", "", ""},

		{"a gap of one size stays", "a b | a60 a60 b20", "", ""},
		{"a wider gap narrows", "a b | a60 a61 b20", "move 0[0:1] b", ChunksImbalance},
		{"the nearest fit moves", "a b | a90 a70 a10i b20", "move 0[1:2] b", ChunksImbalance},
		{"small neighbours go together", "a b | a30 a30 a30 a30 a80 a80", "move 0[0:3] b", ChunksImbalance},
		{"a giant that narrows nothing stays", "a b | a500i", "", ""},
		{"a giant that narrows moves", "a b | a500i a500i", "move 0[0:1] b", ChunksImbalance},
		{"a giant holds nobody up", "a b c | a900i b60 b60", "move 0[1:2] c", ChunksImbalance},
		{"moves run in parallel", "a b c d | a90 a90 a90 b90 b90", "move 0[0:1] c, move 0[3:4] d", ChunksImbalance},
		{"the widest gap goes first", "a b | a90 a90 | a90 a90 a90", "move 1[0:1] b", ChunksImbalance},
		{"no detours", "a b c:busy | a99 a99 a99 a99 b80 b80 b80", "", ChunksImbalance},
		{"cold chunks go first", "a b | a60 a95g a95g", "move 0[0:1] b", ChunksImbalance},
		{"growing chunks go if all grow", "a b | a60g a60g a60g", "move 0[1:2] b", ChunksImbalance},
		{"the frontier stays", "a b | b400i a500i a90g", "", ""},
		{"no near reversal under growth", "a b | b60 a99 a70g", "", ""},
		{"full and unavailable take nothing", "a b:full c:unavailable | a90 a90", "", ""},
		{"full gives", "a:full b | a90 a90", "move 0[0:1] b", ChunksImbalance},
		{"unavailable is left alone", "a:unavailable b | a90 a190 a1 a1", "", ChunksImbalance},
		{"so is unknown", "b | a90 a90", "", ""},
		{"pinned does not balance", "a b:eu | pinned a90@eu a90 a90", "", ""},

		{"draining ignores stops", "stopped a:draining b c | disabled b60 a900i", "move 0[1:2] c", Draining},
		{"draining comes first", "a b c:draining | a90 a90 | c1", "move 1[0:1] b", ChunksImbalance},
		{"empty chunks drain", "a:draining b | a0 a0f", "move 0[0:2] b", Draining},
		{"the growing chunk drains first", "a:draining b | a90 a90g", "move 0[1:2] b", Draining},
		{"pinned drains whole", "a:draining b | pinned a90@eu a300 a90", "move 0[0:3] b", Draining},
		{"nowhere to drain to", "a:draining b:full | a10", "", Draining},
		{"draining keeps to the zone", "a:draining:eu b c:eu | a10@eu c90", "move 0[0:1] c", Draining},
		{"draining waits for the zone", "a:draining:eu b c:eu:full | a10@eu", "", Draining},
		{"a zone's last shard drains", "a:draining:eu b | a10@eu", "move 0[0:1] b", Draining},

		{"into the zone", "a b:eu | a10 a10@eu a10@eu a10", "move 0[1:3] b", ZoneViolation},
		{"zones before balance", "a b:eu c | a90 a90 a90@eu", "move 0[2:3] b", ZoneViolation},
		{"a zone without shards", "a b | a10@eu", "", ""},
		{"never out of the zone", "a:eu b | a90@eu a90@eu", "", ""},
		{"even within the zone", "a:eu b c:eu | a90@eu a90@eu", "move 0[0:1] c", ChunksImbalance},
		{"the rest fills in around zones", "a:eu b | a90@eu a90@eu a60 b60", "move 0[2:3] b", ChunksImbalance},

		{"small collections spread", "a b | a60 | a50 | a40", "move 0[0:1] b", ChunksImbalance},
		{"cold ones first", "a b | a60g | a50 | a40", "move 1[0:1] b", ChunksImbalance},
		{"not within one size", "a b | a60 | a40", "", ""},
		{"not if pinned or disabled", "a b | pinned a90 | disabled a90", "", ""},
		{"not to offset a large one", "a b | a20 | b20 | a500i", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := parseCluster(t, c.cluster)
			var plan []string
			for _, a := range Plan(cluster) {
				plan = append(plan, strings.TrimSpace(fmt.Sprintf("%v %d[%d:%d] %s", a.Kind, a.Collection, a.First, a.First+a.Count, a.To)))
			}
			if got := strings.Join(plan, ", "); got != c.plan {
				t.Errorf("plan %q, want %q", got, c.plan)
			}
			if got := Violation(cluster, 0); got != c.violation {
				t.Errorf("violation %q, want %q", got, c.violation)
			}
		})
	}
}

func TestReasonsGiveTheFigures(t *testing.T) {
	got := Plan(parseCluster(t, "a b | a90 a80 b30"))
	want := Action{Kind: Move, First: 1, Count: 1, To: "b", Cause: ChunksImbalance,
		Reason: "shard a holds 170 B of the collection and shard b holds 30 B, more than the chunk size of 100 B apart: moving 80 B narrows the gap"}
	if len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
