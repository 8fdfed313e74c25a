package router

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/wire"
)

// An operation is one command being run.
type operation struct {
	*Server
	arguments
	id         int64
	connection *connection
	request    *wire.Request
	started    time.Time
	reply      *document.Builder
	progress   dispatch.Progress
	explaining rpc.Task_Explain
	job        atomic.Pointer[job] // that it began, or as a getMore works for
	detached   bool                // from its connection

	ctx    context.Context
	cancel context.CancelCauseFunc
	// life ends ctx. A cursor takes it over from the command that opened it, and lends it to each getMore.
	life      atomic.Pointer[context.CancelCauseFunc]
	outlived  bool          // whether a cursor has it
	timeLimit time.Duration // zero for none
}

var errTimeLimit = dberr.New(dberr.MaxTimeMSExpired, "operation exceeded time limit")

func (op *operation) kill(cause error) { (*op.life.Load())(cause) }

func (c *connection) newOperation(request *wire.Request, reply *document.Builder) *operation {
	op := &operation{Server: c.server, reply: reply, id: c.server.lastOp.Add(1), connection: c, request: request, started: time.Now()}
	op.name, _ = request.Body.First()
	op.doc = request.Body
	op.ctx, op.cancel = context.WithCancelCause(context.Background())
	op.life.Store(&op.cancel)
	return op
}

// run runs a command and returns its reply, which it builds in the given builder.
func (c *connection) run(request *wire.Request, reply *document.Builder) document.Doc {
	op := c.newOperation(request, reply)
	c.current.Store(op)
	err := rpc.Recovering(op.log, op.execute)
	c.current.Store(nil)
	return op.finish(err)
}

// finish ends an operation, and its job unless a cursor carries that on. It returns the reply.
func (op *operation) finish(err error) (reply document.Doc) {
	killed := context.Cause(op.ctx)
	if err != nil && killed != nil {
		err = killed // which explains whatever the cancelling led to
	}
	if err == nil {
		op.reply.Add("ok", document.Double(1))
	}
	reply = op.reply.Doc()
	if j := op.job.Load(); j != nil && j.op == op {
		if err != nil || !op.outlived {
			j.end(err)
		} else if killed != nil {
			j.stop(killed) // its cursor was not open yet
		}
	}
	if !op.outlived {
		op.cancel(nil)
	}
	if err == nil {
		return reply
	}
	if dberr.From(err).Code == dberr.InternalError {
		op.log.Error("a command failed", "command", op.name, "error", err)
	}
	return errorReply(err, !op.doc.Get("txnNumber").IsMissing())
}

// limitTime enforces maxTimeMS until the returned function is called.
func (op *operation) limitTime() (stop func() bool) {
	if op.timeLimit == 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(op.timeLimit, func() { op.kill(errTimeLimit) }).Stop
}

func (op *operation) execute() error {
	cmd, err := op.command()
	if err != nil {
		return err
	}
	op.counters.commands[cmd.counter].Add(1)
	if op.timeLimit = time.Duration(op.count("maxTimeMS")) * time.Millisecond; !cmd.ownsTimeLimit {
		defer op.limitTime()()
	}
	if op.err != nil {
		return op.err
	}
	if cmd.interruptible && !op.request.NoReply {
		op.connection.socket.Watch(func() { op.kill(errHungUp) })
		defer op.connection.socket.Unwatch()
	}
	if err := cmd.run(op); err != nil {
		return err
	}
	return op.err
}

// command returns the row of the operation's command, having checked what that says of its use.
func (op *operation) command() (*command, error) {
	cmd := commands[op.name]
	switch {
	case cmd == nil && slices.Contains(unsupportedCommands, op.name):
		return nil, dberr.Unsupported("the command %s", op.name)
	case cmd == nil:
		return nil, dberr.New(dberr.CommandNotFound, "no such command: '%s'", op.name)
	case op.request.Legacy && !cmd.handshake:
		return nil, dberr.New(dberr.UnsupportedOpQueryCommand, "the command %s must be sent as OP_MSG: use a newer driver", op.name)
	case cmd.admin && op.request.Database != "admin":
		return nil, dberr.New(dberr.Unauthorized, "%s may only be run against the admin database", op.name)
	case cmd.handshake:
		return cmd, nil
	}
	if err := catalog.CheckDatabase(op.request.Database); err != nil {
		return nil, err
	}
	return cmd, op.checkFields(cmd)
}

