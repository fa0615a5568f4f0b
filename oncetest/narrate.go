package oncetest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// This file puts the engine's requests into words that are the same from run to run: they hold
// no token or time. It is the only file in the test kit that knows the stored format.

// describeRead describes a read of the row at key, or of the rows from there. It returns "" for a poll, on which no work depends.
func describeRead(e *engine.Engine, p store.Partition, key string) string {
	switch {
	case strings.HasPrefix(key, layout.RequestPrefix):
		return ""
	case strings.HasPrefix(key, layout.ReceiptPrefix) && strings.HasSuffix(key, ":"):
		return "read the workflow's steps or signals"
	case strings.HasPrefix(key, layout.ReceiptPrefix):
		return "read the receipt"
	case strings.HasPrefix(key, layout.TaskPrefix):
		return "read the job"
	case strings.HasPrefix(key, layout.LimitPrefix):
		return "read the limit"
	case strings.HasPrefix(key, layout.ReservedPrefix):
		return "read Onceward's rows in " + p.Table
	case e.DB.Table.Holds(p):
		return ""
	}
	return "read from " + p.Table
}

// describeWrite returns the step that writes a batch. A commit's is called "commit", and a heartbeat has no description.
func describeWrite(e *engine.Engine, p store.Partition, ops []store.Op) step {
	lane, _, _ := strings.Cut(p.Key, "-")
	deletes := 0
	for _, op := range ops {
		if op.Action == store.Delete {
			deletes++
		}
	}
	key := ops[0].Key
	switch {
	case p == e.DB.Table.Control(), strings.HasPrefix(key, layout.RequestPrefix):
		return step{}
	case strings.HasPrefix(key, layout.LimitPrefix) && strings.Contains(key, layout.WaiterMark):
		return step{what: "change the limit's line"}
	case strings.HasPrefix(key, layout.LimitPrefix) && deletes > 0:
		return step{what: "free a slot"}
	case strings.HasPrefix(key, layout.LimitPrefix):
		return step{what: "take a slot"}
	case deletes == len(ops) && strings.HasPrefix(key, layout.ReservedPrefix):
		return step{what: "clean up in " + p.Table, rank: rankChore}
	case deletes == len(ops):
		return step{what: "drop a wake-up (" + lane + ")", rank: rankChore, parts: deletes}
	case strings.HasPrefix(key, layout.ReceiptPrefix):
		return step{what: "commit"}
	case strings.HasPrefix(key, layout.TaskPrefix) && len(ops) > 1 && strings.HasPrefix(ops[1].Key, layout.ReceiptPrefix) && layout.StateOf(ops[0].Columns) == layout.Claimed:
		return step{what: "record the workflow's steps"}
	case strings.HasPrefix(key, layout.TaskPrefix):
		return step{what: fmt.Sprintf("mark the job %s", layout.StateOf(ops[0].Columns))}
	case strings.HasPrefix(key, layout.TrailPrefix):
		return step{what: "record the commit's partition", parts: len(ops)}
	case strings.HasPrefix(key, layout.OutboxPrefix):
		return step{what: "write to the outbox"}
	case !e.DB.Table.Holds(p):
		return step{what: "check what the commit read"}
	case lane == layout.ExpiryLane.Name:
		return step{what: "set a wake-up (" + lane + ")", rank: rankChore, parts: len(ops) - deletes}
	}
	return step{what: "set a wake-up (" + lane + ")", parts: len(ops) - deletes}
}

// sweepsWith reports whether a range is a sweep's read of what is due.
func sweepsWith(r store.Range) bool { return r.From == layout.WakeupPrefix && r.Limit == 0 }

// wakeupID returns what a wake-up keeps wherever it is moved to, or "" for another row.
func wakeupID(key string) string {
	if !strings.HasPrefix(key, layout.WakeupPrefix) {
		return ""
	}
	return key[strings.LastIndexByte(key, '|')+1:]
}

// scheduledIn returns the job that a row holds, if a commit scheduled it.
func scheduledIn(row store.Row) (layout.Task, bool) {
	if !strings.HasPrefix(row.Key, layout.TaskPrefix) {
		return layout.Task{}, false
	}
	job, err := layout.TaskFrom(store.Partition{}, row)
	return job, err == nil && job.Kind == layout.Scheduled
}

// handling is what the running handler works on. Outside a handler it is the zero value.
type handling struct {
	declared declaration.Kind
	id       string // of its event or job
	identity string // what is the same on every delivery
	item     string // its key in a fan-out
	workflow bool
}

func handlingOf(ctx context.Context) handling {
	s, err := invocation.Of(ctx)
	if err != nil {
		return handling{}
	}
	inv := s.Invocation()
	_, item := s.Item()
	return handling{inv.Function().Declared(), inv.Event().ID, inv.Identity(), item, inv.Function().Workflow}
}

// hasKey reports whether the running handler's request has an idempotency key.
func hasKey(ctx context.Context) bool {
	s, err := invocation.Of(ctx)
	if err != nil {
		return false
	}
	fingerprint, _ := s.Invocation().Fingerprint()
	return fingerprint != ""
}

// nextWakeup returns when a sweep will next have work, or the zero time.
func (w *World) nextWakeup() (next time.Time) {
	for wakeup, err := range w.office.Wakeups.In(context.Background(), w.office.DB.Table.Shards(layout.Lanes...), time.Time{}, 1) {
		w.must(err)
		next = earlier(next, wakeup.Due)
	}
	return next
}

// awaitsSweep reports whether work has been started and waits for a sweep: an
// outbox entry, a claim or a retry. Work that waits for its time or a person does not count.
func (w *World) awaitsSweep() bool {
	ctx := context.Background()
	shards := w.office.DB.Table.Shards(layout.OutboxLane, layout.JobLane, layout.ReplayLane)
	for wakeup, err := range w.office.Wakeups.In(ctx, shards, time.Time{}, 0) {
		w.must(err)
		if wakeup.Lane == layout.OutboxLane.Name {
			return true
		}
		job, err := w.office.Tasks.Load(ctx, wakeup.Task())
		w.must(err)
		retrying := job.IsDue() || job.Outcome == work.Failed || job.FailedWith(work.CodeClaimed)
		if job.Generation == wakeup.ID && job.Watched() && (job.State != layout.Pending || retrying) {
			return true
		}
	}
	return false
}
