// Package effect runs something outside the store under a claim: the effect of a
// Once, or the whole handler of a Leased or SingleShot event.
package effect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// strandedRecheck is how often work that waits on a stranded effect looks at it.
// Resolving the effect also wakes the work at once.
const strandedRecheck = 10 * time.Minute

// maxResultBytes is the most that an effect keeps of a result. It fits one batch on every store.
const maxResultBytes = 2 << 20

var errClaimed = work.CodeClaimed.New("another delivery holds the claim")

var errNameTaken = work.CodeStepReused.New("the invocation has already run an effect of that name: give each its own, or use Each")

// Effects is what an app's effects share. Once and Claimed find it in the handler's context.
type Effects struct {
	table layout.Table
	tasks *task.Tasks
	clock pace.Clock
}

// New returns an app's effects, whose rows are tasks in the framework's table.
func New(table layout.Table, tasks *task.Tasks, clock pace.Clock) *Effects {
	return &Effects{table: table, tasks: tasks, clock: clock}
}

// Result is what an effect returned.
type Result struct {
	JSON []byte
	// Lost says why there is no JSON. Only the run that carried the effect out has its value.
	Lost error
}

// Once runs an effect at most once for the invocation's identity, and returns its stored result.
func Once(ctx context.Context, name string, shape codec.ResultShape, do func(ctx context.Context, key string) (Result, error)) (_ Result, err error) {
	s, effects, err := invocation.Using[Effects](ctx)
	if err != nil {
		return Result{}, err
	}
	if name == "" {
		return Result{}, errors.New("onceward.Once needs a name")
	}
	ref, err := s.LocateOnce(ctx, name)
	if err != nil {
		return Result{}, fmt.Errorf("once %q: %w", name, err)
	}
	e := effect{effects: effects, scope: s, inv: s.Invocation(), ref: ref, name: name, shape: shape, singleShot: true}
	defer func() { s.StepEnded(e.ref.ID, err) }()
	release, ok := s.Reserve(e.ref.ID)
	if !ok {
		return Result{}, fmt.Errorf("once %q: %w", name, errNameTaken)
	}
	err = s.Act(ctx)
	if err != nil {
		release()
		return Result{}, err
	}
	result, err := e.run(ctx, func(ctx context.Context) (result Result, err error) {
		ctx, end := s.Invocation().Start(ctx, work.Span{Kind: work.SpanOnce, Name: name})
		defer func() { end(err) }()
		result, err = do(ctx, e.ref.ID)
		if err != nil {
			return Result{}, err
		}
		s.Invocation().NoteApplied()
		size := len(result.JSON)
		if size > maxResultBytes {
			result = Result{Lost: fmt.Errorf("it is %d bytes, over the limit of %d", size, maxResultBytes)}
		}
		if result.Lost != nil {
			s.Logger().Error("an effect's result cannot be stored, so a redelivery will need a person", zap.String("effect", name), zap.Error(result.Lost))
		}
		return result, nil
	})
	if err != nil {
		release()
		// Even if this effect did not happen, a single-shot handler around it may have done other things.
		return Result{}, work.PartOfMore(fmt.Errorf("once %q: %w", name, err))
	}
	return result, nil
}

// Claimed runs a Leased or SingleShot event handler under a claim on its identity.
func Claimed(ctx context.Context, handler func(context.Context) error) error {
	s, effects, err := invocation.Using[Effects](ctx)
	if err != nil {
		return err
	}
	ref, err := s.LocateClaim(ctx)
	if err != nil {
		return err
	}
	e := effect{effects: effects, scope: s, inv: s.Invocation(), ref: ref, singleShot: s.Invocation().Function().Is(declaration.SingleShot)}
	_, err = e.run(ctx, func(ctx context.Context) (Result, error) { return Result{}, handler(ctx) })
	return err
}

type effect struct {
	effects *Effects
	scope   *invocation.Scope
	inv     *invocation.Invocation // It is the one that the scope belongs to.

	ref        layout.TaskRef // Its id is also the key for the provider.
	name       string         // It is empty for the claim on an event.
	shape      codec.ResultShape
	singleShot bool
}