// checkFields refuses any field that the command would otherwise ignore.
func (op *operation) checkFields(cmd *command) error {
	for _, sequence := range op.request.Sequences {
		if !slices.Contains(cmd.fields, sequence.Name) || !slices.Contains(sequenceFields, sequence.Name) {
			return dberr.New(dberr.UnknownField, "%s takes no document sequence named %q", op.name, sequence.Name)
		}
	}
	first := true
	for name, v := range op.doc.All() {
		switch {
		case first, slices.Contains(cmd.fields, name):
		case name == "autocommit" || name == "startTransaction":
			return dberr.Unsupported("a multi-document transaction")
		case name == "readConcern" || name == "writeConcern":
			op.concerns()
		case slices.Contains(genericFields, name), cmd.anyFields:
		case slices.Contains(cmd.refused, name):
			if v.Truthy() && (v.Type() != document.TypeObject || !v.Doc().IsEmpty()) {
				return dberr.Unsupported("the option %s of %s", name, op.name)
			}
		default:
			return dberr.New(dberr.UnknownField, "%s has no field named %q", op.name, name)
		}
		first = false
	}
	return nil
}

// sequenceFields are the lists that may be sent beside a command's body.
var sequenceFields = []string{"documents", "updates", "deletes", "ops", "nsInfo", "indexes"}

// genericFields are accepted by every command. Every write is on a majority's
// disks and every read is linearizable, which meets any concern.
var genericFields = []string{
	"$db", "lsid", "txnNumber", "maxTimeMS", "writeConcern", "readConcern", "$readPreference", "$clusterTime", "comment",
	"apiVersion", "apiStrict", "apiDeprecationErrors",
}

func errorReply(err error, retryable bool) document.Doc {
	e := dberr.From(err)
	b := document.Build().Add("ok", document.Double(0)).Str("errmsg", e.Message).Int("code", int64(e.Code)).
		Str("codeName", e.Code.String()).Concat(e.Details)
	if retryable && (e.Code == dberr.HostUnreachable || e.Code == dberr.ShutdownInProgress) {
		b.Add("errorLabels", document.ArrayOf(document.String("RetryableWriteError")))
	}
	return b.Doc()
}

// namespace returns the collection that the command names in its first field.
func (op *operation) namespace() string { return op.namespaceOf(op.text(op.name)) }

func (op *operation) namespaceOf(collection string) string {
	namespace := op.request.Database + "." + collection
	if op.fail(catalog.CheckNamespace(namespace)); op.err != nil && collection == "" {
		op.err = dberr.New(dberr.InvalidNamespace, "%s needs the name of a collection", op.name)
	}
	return namespace
}

// fullNamespace returns a field that holds "database.collection".
func (op *operation) fullNamespace(field string) string {
	namespace := op.text(field)
	op.fail(catalog.CheckNamespace(namespace))
	return namespace
}

// existing returns the present route of a collection that must exist. It
// first returns whatever was wrong with the arguments read so far.
func (op *operation) existing(namespace string) (*dispatch.Route, error) {
	route, err := op.existingOrView(namespace)
	if err != nil {
		return nil, err
	}
	return route, route.CheckStored()
}

func (op *operation) existingOrView(namespace string) (*dispatch.Route, error) {
	if op.err != nil {
		return nil, op.err
	}
	route, err := op.cluster.Fresh(op.ctx, namespace)
	if route == nil && err == nil {
		return nil, dberr.New(dberr.NamespaceNotFound, "collection %s does not exist", namespace)
	}
	return route, err
}

func (op *operation) env(vars document.Doc) *expr.Env {
	return &expr.Env{Ctx: op.ctx, Now: op.started, Vars: vars, Scripts: op.scripts}
}

// vars evaluates the command's let.
func (op *operation) vars() document.Doc {
	let := op.object("let")
	if let.IsEmpty() {
		return nil
	}
	vars, err := expr.EvalLet(let, op.env(nil))
	op.fail(err)
	return vars
}
