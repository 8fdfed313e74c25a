package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/tranchedb/tranche/internal/console"
)

var errInterrupted = errors.New("interrupted")

// interruption returns err, unless a signal caused it. Then it says what the command has left behind.
func interruption(ctx context.Context, err error, consequence string) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %s", errInterrupted, consequence)
	}
	return err
}

// report prints a command's error and returns the exit status, which for signals is the one that shells give.
func report(stderr io.Writer, err error) int {
	status := 1
	switch {
	case err == nil:
		return 0
	case isClosedOutput(err):
		return 128 + int(syscall.SIGPIPE)
	case errors.Is(err, context.Canceled):
		err = errInterrupted
		fallthrough
	case errors.Is(err, errInterrupted):
		status = 128 + int(syscall.SIGINT)
	}
	// A message may quote a script or a document.
	screen := console.NewScreen(stderr)
	for line := range strings.Lines("tranche: " + err.Error()) {
		screen.Print(console.Plain.Line("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	return status
}

// isClosedOutput tells a reader that has seen enough, such as head, from a broken connection.
func isClosedOutput(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(failure, syscall.EPIPE)
}