// run claims the effect's row, calls do and records the outcome. It tries the
// claim without reading, so a new effect costs no read.
func (e effect) run(ctx context.Context, do func(context.Context) (Result, error)) (result Result, err error) {
	call := invocation.CallOf(ctx)
	claim := layout.Task{Ref: e.ref}
	lease, err := e.effects.tasks.Claim(ctx, call, &claim, task.Terms{Timeout: e.inv.Function().Timeout()}, func(t *layout.Task) error {
		if !t.Exists() {
			t.Kind = layout.Effect
			t.Function = e.inv.Function().Name
			t.Name = layout.Clip(e.name)
			t.Created = time.Now()
			t.Type = layout.Clip(e.inv.Event().Type)
			t.CausePart = e.inv.Cause()
		} else if t.State != layout.Pending && !e.mayTakeOver(*t) {
			return task.ErrUnchanged
		}
		t.State = layout.Claimed
		t.SingleShot = e.singleShot
		t.Parent = e.continuation()
		t.Fingerprint, t.Subject = e.inv.Fingerprint()
		if e.singleShot { // A person needs to know this if the effect strands.
			t.ResultShape = string(e.shape)
			t.Work = layout.Clip(e.inv.Describe())
			item, _ := e.scope.Item()
			t.Item = layout.Clip(item)
		}
		return nil
	})
	if errors.Is(err, task.ErrUnchanged) {
		dropped, err := e.effects.tasks.DropIfExpired(ctx, claim.Ref.Partition, claim.Row())
		if err != nil {
			return Result{}, err
		} else if dropped {
			return e.run(ctx, do)
		}
		return e.meet(ctx, claim)
	}
	if err != nil {
		return Result{}, err
	}

	if e.name == "" && claim.Attempts >= call.Attempt.N { // The claim on an event counts what its source may not.
		attempts := claim.Attempts
		ctx = e.inv.Counting(ctx, func() int { return attempts })
	}

	cause := errors.New("the handler's goroutine exited")
	defer func() { // This also runs after runtime.Goexit, or the claim would be renewed for ever.
		if !work.VerdictOf(cause).NothingHappened {
			e.inv.NoteActed()
		}
		ended := lease.End(ctx, task.Ending{Outcome: work.OutcomeOf(cause), Err: cause, Keep: result.keep})
		if ended.State == layout.Stranded {
			err = e.strandedError(ended)
		}
	}()
	cause = work.Recovered(func() error {
		ctx, cancel, err := lease.Begin(ctx)
		defer cancel()
		if err != nil {
			return err
		}
		result, err = do(ctx)
		return err
	})
	return result, cause
}

// mayTakeOver reports whether a claim has lapsed on an effect that may be repeated.
func (e effect) mayTakeOver(t layout.Task) bool {
	return e.effects.tasks.ClaimLapsed(t) && !t.SingleShot
}

func (r Result) keep(t *layout.Task) {
	t.SetResult(r.JSON)
	if r.Lost != nil {
		t.Result = []byte("not kept: " + layout.Clip(r.Lost.Error())) // It is not JSON, so no build takes it for a result.
		t.ResultLost = true
	}
}

// continuation names the task that would carry this invocation's work on. An event
// is stored as one when it meets a stranded effect. An HTTP caller has to come back itself.
func (e effect) continuation() string {
	switch {
	case e.inv.Job() != nil:
		return e.inv.Job().Ref.String()
	case e.inv.Event().ID != "":
		return e.effects.table.StoredEvent(e.inv.Function().Lineage(), e.inv.Event()).String()
	}
	return ""
}

// meet answers for an effect that an earlier delivery has claimed.
func (e effect) meet(ctx context.Context, t layout.Task) (Result, error) {
	if t.SingleShot && e.effects.tasks.ClaimLapsed(t) {
		watchdog := e.effects.tasks.WatchdogOf(t)
		err := e.effects.tasks.EndLapsedClaim(ctx, invocation.CallOf(ctx), &t)
		if err != nil {
			return Result{}, err
		}
		_ = e.effects.tasks.Align(ctx, watchdog, t) // The watchdog does the same when it fires.
	}
	switch t.State {
	case layout.Done:
		err := e.inv.Recognise(ctx, t.Name, t.Fingerprint, t.Subject)
		if err != nil {
			return Result{}, err
		}
		return e.resultOf(ctx, t)
	case layout.Stranded:
		return Result{}, e.strandedError(t)
	}
	return Result{}, work.WaitFor(e.effects.tasks.RecheckAt(t), errClaimed)
}

func (e effect) resultOf(ctx context.Context, t layout.Task) (Result, error) {
	switch {
	case t.Outcome == work.Erased:
		return Result{}, e.inv.MeetErased(t.Result)
	case t.ResultLost:
		return Result{}, work.Reject(fmt.Errorf("it happened, but its result was %s; give it one with: onceward jobs resolve %s --happened RESULT", t.Result, t.Ref.ID))
	case t.ResultIsPayload:
		large, err := e.effects.tasks.Payload(ctx, t)
		return Result{JSON: large}, err
	}
	return Result{JSON: t.Result}, nil
}

func (e effect) strandedError(t layout.Task) error {
	return work.WaitFor(e.effects.clock.In(strandedRecheck), fmt.Errorf("%w (job %s): %s", work.ErrStranded, t.Ref.ID, t.Reason))
}
