package router

import (
	"crypto/rand"
	"runtime"
	"strconv"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/wire"
)

// The release of MongoDB whose behaviour Tranche has, as drivers need to be told.
const (
	compatibleVersion = "8.0.0"
	maxWireVersion    = 25
	sessionMinutes    = 30
)

// hello leaves out topologyVersion, so monitors poll: a router's state never changes.
func hello(op *operation) error {
	primary := "ismaster"
	if op.name == "hello" {
		primary = "isWritablePrimary"
	}
	op.reply.Bool(primary, true).Str("msg", "isdbgrid").
		Int("maxBsonObjectSize", document.MaxSize).Int("maxMessageSizeBytes", wire.MaxMessageSize).Int("maxWriteBatchSize", wire.MaxBatchSize).
		Add("localTime", document.DateOf(op.started)).Int("logicalSessionTimeoutMinutes", sessionMinutes).
		Int("connectionId", op.connection.id).Int("minWireVersion", 0).Int("maxWireVersion", maxWireVersion)
	if op.flag("helloOk") {
		op.reply.Bool("helloOk", true)
	}
	if accepted := wire.Compressors(op.texts("compression")); len(accepted) > 0 {
		op.reply.Add("compression", textArray(accepted))
	}
	return nil
}

func buildInfo(op *operation) error {
	zero := document.Int32(0)
	op.reply.Str("version", compatibleVersion).Add("versionArray", document.ArrayOf(document.Int32(8), zero, zero, zero)).
		Str("product", "Tranche").Str("goVersion", runtime.Version()).Add("modules", document.ArrayOf()).
		Int("bits", strconv.IntSize).Bool("debug", false).Int("maxBsonObjectSize", document.MaxSize)
	return nil
}

func connectionStatus(op *operation) error {
	op.reply.OpenObject("authInfo").Add("authenticatedUsers", document.ArrayOf()).Add("authenticatedUserRoles", document.ArrayOf()).End()
	return nil
}

func whatsMyURI(op *operation) error {
	op.reply.Str("you", op.connection.socket.RemoteAddr().String())
	return nil
}

func isDBGrid(op *operation) error {
	op.reply.Int("isdbgrid", 1).Str("hostname", op.Address())
	return nil
}

func getLog(op *operation) error {
	if name := op.text("getLog"); name != "startupWarnings" {
		return dberr.Unsupported("reading the log %q", name)
	}
	op.reply.Int("totalLinesWritten", 0).Add("log", document.ArrayOf())
	return nil
}

func getParameter(op *operation) error {
	const name = "featureCompatibilityVersion"
	if !op.has(name) {
		return dberr.New(dberr.InvalidOptions, "no such parameter: the only one is %s", name)
	}
	op.reply.OpenObject(name).Str("version", "8.0").End()
	return nil
}

func startSession(op *operation) error {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	op.reply.OpenObject("id").Add("id", document.Binary(document.SubtypeUUID, id)).End().Int("timeoutMinutes", sessionMinutes)
	return nil
}

// endSessions closes the sessions' cursors. Their retry records expire on the shards.
func endSessions(op *operation) error {
	ended := map[string]bool{}
	for lsid := range op.array(op.name).Values() {
		ended[string(sessionID(lsid))] = true
	}
	op.cursors.closeWhere(func(c *cursor) bool { return c.session != "" && ended[c.session] })
	return nil
}

// sessionID returns the UUID in an lsid, or nil.
func sessionID(lsid document.Value) []byte {
	if lsid.Type() != document.TypeObject {
		return nil
	}
	if id := lsid.Doc().Get("id"); id.Type() == document.TypeBinary {
		if _, data := id.Binary(); len(data) == 16 {
			return data
		}
	}
	return nil
}
