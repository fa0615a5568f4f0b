package work

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Outcome is how one run of a handler ended.
type Outcome string

// The outcomes. A job that calls Finish names its own.
const (
	Applied Outcome = "applied"
	// Duplicate means that everything the handler did had been done before.
	Duplicate Outcome = "duplicate"
	// Refused means that the work was rejected as poison.
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
	Snoozed Outcome = "snoozed"
	// AwaitsAPerson means that an effect's outcome is unknown.
	AwaitsAPerson Outcome = "stranded"
)

var (
	// ErrIDReused reports that an id, or an Idempotency-Key, came before with other data.
	ErrIDReused = CodeIDReused.New("the same id came before with other data")
	// ErrStranded reports that nobody knows whether a single-shot effect happened.
	ErrStranded = errors.New("the effect is stranded until a person resolves it")
	// ErrPartitionChanged reports that a delivery chose another partition for a commit than an earlier one did.
	ErrPartitionChanged = CodePartitionChanged.New("the partition follows from a read, and has changed")
	// ErrSnoozed is wrapped by the error that Snooze returns.
	ErrSnoozed = errors.New("snoozed")
)

// Verdict is what an error asks for. The zero value asks for an ordinary retry.
type Verdict struct {
	// Poison means that no retry can help.
	Poison bool
	// Until is when to try again, using no attempt.
	Until time.Time
	// NothingHappened means that a single-shot claim may be released.
	NothingHappened bool
}

type verdictError struct {
	Verdict
	cause error
}

func (e *verdictError) Error() string { return e.cause.Error() }
func (e *verdictError) Unwrap() error { return e.cause }

// Reject marks an error as poison.
func Reject(cause error) error {
	if cause == nil {
		cause = errors.New("rejected")
	}
	return &verdictError{Verdict{Poison: true, NothingHappened: VerdictOf(cause).NothingHappened}, cause}
}

// Snooze asks to be run again after a wait.
func Snooze(wait time.Duration) error {
	return &verdictError{Verdict{Until: time.Now().Add(wait), NothingHappened: true}, fmt.Errorf("%w for %s", ErrSnoozed, wait)}
}

// NotHappened marks an error as proof that a single-shot effect did not happen.
func NotHappened(cause error) error {
	if cause == nil {
		return nil
	}
	v := VerdictOf(cause)
	v.NothingHappened = true
	return &verdictError{v, cause}
}

// PartOfMore is for the error of one part of some work. It asks for the same,
// but no longer proves that nothing happened.
func PartOfMore(cause error) error {
	v := VerdictOf(cause)
	v.NothingHappened = false
	return &verdictError{v, cause}
}

// WaitFor is the engine's own Snooze. It says nothing of what has happened.
func WaitFor(until time.Time, cause error) error {
	return &verdictError{Verdict{Until: until}, cause}
}

// VerdictOf finds what an error asks for. If several errors are joined, the most
// patient one wins, so that rejecting one item never costs another item its retry.
func VerdictOf(err error) Verdict {
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As makes, with a rule for joins
	case *verdictError:
		return err.Verdict
	case interface{ Unwrap() error }:
		return VerdictOf(err.Unwrap())
	case interface{ Unwrap() []error }:
		parts := err.Unwrap()
		joined := Verdict{Poison: len(parts) > 0, NothingHappened: len(parts) > 0}
		retry := false
		for _, part := range parts {
			v := VerdictOf(part)
			joined.Poison = joined.Poison && v.Poison
			joined.NothingHappened = joined.NothingHappened && v.NothingHappened
			retry = retry || !v.Poison && v.Until.IsZero()
			if !v.Until.IsZero() && (joined.Until.IsZero() || v.Until.Before(joined.Until)) {
				joined.Until = v.Until
			}
		}
		if retry {
			joined.Until = time.Time{}
		}
		return joined
	}
	return Verdict{}
}

// OutcomeOf returns what a handler's error means. A snooze, for example, is not a failure.
func OutcomeOf(err error) Outcome {
	v := VerdictOf(err)
	switch {
	case err == nil:
		return Applied
	case v.Poison:
		return Refused
	case v.Until.IsZero():
		return Failed
	case errors.Is(err, ErrStranded):
		return AwaitsAPerson
	}
	return Snoozed
}

// Recovered runs the user's code, and turns a panic into an error.
func Recovered(run func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case aborted:
			err = p.error
		default:
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return run()
}

type aborted struct{ error }

// Abort ends the user's code as if it had returned err. It is for a call that has no error to return.
func Abort(err error) { panic(aborted{err}) }
