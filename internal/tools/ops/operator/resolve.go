package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Decision is what a person says of a stranded task.
type Decision struct {
	Happened bool
	Result   []byte // the JSON that its Once returns from now on

	Revision  string // the Detail's Revision that the person read; if empty, the task may be in any revision
	Correct   bool   // it is meant to replace an earlier decision
	Unchecked bool   // the result need not have the recorded shape, as when its type has changed since
	Zeros     bool   // the result may leave fields out, or hold nothing but zeros
	DryRun    bool   // it is only checked
}

// ResultError reports a result that the task cannot take.
type ResultError struct {
	error
	Misfit bool // it is JSON, but not of the recorded shape

	// Whole is set if Decision.Zeros would let the result pass. It is what the handler would then get.
	Whole jsontext.Value
}

// DecidedError refuses a decision about a task that has been decided, or has changed since it was read.
type DecidedError struct{ Task layout.Task }

// Error says what was decided.
func (e *DecidedError) Error() string {
	now := "it is " + string(e.Task.State)
	for i, a := range slices.Backward(e.Task.History) {
		if a.Outcome != task.Happened && a.Outcome != task.DidNotHappen {
			continue
		}
		decided := fmt.Sprintf("at %s it was %s", a.At.UTC().Format(time.RFC3339), a.Outcome)
		if i < len(e.Task.History)-1 || !task.Correctable(e.Task) {
			now = decided + ", and now " + now
			break
		}
		now = decided
		if len(e.Task.Result) > 0 {
			now += fmt.Sprintf(", with the result %.1000s", e.Task.Result)
		}
		break
	}
	return "nothing was changed: " + now
}

// Resolution is a task after a decision.
type Resolution struct {
	Row
	Next string `json:"next"` // what the app does now, as a sentence

	Result jsontext.Value `json:"result,omitzero"` // what its Once returns from now on, with every field
}

// Resolve settles a stranded task with what really happened. The id may also be its
// event's. To repeat the decision that stands changes nothing, and is no error.
func (o *Operator) Resolve(ctx context.Context, id string, d Decision) (Resolution, error) {
	t, err := o.One(ctx, Filter{IDs: []string{id}, Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.Strands })})
	if err != nil {
		return Resolution{}, err
	}
	d.Result = bytes.TrimSpace(bytes.TrimPrefix(d.Result, []byte("\ufeff")))
	waiting, err := o.waiter(ctx, t) // This is read first, because resolving the effect wakes it.
	after := t
	switch {
	case err != nil:
	case d.repeats(t) && d.DryRun:
	case d.repeats(t):
		isIt := func(ref layout.TaskRef) (bool, error) { return ref == t.Ref, nil }
		err = errors.Join(o.Engine.Tasks.Continue(ctx, t), o.tidy(ctx, []layout.Kind{t.Kind}, isIt))
	case d.Revision != "" && d.Revision != t.Stamp, !task.Unresolved(t) && (!d.Correct || !task.Correctable(t)):
		err = &DecidedError{t}
	default:
		err = d.check(t)
		if err == nil && !d.DryRun {
			after, err = o.Engine.Tasks.Resolve(ctx, t, d.Happened, d.Result)
		}
		if errors.Is(err, task.ErrChanged) {
			err = &DecidedError{after}
		}
	}
	if err != nil {
		return Resolution{}, err
	}
	resolution := Resolution{Row: RowOf(after), Next: "Nothing has been changed.", Result: d.whole(t).JSON}
	if !d.DryRun {
		resolution.Next = whatFollows(after, waiting, o.Engine.Tasks.CanReopen(waiting))
	}
	return resolution, nil
}

// whole returns the decision's result as the handler gets it, as far as the recorded shape tells.
func (d Decision) whole(t layout.Task) codec.Whole {
	shape := codec.ResultShape(t.ResultShape)
	if len(d.Result) == 0 || shape == "" || shape.Check(d.Result) != nil {
		return codec.Whole{JSON: asJSON(d.Result)}
	}
	return shape.Complete(d.Result)
}

