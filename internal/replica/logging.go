package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// pebbleLogger sends Pebble's messages to slog.
type pebbleLogger struct {
	*slog.Logger
	lastError *atomic.Int64 // in Unix seconds
}

func newPebbleLogger(logger *slog.Logger) pebbleLogger {
	return pebbleLogger{logger, new(atomic.Int64)}
}

func (l pebbleLogger) Infof(format string, args ...any) { l.Debug(fmt.Sprintf(format, args...)) }

// Errorf logs once a second at most. Pebble retries a failed flush without a
// pause, and the log would take what is left of a full disk.
func (l pebbleLogger) Errorf(format string, args ...any) {
	if now := time.Now().Unix(); l.lastError.Swap(now) != now {
		l.Error(fmt.Sprintf(format, args...))
	}
}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	fatal(l.Logger, fmt.Errorf(format, args...))
}

// fatal ends the process. A member that cannot store what its group has
// committed must not go on, and it recovers from its log when restarted.
func fatal(logger *slog.Logger, err error) {
	logger.Error("storage failed", "error", err)
	panic(err)
}

// raftLogger sends Raft's messages to slog at debug level. Raft reports every
// retry as an error, so the group logs what an operator needs by itself.
func raftLogger(logger *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	if logger.Enabled(context.Background(), slog.LevelDebug) {
		l.RegisterSink(raftSink{logger})
	}
	return l
}

type raftSink struct{ logger *slog.Logger }

func (s raftSink) Accept(_ string, _ hclog.Level, msg string, args ...any) {
	s.logger.Debug("raft: "+msg, args...)
}
