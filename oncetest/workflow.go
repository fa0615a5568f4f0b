package oncetest

import (
	"cmp"
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// This file is how a run interrupts a workflow between two of its steps.

const (
	// pause is how long an interruption lasts. It changes a time at every resolution up to the second.
	pause = time.Second + time.Millisecond + time.Microsecond
	// maxSkippedSleeps keeps a workflow that polls from doing so for ever at one instant.
	maxSkippedSleeps = 10
)

// interruption is what a plan does to a workflow after one of its steps. Each begins with a pause.
type interruption struct {
	after       stepID // zero if the plan interrupts nothing
	cancels     bool
	resumes     bool
	skipsSleeps bool // its next sleeps take no time, so that they cause no resume of their own
	findsDefers bool // a step that is stopped panics, so that only deferred ones can follow it
}

// stride is a step of a workflow, as opposed to a step of I/O.
type stride struct {
	id    stepID
	at    time.Duration // when it was taken, from the start of the run
	steps int           // how many steps of I/O had been taken
}

// workflowLog is what a run's workflows did. World.mu guards it.
type workflowLog struct {
	strides     []stride
	counts      map[stepID]int
	interrupted layout.TaskRef // zero until the interruption has come
	calls       int            // how many had been made by then
	cancelled   bool           // the cancellation was accepted
	skipped     int            // sleeps
	stopped     []string       // the steps of the interrupted workflow that the cancellation kept from being taken
	deferred    string         // one of those that is in a defer
}

// inOrder returns the strides in an order that is the same in every run, even where items of an Each take theirs at once.
func (log workflowLog) inOrder() []stride {
	strides := slices.Clone(log.strides)
	slices.SortStableFunc(strides, func(a, b stride) int {
		return cmp.Or(cmp.Compare(a.steps, b.steps), cmp.Compare(a.id.what, b.id.what))
	})
	return strides
}

// Taken implements workflow.Probe.
func (o observer) Taken(ctx context.Context, name string) workflow.Sequel {
	w := o.world
	scope, err := invocation.Of(ctx)
	if err != nil || o.dead() || !w.plan.settles {
		return workflow.Proceed
	}
	planned := w.plan.interruption
	if w.noteStride(scope.Invocation().Function().Name, name) != planned.after {
		return workflow.Proceed
	}
	// Meanwhile the other items of an Each go as far as they can, so what follows is the same in every run.
	time.Sleep(min(pause, scope.Invocation().Function().Timeout()/10))
	cancelled := planned.cancels && w.cancelFromTheTop(*scope.Invocation().Job())
	w.locked(func() {
		w.workflows.interrupted = scope.Invocation().Job().Ref
		w.workflows.calls = len(w.calls)
		w.workflows.cancelled = cancelled
	})
	if planned.resumes {
		return workflow.Resume
	}
	return workflow.Record
}

func (w *World) noteStride(function, name string) stepID {
	w.mu.Lock()
	defer w.mu.Unlock()
	log := &w.workflows
	id := stepID{function: function, what: name}
	log.counts[id]++
	id.nth = log.counts[id]
	log.strides = append(log.strides, stride{id: id, at: time.Since(w.began), steps: len(w.steps)})
	return id
}

// cancelFromTheTop cancels a workflow as "jobs cancel" does. For a child, it cancels the
// workflow that the app started. It reports false if that is past its point of no return.
func (w *World) cancelFromTheTop(job layout.Task) bool {
	ctx := context.Background()
	top, err := w.office.Tasks.Get(ctx, job.Ref)
	for err == nil && top.Parent != "" {
		top, err = w.office.Tasks.Get(ctx, w.office.DB.Table.ParseRef(top.Parent))
	}
	if err == nil {
		_, err = w.office.Tasks.Cancel(ctx, top)
	}
	if err != nil && !errors.Is(err, layout.ErrNotPending) {
		panic(err) // the office gets no faults
	}
	return err == nil
}

// isInterrupted reports whether ctx is that of the workflow which the plan has interrupted. The caller holds w.mu.
func (w *World) isInterrupted(ctx context.Context) bool {
	scope, err := invocation.Of(ctx)
	return err == nil && scope.Invocation().Job().Ref == w.workflows.interrupted
}

// Sleeps implements workflow.Probe.
func (o observer) Sleeps(ctx context.Context, wait time.Duration) time.Duration {
	w := o.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.plan.interruption.skipsSleeps || !w.isInterrupted(ctx) || w.workflows.skipped == maxSkippedSleeps {
		return wait
	}
	w.workflows.skipped++
	return 0
}

// Stopped implements workflow.Probe.
func (o observer) Stopped(ctx context.Context, name string) {
	w := o.world
	w.mu.Lock()
	defer w.mu.Unlock()
	log := &w.workflows
	if !w.isInterrupted(ctx) {
		return
	}
	log.stopped = append(log.stopped, name)
	switch {
	case !w.plan.interruption.findsDefers:
	case !isPanicking():
		panic("oncetest: looking for steps in a defer")
	case log.deferred == "":
		log.deferred = name
	}
}

// isPanicking reports whether its caller runs in a call that a panic has brought forward.
func isPanicking() bool {
	callers := make([]uintptr, 64)
	frames := goruntime.CallersFrames(callers[:goruntime.Callers(0, callers)])
	for {
		frame, more := frames.Next()
		if frame.Function == "runtime.gopanic" || !more {
			return frame.Function == "runtime.gopanic"
		}
	}
}
