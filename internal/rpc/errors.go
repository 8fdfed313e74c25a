package rpc

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tranchedb/tranche/internal/dberr"
)

// Redirect is the error of a member that cannot serve a call which the
// group's leader could.
type Redirect struct {
	Cause  error
	Leader string // its address, if known
}

func (r *Redirect) Error() string { return r.Cause.Error() }

// ErrorOf returns err for the wire, or nil if it is nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	if redirect, ok := errors.AsType[*Redirect](err); ok {
		return &Error{Code: int32(dberr.NotWritablePrimary), Message: err.Error(), Leader: redirect.Leader}
	}
	e := dberr.From(err)
	return &Error{Code: int32(e.Code), Message: e.Message, Details: e.Details}
}

// Err returns the error that e carries, or nil if e is nil.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	err := &dberr.Error{Code: dberr.Code(e.Code), Message: e.Message, Details: e.Details}
	if err.Code == dberr.NotWritablePrimary {
		return &Redirect{Cause: err, Leader: e.Leader}
	}
	return err
}

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	plain := status.New(codes.Aborted, err.Error())
	if detailed, err := plain.WithDetails(ErrorOf(err)); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// FromStatus returns the error that a handler gave. If the call failed on the
// way instead, it returns a Redirect: another attempt may reach a leader.
func FromStatus(err error) error {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	for _, detail := range s.Details() {
		if e, ok := detail.(*Error); ok {
			return e.Err()
		}
	}
	if s.Code() == codes.ResourceExhausted {
		return dberr.New(dberr.ExceededMemoryLimit, "%s", s.Message())
	}
	return &Redirect{Cause: errors.New(s.Message())}
}

// IsRedirect reports whether repeating the call that gave err may succeed.
func IsRedirect(err error) bool {
	_, ok := errors.AsType[*Redirect](err)
	return ok
}
