package limit_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store/memory"
)

// rig is one line on a fake clock. Nothing answers its wake-ups but the test.
type rig struct {
	*testing.T
	db      *db.DB
	wakeups *wakeup.Wakeups
	fn      *work.Function
	limits  *limit.Limits
	line    *limit.Line
}

func withLine(t *testing.T, l manifest.Limit, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		background := pace.NewBackground()
		clock := pace.Clock{Scale: 1, Retention: pace.DefaultRetention}
		r := &rig{T: t, db: db.New(memory.New(), "onceward", background)}
		r.wakeups = wakeup.New(r.db, clock, background, nil)
		r.fn = &work.Function{Function: manifest.Function{Name: "Call", Trigger: manifest.Job, Limit: l}}
		r.limits = limit.New(r.db, r.wakeups, clock, background)
		r.line = r.limits.For(r.fn, "key")
		test(r)
		r.must(background.Close(t.Context()))
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) enter() *limit.Slot {
	r.Helper()
	slot, err := r.line.Enter(r.Context(), "id")
	r.must(err)
	return slot
}

// join stores a watchdog for a task that is due now, and has the task join the line.
func (r *rig) join(id string) {
	r.Helper()
	t := layout.Task{Ref: r.db.Table.Task(id), Due: time.Now(), Generation: id}
	watchdog := layout.Wakeup{
		Lane: layout.JobLane.Name, ID: id, Due: time.Now().Add(time.Minute),
		Table: t.Ref.Partition.Table, Partition: t.Ref.Partition.Key, TaskID: id,
	}
	r.must(r.wakeups.Set(r.Context(), watchdog))
	r.must(r.line.Join(r.Context(), watchdog, t))
}

// dueWithin returns the wake-ups that are due so soon, either the line's or the tasks'.
func (r *rig) dueWithin(wait time.Duration, ofLine bool) []layout.Wakeup {
	r.Helper()
	var due []layout.Wakeup
	for w, err := range r.wakeups.In(r.Context(), r.db.Table.Shards(layout.JobLane), time.Now().Add(wait), 0) {
		r.must(err)
		if w.Line == ofLine {
			due = append(due, w)
		}
	}
	return due
}

// open answers the line's wake-up, which must be due, and returns the one slot that is free and its choice.
func (r *rig) open() (*limit.Slot, layout.Waiter) {
	r.Helper()
	due := r.dueWithin(0, true)
	if len(due) == 0 {
		r.Fatal("the line has no wake-up that is due")
	}
	slots, err := r.limits.Open(r.Context(), r.fn, due[0])
	r.must(err)
	if len(slots) != 1 {
		r.Fatalf("got %d slots, want 1", len(slots))
	}
	chosen, err := slots[0].Next(r.Context(), true)
	r.must(err)
	return slots[0], *chosen
}

var oneAtATime = manifest.Limit{Concurrency: 1}

func TestReleaseWakesTheLineForItsOldestTask(t *testing.T) {
	withLine(t, oneAtATime, func(r *rig) {
		first := r.enter()
		for i := range 3 {
			time.Sleep(time.Second)
			r.join(fmt.Sprint("task ", i))
		}
		if n := len(r.dueWithin(7*pace.Day, false)); n > 0 {
			r.Errorf("%d waiting tasks would wake by themselves", n)
		}
		first.Release(r.Context())
		if r.enter() != nil {
			r.Error("new work overtook the line")
		}
		slot, chosen := r.open()
		defer slot.Release(r.Context())
		if chosen.Wakeup.TaskID != "task 0" {
			r.Errorf("%s was chosen", chosen.Wakeup.TaskID)
		}
	})
}

func TestDismissedTaskGetsAWatchdogEvenIfItsParkedOneHasGone(t *testing.T) {
	withLine(t, oneAtATime, func(r *rig) {
		r.join("task")
		slot, chosen := r.open()
		defer slot.Release(r.Context())
		r.must(r.wakeups.Drop(r.Context(), chosen.Wakeup))
		r.must(slot.Dismiss(r.Context(), chosen))
		if n := len(r.dueWithin(time.Minute, false)); n != 1 {
			r.Errorf("the task has %d watchdogs, want 1", n)
		}
	})
}

func TestLineKeepsAWakeupThatHasTheKeyOfTheOneItAnswers(t *testing.T) {
	withLine(t, oneAtATime, func(r *rig) {
		slot := r.enter()
		defer slot.Release(r.Context())
		r.join("task")
		_, err := r.limits.Open(r.Context(), r.fn, r.dueWithin(time.Minute, true)[0])
		r.must(err)
		time.Sleep(time.Second)
		if len(r.dueWithin(time.Minute, true)) == 0 {
			r.Error("a task waits in a line that has no wake-up")
		}
	})
}

func TestRateCountsFromTheStartOfTheHandler(t *testing.T) {
	withLine(t, manifest.Limit{Rate: 1, RateSeconds: 5}, func(r *rig) {
		slot := r.enter()
		handler := slot.Use(func(context.Context) error { return nil })
		time.Sleep(8 * time.Second)
		if r.enter() != nil {
			r.Fatal("the slot came free before its handler started")
		}
		r.must(handler(r.Context()))
		slot.Release(r.Context())
		time.Sleep(5 * time.Second)
		if r.enter() != nil {
			r.Error("the slot came free within the period")
		}
		time.Sleep(200 * time.Millisecond)
		if r.enter() == nil {
			r.Error("the slot is still held after the period")
		}
	})
}

func TestHandlerThatIsTooLateForItsSlotIsPutOff(t *testing.T) {
	withLine(t, manifest.Limit{Rate: 1, RateSeconds: 60}, func(r *rig) {
		slot := r.enter()
		handler := slot.Use(func(context.Context) error {
			r.Error("the handler ran")
			return nil
		})
		time.Sleep(20 * time.Second)
		verdict := work.VerdictOf(handler(r.Context()))
		if verdict.Until.IsZero() || !verdict.NothingHappened {
			r.Errorf("got %+v, want a wait that uses no attempt", verdict)
		}
		slot.Release(r.Context())
		if r.enter() == nil {
			r.Error("a start that never happened counts against the rate")
		}
	})
}

func TestSlotsThatOpenTogetherStartTheOldestTasks(t *testing.T) {
	withLine(t, manifest.Limit{Rate: 3, RateSeconds: 60}, func(r *rig) {
		for i := range 9 {
			time.Sleep(time.Second)
			r.join(fmt.Sprint("task ", i))
		}
		slots, err := r.limits.Open(r.Context(), r.fn, r.dueWithin(0, true)[0])
		r.must(err)
		var chosen []string
		for _, slot := range slots {
			next, err := slot.Next(r.Context(), true)
			r.must(err)
			chosen = append(chosen, next.Wakeup.TaskID)
		}
		if !slices.Equal(chosen, []string{"task 0", "task 1", "task 2"}) {
			r.Errorf("chose %q", chosen)
		}
	})
}
