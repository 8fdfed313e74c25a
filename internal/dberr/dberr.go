// Package dberr is the one error type that reaches clients: a MongoDB error
// code with a message that names the thing, the cause and what to do.
package dberr

import (
	"context"
	"errors"
	"fmt"
)

// Error is an error with a code that programs can branch on.
type Error struct {
	Code    Code
	Message string
	// Details is a BSON document whose fields join the error reply, such as
	// the keyPattern and keyValue of a duplicate key. It may be nil.
	Details []byte
}

func (e *Error) Error() string { return e.Message }

// New returns an error with the given code and a formatted message.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Unsupported refuses, by name, something that MongoDB has and Tranche has not.
func Unsupported(format string, args ...any) error {
	return New(CommandNotSupported, "%s is not supported by Tranche", fmt.Sprintf(format, args...))
}

// From returns err as a client should see it. Text added by wrapping is kept,
// an ended context becomes a time-out or an interruption, and an error
// without a code is internal.
func From(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: coded.Code, Message: err.Error(), Details: coded.Details}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{Code: MaxTimeMSExpired, Message: "operation exceeded time limit"}
	case errors.Is(err, context.Canceled):
		return &Error{Code: Interrupted, Message: "operation was interrupted"}
	}
	return &Error{Code: InternalError, Message: err.Error()}
}

// Is reports whether err carries the given code.
func Is(err error, code Code) bool {
	coded, ok := errors.AsType[*Error](err)
	return ok && coded.Code == code
}
