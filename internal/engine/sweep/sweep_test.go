package sweep_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// jobTakes is how long each job runs.
const jobTakes = 3 * time.Second

var serving = sweep.Platform{Serves: true}

// rig is a sweeper that runs jobs in its own process. A job only notes when it started, and drops its watchdog.
type rig struct {
	*parttest.Process
	sweeper *sweep.Sweeper
	began   time.Time // It is on the minute, as the host's timer is.

	mu     sync.Mutex
	starts map[string][]time.Duration // They are by function, counted from began.
}

func withSweeper(t *testing.T, on sweep.Platform, test func(*rig)) {
	parttest.Run(t, func(p *parttest.Process) { test(newRig(p, on)) })
}

func newRig(p *parttest.Process, on sweep.Platform) *rig {
	r := &rig{Process: p, began: time.Now(), starts: map[string][]time.Duration{}}
	r.sweeper = sweep.New(sweep.Config{
		On: on, DB: p.DB, Wakeups: p.Wakeups, Tasks: p.Tasks, Controls: p.Controls, Roster: p.Roster,
		Outbox: outbox.New(p.DB, p.Wakeups, p.Clock, p.Background, nil, nil, nil),
		Clock:  p.Clock, Background: p.Background, Functions: p.Functions, Observer: work.Unobserved, Log: p.Call.Log,
		RunTask: r.runJob,
	})
	return r
}

func (r *rig) runJob(ctx context.Context, _ work.Call, watchdog layout.Wakeup) {
	r.mu.Lock()
	r.starts[watchdog.Function] = append(r.starts[watchdog.Function], time.Since(r.began))
	r.mu.Unlock()
	time.Sleep(jobTakes)
	r.Wakeups.DropLater(ctx, watchdog)
}

// schedule stores the watchdog of a job, and tells nobody.
func (r *rig) schedule(function, id string, due time.Duration) layout.Wakeup {
	r.Helper()
	w := layout.Wakeup{Lane: layout.JobLane.Name, ID: id, TaskID: id, Function: function, Due: r.began.Add(due)}
	r.Must(r.Wakeups.Set(r.Context(), w))
	return w
}

func (r *rig) sweep() {
	r.Helper()
	r.Must(r.sweeper.Sweep(r.Context(), r.Call))
}

// wantStarts checks that so many of a function's jobs started at about a time.
func (r *rig) wantStarts(function string, at time.Duration, want int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	got := 0
	for _, start := range r.starts[function] {
		if start >= at && start <= at+200*time.Millisecond {
			got++
		}
	}
	if got != want {
		r.Errorf("%d jobs of %s started at %s, want %d; all started at %v", got, function, at, want, r.starts[function])
	}
}

func TestJobStartsOnTimeOnceThisProcessHasStoredOrSeenItsWatchdog(t *testing.T) {
	withSweeper(t, serving, func(r *rig) {
		r.schedule("Seen", "a", 10*time.Second)
		r.schedule("Seen", "b", 20*time.Second)
		r.sweep()
		r.Pass(30 * time.Second)
		r.wantStarts("Seen", 10*time.Second, 1)
		r.wantStarts("Seen", 20*time.Second, 1)

		r.sweeper.Soon(r.Context(), r.schedule("Stored", "c", 40*time.Second))
		r.Pass(30 * time.Second)
		r.wantStarts("Stored", 40*time.Second, 1)
	})
}

func TestBacklogStartsAsItsShareMakesRoomAndDelaysNoOtherFunction(t *testing.T) {
	withSweeper(t, serving, func(r *rig) {
		for i := range dispatch.InProcessWidth + 10 {
			r.schedule("Busy", strconv.Itoa(i), 0)
		}
		r.schedule("Other", "last", 0)
		r.sweep()
		r.Pass(3 * jobTakes)
		r.wantStarts("Other", 0, 1)
		r.wantStarts("Busy", 0, dispatch.InProcessWidth)
		r.wantStarts("Busy", jobTakes, 10)
	})
}

func TestInvocationStaysOpenForTheJobsOfItsMinuteWhereTheProcessMayFreeze(t *testing.T) {
	withSweeper(t, sweep.Platform{Serves: true, MayFreeze: true}, func(r *rig) {
		r.schedule("Near", "a", 20*time.Second)
		r.schedule("Next minute", "b", 62*time.Second)
		leave := r.sweeper.Hold(r.Context())
		r.sweep()
		leave()
		stayed := time.Since(r.began)
		if stayed.Truncate(time.Second) != 20*time.Second+jobTakes {
			r.Errorf("the invocation stayed for %s", stayed)
		}
		r.Pass(time.Minute)
		r.wantStarts("Near", 20*time.Second, 1)
		r.wantStarts("Next minute", 62*time.Second, 0) // No invocation is open then.
	})
}

