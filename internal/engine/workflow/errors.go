package workflow

import (
	"errors"
	"fmt"
	"reflect"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// ErrOutOfAttempts is wrapped by the final error of a step that has failed too often.
var ErrOutOfAttempts = errors.New("it ran out of attempts")

// giveUp makes the last error of a step that has run out of attempts its outcome.
func (s *step) giveUp(cause error) {
	s.entry.Step.GaveUp = true
	s.finish(nil, s.wrap(fmt.Errorf("%w: %w", ErrOutOfAttempts, cause)))
	s.branch.doubt = false
	s.branch.scope.Logger().Error("a step has run out of attempts",
		zap.Stringer("job", s.run.inv.Job().Ref), zap.String("step", s.entry.Step.Name),
		zap.Bool("mayHaveHappened", s.entry.Step.Unsure), zap.Error(cause))
}

// storedError returns the error in the step's entry. Once that is final, returning it fails the workflow.
func (s *step) storedError() error {
	err := &storedError{error: commit.RefusalIn(s.entry), causes: s.entry.Refusal, step: s.entry.Step.Name, pass: s.branch.pass}
	if s.undecided {
		return err
	}
	return work.Reject(err)
}

// storedError is a step's error as the journal has it: the type, text and exported fields of each cause.
type storedError struct {
	error
	causes []layout.Cause
	step   string
	pass   *pass
}

func (e *storedError) Unwrap() error { return e.error }

// As holds the workflow if the handler asks for what the journal does not have. To
// answer no, or with zeros, would send it down a path that the original error would not have.
func (e *storedError) As(target any) bool {
	wanted := reflect.TypeOf(target).Elem()
	for _, cause := range e.causes {
		byMethod := wanted.Kind() == reflect.Interface && cause.Methods
		byHiddenField := wanted.String() == cause.Type && cause.Hidden
		if byMethod || byHiddenField {
			_ = e.pass.hold(fmt.Errorf("errors.As asks the error of step %q for %s, but storage keeps only the type, text and exported fields of a %s: "+
				"match its concrete type and read those fields, or look at the error inside the step and return what you need", e.step, wanted, cause.Type))
		}
	}
	return false
}
