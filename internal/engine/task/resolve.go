package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// What a person said of a stranded task, as its history records it.
const (
	Happened     work.Outcome = "resolved: happened"
	DidNotHappen work.Outcome = "resolved: did not happen"
)

// ErrChanged reports that a task is no longer as the person who decided about it saw it.
var ErrChanged = errors.New("it has changed since it was read")

// ErrFinished refuses to have an effect run again when its handler has finished, and may not be repeated.
var ErrFinished = errors.New("its handler has finished, and is not one that can safely run again: " +
	"carry the effect out by hand, and correct its result")

// CanReopen reports whether a task has finished, and can run again without repeating anything.
func (ts *Tasks) CanReopen(t layout.Task) bool {
	fn, _ := t.HandlerIn(ts.functions)
	return t.State == layout.Done && t.Kind == layout.Replay && (fn.Is(declaration.Receipt) || fn.Is(declaration.Converges))
}

// checkRerun returns ErrFinished if nothing would run an effect that is said to have
// happened, were that corrected. The correction would only leave it to a stray duplicate.
func (ts *Tasks) checkRerun(ctx context.Context, effect layout.Task) error {
	if effect.State != layout.Done || effect.Name == "" || effect.Parent == "" {
		return nil
	}
	waiter, err := ts.Load(ctx, ts.db.Table.ParseRef(effect.Parent))
	if err == nil && waiter.State == layout.Done && !ts.CanReopen(waiter) {
		return ErrFinished
	}
	return err
}

// Unresolved reports whether a task waits to be told what happened, or what its result was.
func Unresolved(t layout.Task) bool { return t.State == layout.Stranded || t.ResultLost }

// Correctable reports whether a person has resolved a task, and no run has claimed it since.
func Correctable(t layout.Task) bool {
	return t.Outcome == Happened && t.State == layout.Done || t.Outcome == DidNotHappen && t.State == layout.Pending
}

// Resolve settles a task with what really happened, or corrects what was said before.
// If it did happen, result is the JSON that its Once returns from now on. Either way,
// the work that waited goes on. Of two people who saw the task alike, one gets ErrChanged.
func (ts *Tasks) Resolve(ctx context.Context, seen layout.Task, happened bool, result []byte) (layout.Task, error) {
	if len(result) > layout.MaxResultBytes || len(result) > 0 && !jsontext.Value(result).IsValid() {
		return seen, fmt.Errorf("the result must be JSON of at most %d bytes", layout.MaxResultBytes)
	}
	if !happened && Correctable(seen) {
		err := ts.checkRerun(ctx, seen)
		if err != nil {
			return seen, err
		}
	}
	after, err := ts.operate(ctx, seen, func(t *layout.Task) error {
		replaced := t.Result
		switch {
		case t.State != seen.State || t.Generation != seen.Generation || t.State != layout.Stranded && t.Stamp != seen.Stamp:
			return ErrChanged
		case !Unresolved(*t) && !Correctable(*t):
			return fmt.Errorf("only a stranded job can be resolved, and %s is %s", t.Ref.ID, t.State)
		case happened:
			t.State = layout.Done
			t.Owner = ""
			t.SetResult(result)
			recordDecision(t, Happened)
		case t.ResultLost:
			return errors.New("it is known to have happened, and only its result is missing")
		default:
			resume(t)
			t.SetResult(nil)
			recordDecision(t, DidNotHappen)
		}
		if len(replaced) > 0 {
			t.History[len(t.History)-1].Error = layout.Clip("replaces the result " + string(replaced))
		}
		return nil
	})
	if err != nil {
		return after, err
	}
	return after, ts.Continue(ctx, after)
}
