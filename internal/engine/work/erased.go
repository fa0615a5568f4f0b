package work

import (
	"errors"
)

// Erased is the outcome of a task whose data has been erased.
const Erased Outcome = "erased"

// ErrErased reports that a step was taken before, and that its result has since been erased.
var ErrErased = Reject(errors.New("the step was taken before, and its result has been erased"))

// triedError is a handler's error, with the partitions in which it tried to commit.
type triedError struct {
	error
	partitions []string
}

func (e *triedError) Unwrap() error { return e.error }

// AfterTrying adds to an error the digests of some partitions. If the event is
// stored they go with it, which is how an erasure knows whose event it is.
func AfterTrying(partitions []string, err error) error {
	if err == nil || len(partitions) == 0 {
		return err
	}
	return &triedError{error: err, partitions: partitions}
}

// TriedIn returns what AfterTrying added to an error.
func TriedIn(err error) []string {
	tried, ok := errors.AsType[*triedError](err)
	if !ok {
		return nil
	}
	return tried.partitions
}