func (d Decision) repeats(t layout.Task) bool {
	return task.Correctable(t) && d.Happened == (t.Outcome == task.Happened) && bytes.Equal(codec.Canonical(d.Result), codec.Canonical(t.Result))
}

// check returns why the task cannot take the decision's result, or nil.
func (d Decision) check(t layout.Task) error {
	refuse := func(format string, args ...any) error { return &ResultError{error: fmt.Errorf(format, args...)} }
	shape := codec.ResultShape(t.ResultShape)
	given := len(d.Result) > 0
	var value jsontext.Value
	switch {
	case !d.Happened && given:
		return refuse("what did not happen has no result")
	case !d.Happened, !given && !takesResult(t):
		return nil
	case t.Name == "":
		return refuse("it is a whole handler and not a Once, so it has no result")
	case !given && shape == "":
		return refuse("give the result that its Once returns. Its type was not recorded, so read it in the handler. The result null stands for its zero value")
	case !given:
		return refuse("give the result that its Once returns, as JSON of the shape %s", shape)
	case len(d.Result) > layout.MaxResultBytes:
		return refuse("the result is %d bytes, over the limit of %d", len(d.Result), layout.MaxResultBytes)
	}
	err := json.Unmarshal(d.Result, &value)
	if err != nil {
		return refuse("the result must be JSON, in which text has double quotes: %w", err)
	}
	err = shape.Check(value)
	if err != nil && shape != "" && !d.Unchecked {
		return &ResultError{error: fmt.Errorf("the result does not have the shape %s: %w", shape, err), Misfit: true}
	}
	if d.Zeros || d.Unchecked {
		return nil
	}
	return checkZeros(d.whole(t))
}

// checkZeros refuses a result that would give the handler zeros which nobody may have meant.
func checkZeros(whole codec.Whole) error {
	switch {
	case len(whole.LeftOut) > 0:
		return &ResultError{error: fmt.Errorf("the result leaves out %.500s", strings.Join(whole.LeftOut, ", ")), Whole: whole.JSON}
	case whole.Blank:
		return &ResultError{error: errors.New("the result holds nothing but zeros"), Whole: whole.JSON}
	}
	return nil
}

// takesResult reports whether the task is a Once that needs a result. One whose result's type was not
// recorded is taken to need one.
func takesResult(t layout.Task) bool {
	return t.Name != "" && !codec.ResultShape(t.ResultShape).IsEmpty()
}

// waiter reads the job or stored event that goes on after an effect. It may not exist.
func (o *Operator) waiter(ctx context.Context, effect layout.Task) (layout.Task, error) {
	if effect.Parent == "" {
		return layout.Task{}, nil
	}
	return o.Engine.Tasks.Load(ctx, o.Engine.DB.Table.ParseRef(effect.Parent))
}

// whatFollows says what the app does about a task that has been resolved.
func whatFollows(t, waiter layout.Task, reopens bool) string {
	switch {
	case !t.Traits().Passive && t.State == layout.Done:
		return "The job does not run again."
	case !t.Traits().Passive:
		return "The job runs again."
	case t.Parent == "":
		return "Nothing waits for it. A request goes on when its caller repeats it with the same Idempotency-Key."
	case !waiter.Exists():
		return "The handler goes on when the event is delivered again."
	case waiter.State == layout.Cancelled:
		return "The work that waited for it was discarded, so the handler does not go on."
	case waiter.State == layout.Done && t.State == layout.Pending && reopens:
		return "The handler runs again, and carries the effect out. What it has written stays as it is."
	case waiter.State == layout.Done:
		return "The handler has already finished, and what it wrote stays as it is."
	case waiter.State.NeedsPerson():
		return fmt.Sprintf("The work that waited for it is %s, so the handler does not go on until that is dealt with.", waiter.State)
	case waiter.State == layout.Claimed:
		return "The handler is running now, and may have read the effect before this decision."
	}
	return "The handler goes on from there."
}
