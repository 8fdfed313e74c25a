package demo

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/script"
)

func TestMain(m *testing.M) {
	script.ServeIfChild()
	os.Exit(m.Run())
}

// A transcript calls seen with each write.
type transcript struct {
	text strings.Builder
	seen func(string)
}

func (t *transcript) Write(p []byte) (int, error) {
	t.seen(string(p))
	return t.text.Write(p)
}

func run(ctx context.Context, t *testing.T, seen func(string)) (string, error) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	out := transcript{seen: seen}
	err := Run(ctx, console.NewScreen(&out), Scale{Messages: 3000, ChunkSize: 32 << 10, Loading: time.Hour})
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind: %v", left, err)
	}
	return out.text.String(), err
}

func TestDemo(t *testing.T) {
	text, err := run(t.Context(), t, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`Loaded 3,000 messages in .* now in \d+ chunks`, `Moved [1-9][\d,]* messages .* to shard2`, `Mapped 3,000 messages`, `match the mail`, `Try next`} {
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("nothing matches %s in\n%s", want, text)
		}
	}
	if strings.ContainsAny(text, "\x1b\r") {
		t.Errorf("a pipe got terminal controls: %q", text)
	}
}

func TestAnInterruptedDemoCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	text, err := run(ctx, t, func(line string) {
		if strings.Contains(line, "messages in") {
			cancel()
		}
	})
	if err == nil || strings.Contains(text, "Loaded") {
		t.Errorf("the demo went on: %v\n%s", err, text)
	}
}
