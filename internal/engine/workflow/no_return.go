package workflow

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// PointOfNoReturn has the workflow refuse every cancellation from now on. If one has come already, it stops the workflow.
func PointOfNoReturn(ctx context.Context) error {
	const what = "PointOfNoReturn"
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(what)
	}
	err := b.proceed(ctx, what, func() error {
		journal := b.pass.run.journal
		switch {
		case b.inner || !b.alone:
			return b.pass.hold(fmt.Errorf("%s is inside a Step, an Undo or an Each: call it in the handler itself", what))
		case journal.state().NoReturn:
			return nil
		case b.hasPassed():
			return b.adoptNoReturn(ctx)
		case !b.stopping() && !b.pass.mayGoOn():
			return b.halt(yield())
		case !b.stopping():
			err := journal.amend(ctx, func(t *layout.Task) { t.Workflow.NoReturn = !t.Workflow.Cancelled })
			if err != nil {
				return b.halt(err)
			}
		}
		if b.stopping() {
			return b.halt(errStopped)
		}
		return nil
	})
	b.probeStopped(ctx, what, err)
	return err
}

// adoptNoReturn applies a point of no return that a deployment has put behind the workflow.
// A cancellation that was accepted meanwhile came too late, unless the undoing has begun.
func (b *branch) adoptNoReturn(ctx context.Context) error {
	r := b.pass.run
	if r.journal.state().Undoing {
		return nil
	}
	if !r.matched { // The code may yet prove not to fit the journal, and must then have changed nothing.
		b.pass.replay.withhold()
		b.pass.repeat()
		return nil
	}
	if b.stopping() {
		r.scope.Logger().Warn("the workflow had passed a point of no return that is new, so its cancellation is dropped", zap.Stringer("job", r.inv.Job().Ref))
	}
	err := r.journal.amend(ctx, func(t *layout.Task) {
		t.Workflow.NoReturn = true
		t.Workflow.Cancelled = false
	})
	if err != nil {
		return b.halt(err)
	}
	return nil
}

// holdPastNoReturn leaves a failure to a person. A retry tries again what has run out of attempts.
func (r *run) holdPastNoReturn(p *pass, cause error) error {
	reason := r.warnOfDoubt(fmt.Errorf("it failed past its point of no return, so nothing is undone: "+
		"mend it and use jobs retry, end it as it is with jobs cancel, or undo it with jobs retry --force: %w", cause))
	r.reopen(p.top.gaveUp)
	r.ending.failure = layout.Clip(cause.Error())
	return work.Reject(reason)
}

// undoIfForced begins to undo a workflow that holdPastNoReturn has held, if a person has asked
// for that. A retry that was forced for any other reason is no consent to it.
func (r *run) undoIfForced(ctx context.Context) error {
	state := r.journal.state()
	if !r.inv.Forced() || state.Undoing || state.Failure == "" {
		return nil
	}
	return r.journal.amend(ctx, func(t *layout.Task) { t.Workflow.Undoing = true })
}
