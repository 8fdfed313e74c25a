package router

import (
	"os"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script"
	"github.com/tranchedb/tranche/mrengine"
)

// An opcounter is one of the kinds of command that serverStatus counts.
type opcounter int

const (
	countCommand opcounter = iota
	countInsert
	countQuery
	countUpdate
	countDelete
	countGetMore
)

var opcounterNames = [...]string{"command", "insert", "query", "update", "delete", "getmore"}

type counters struct {
	commands                      [len(opcounterNames)]atomic.Int64
	connections                   atomic.Int64
	requests, bytesIn, bytesOut   atomic.Int64
	compiledJobs, interpretedJobs atomic.Int64  // that have succeeded
	stamps                        atomic.Uint32 // the increments of timestamps
}

func (c *counters) noteRequest(in, out int) {
	c.requests.Add(1)
	c.bytesIn.Add(int64(in))
	c.bytesOut.Add(int64(out))
}

func (c *counters) noteJob(tier script.Tier) {
	if tier.Compiled {
		c.compiledJobs.Add(1)
	} else {
		c.interpretedJobs.Add(1)
	}
}

func serverStatus(op *operation) error {
	op.mu.Lock()
	connections := len(op.connections)
	op.mu.Unlock()
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	mapped, released := int64(memory[0].Value.Uint64()), int64(memory[1].Value.Uint64())
	uptime, c := time.Since(op.Server.started), &op.counters

	op.reply.Str("host", op.Address()).Str("version", compatibleVersion).Str("process", "mongos").Add("pid", document.Int64(int64(os.Getpid()))).
		Add("uptime", document.Double(uptime.Truncate(time.Second).Seconds())).Add("uptimeMillis", document.Int64(uptime.Milliseconds())).
		Add("localTime", document.DateOf(op.started)).
		OpenObject("connections").Int("current", int64(connections)).Int("totalCreated", c.connections.Load()).End().
		OpenObject("network").Int("bytesIn", c.bytesIn.Load()).Int("bytesOut", c.bytesOut.Load()).Int("numRequests", c.requests.Load()).End().
		OpenObject("mem").Bool("supported", true).Int("resident", (mapped-released)>>20).Int("virtual", mapped>>20).End().
		OpenObject("metrics").OpenObject("cursor").OpenObject("open").Int("total", int64(op.cursors.count())).End().End().End().
		OpenObject("mapReduce").Int("compiled", c.compiledJobs.Load()).Int("interpreted", c.interpretedJobs.Load()).End().
		OpenObject("opcounters")
	for i, name := range opcounterNames {
		op.reply.Add(name, document.Int64(c.commands[i].Load()))
	}
	op.reply.End()
	return nil
}

// currentOpStage lists this router's operations. It reads only what an operation never changes.
func currentOpStage(op *operation, _ string, _ arguments) ([]document.Doc, error) {
	const longestCommand = 4096
	var docs []document.Doc
	for _, other := range op.operations() {
		body, namespace := other.request.Body, other.request.Database+".$cmd"
		if _, first := body.First(); first.Type() == document.TypeString {
			namespace = other.request.Database + "." + first.Str()
		}
		if len(body) > longestCommand {
			name, first := body.First()
			body = document.Build().Str("$truncated", strings.ToValidUTF8(name+": "+first.String()[:min(len(first.String()), 200)], "")).Add("comment", body.Get("comment")).Doc()
		}
		running := time.Since(other.started)
		b := document.Build().Str("type", "op").Int("opid", other.id).Bool("active", true).Str("op", "command").Str("ns", namespace).
			Str("client", other.connection.socket.RemoteAddr().String()).Int("connectionId", other.connection.id).
			Add("secs_running", document.Int64(int64(running.Seconds()))).Add("microsecs_running", document.Int64(running.Microseconds())).
			Object("command", body)
		if job := other.job.Load().snapshot(); job != nil {
			b.Str("jobId", job.Id).OpenObject("progress").Add("fraction", document.Double(job.Progress)).
				Int("done", job.Map.Done).Int("total", job.Map.Total).End()
		} else if total := other.progress.Map.Total.Load(); total > 0 {
			b.OpenObject("progress").Int("done", other.progress.Map.Done.Load()).Int("total", total).End()
		}
		docs = append(docs, b.Doc())
	}
	return docs, nil
}

func currentOp(op *operation) error {
	filter := op.options(func(name string, _ document.Value) bool { return name == "$all" || name == "$ownOps" })
	docs, err := currentOpStage(op, "", arguments{})
	if err != nil {
		return err
	}
	rows, err := op.list(docs, mrengine.Find{Filter: filter})
	if err != nil {
		return err
	}
	return op.replyArray("inprog", rows, document.Object, "use a filter")
}

var errKilled = dberr.New(dberr.Interrupted, "the operation was killed")

func killOp(op *operation) error {
	op.require("op")
	id := op.integer("op")
	for _, other := range op.operations() {
		if other.id == id {
			other.kill(errKilled)
		}
	}
	op.reply.Str("info", "attempting to kill op")
	return nil
}