func TestExpiryReadsAJobOnceForAllTheReceiptsThatItKeeps(t *testing.T) {
	const steps = 50
	withSweeper(t, serving, func(r *rig) {
		ref := r.DB.Table.Task("asleep")
		_, _, err := r.Tasks.Add(r.Context(), layout.Task{Ref: ref, Kind: layout.Scheduled, State: layout.Pending, Due: r.began.AddDate(1, 0, 0)})
		r.Must(err)
		account := store.Partition{Table: "accounts", Key: "a"}
		write := func(name, keptBy string) {
			receipt := layout.Encode(&layout.Receipt{At: time.Now(), Job: keptBy})
			r.Must(r.DB.Writes.Write(r.Context(), account, store.Op{Action: store.Insert, Key: layout.ReceiptPrefix + name, Columns: receipt}))
		}
		write("of an event", "")
		for i := range steps {
			write(strconv.Itoa(i), ref.String())
		}
		r.Wakeups.NoteExpiry(r.Context(), account)
		r.Pass(pace.DefaultRetention + 2*pace.Day)

		before := r.Link.Requests()
		r.sweep()
		if r.Link.Requests()-before >= steps {
			r.Errorf("the sweep made %d requests", r.Link.Requests()-before)
		}
		left := 0
		for _, err := range r.DB.Range(r.Context(), account, store.Range{}) {
			r.Must(err)
			left++
		}
		if left != steps {
			r.Errorf("%d receipts are left, want the job's %d", left, steps)
		}
	})
}

func TestStatusReportsASweepThatHasStopped(t *testing.T) {
	withSweeper(t, serving, func(r *rig) {
		r.sweep()
		for _, want := range []int{0, 1} {
			status, err := r.sweeper.Status(r.Context(), 0)
			r.Must(err)
			if len(status.Problems()) != want {
				r.Errorf("after %s the problems are %q", time.Since(r.began), status.Problems())
			}
			r.Pass(sweep.Patience + manifest.SweepInterval)
		}
	})
}

// slowReads is a store on which to read one row takes longer than a sweep keeps starting work.
type slowReads struct{ store.Store }

func (s slowReads) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	time.Sleep(9 * time.Second)
	return s.Store.Get(ctx, p, key)
}

func TestOnlyAProcessThatServesGoesOnWithASweepThatRanOutOfTime(t *testing.T) {
	const moreThanAtOnce = 201
	for on, want := range map[sweep.Platform]int{serving: 0, {}: 1} {
		parttest.Run(t, func(p *parttest.Process) {
			p.DB = db.New(slowReads{p.Link}, "onceward", p.Background)
			r := newRig(p, on)
			for i := range moreThanAtOnce {
				w := layout.Wakeup{Lane: layout.OutboxLane.Name, ID: strconv.Itoa(i), Table: "accounts", Partition: "a", Due: r.began}
				r.Must(r.Wakeups.Set(r.Context(), w))
			}
			r.sweep()
			r.Pass(time.Minute)
			left := 0
			for _, err := range r.Wakeups.In(r.Context(), r.DB.Table.Shards(layout.OutboxLane), time.Time{}, 0) {
				r.Must(err)
				left++
			}
			if left != want {
				r.Errorf("on %+v, %d wake-ups are left, want %d", on, left, want)
			}
		})
	}
}

func TestEntryThatItsTaskLeftBehindLeavesTheAttentionList(t *testing.T) {
	withSweeper(t, serving, func(r *rig) {
		states := []layout.State{layout.Stranded, layout.Stranded, layout.Stranded, layout.Done, layout.Done, layout.Pending}
		for i, state := range states {
			id := strconv.Itoa(i)
			task := layout.Task{Ref: layout.TaskRef{Partition: layout.UserPartition("accounts", "ada"), ID: id}}
			task.Kind = layout.Effect
			task.Generation = id
			task.Updated = time.Now()
			task.State = layout.Stranded
			watchdog := r.Tasks.WatchdogOf(task)
			r.Must(r.Wakeups.Set(r.Context(), watchdog))
			r.Must(r.Wakeups.List(r.Context(), watchdog, layout.Listed{Task: task, Table: watchdog.Table, Partition: watchdog.Partition, ID: id}))
			task.State = state
			r.Must(r.DB.Writes.Write(r.Context(), task.Ref.Partition, db.PutOver("", task.Ref.Key(), task.Columns())))
		}
		for range 100 {
			r.sweep()
			r.Pass(time.Minute)
		}
		status, err := r.sweeper.Status(r.Context(), 0)
		r.Must(err)
		if status.Stranded != 3 {
			r.Errorf("%d are counted as stranded, and 3 are", status.Stranded)
		}
	})
}
