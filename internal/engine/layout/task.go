package layout

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// State is where a task is in the one state machine that every kind shares:
//
//	pending     -> claimed, cancelled, quarantined
//	claimed     -> done, pending, stranded, quarantined
//	done        -> pending, stranded, quarantined (its handler failed after Finish)
//	stranded    -> done, pending (a person says what happened)
//	quarantined -> pending, cancelled (a person decides)
//
// An owner whose claim has lapsed while it lives carries on as from claimed.
type State string

// The states.
const (
	Pending     State = "pending"
	Claimed     State = "claimed"
	Done        State = "done"
	Cancelled   State = "cancelled"
	Stranded    State = "stranded"
	Quarantined State = "quarantined"
)

// NeedsPerson reports whether a task in this state waits for an operator.
func (s State) NeedsPerson() bool { return s == Stranded || s == Quarantined }

// StateOf reads only the state of a task's row, or of its entry on the attention list.
func StateOf(columns store.Columns) State { return State(columns["state"].Text()) }

// ErrNotPending reports that a task has been claimed, or has ended.
var ErrNotPending = errors.New("the job is no longer pending")

// TaskRef locates a task.
type TaskRef struct {
	Partition store.Partition
	ID        string
}

// String returns "table/partition/id".
func (r TaskRef) String() string { return r.Partition.String() + "/" + r.ID }

// Key returns the task's row key.
func (r TaskRef) Key() string { return TaskPrefix + r.ID }

// NotFound returns the error for there being no such task.
func (r TaskRef) NotFound() error { return fmt.Errorf("job %s: %w", r, store.ErrNotFound) }

// TaskFrom decodes a task's row.
func TaskFrom(p store.Partition, row store.Row) (Task, error) {
	t, err := Decode[Task](row)
	t.Ref = TaskRef{p, strings.TrimPrefix(row.Key, TaskPrefix)}
	t.Body = BodyOf(row)
	t.Version = row.Version
	return t, err
}

// Columns encodes the task's row.
func (t *Task) Columns() store.Columns { return t.Body.In(Encode(t)) }

// Row returns the task's row.
func (t *Task) Row() store.Row {
	return store.Row{Key: t.Ref.Key(), Columns: t.Columns(), Version: t.Version}
}

// SetPayload gives a new task its payload. Its Ref must be set.
func (t *Task) SetPayload(payload []byte) { t.Body, t.Chunks = SplitBody(t.Ref.Key(), payload) }

// ReplacePayload is SetPayload for a task whose row may hold one already.
func (t *Task) ReplacePayload(payload []byte) {
	deletes := t.Body.ChunkDeletes(t.Ref.Key())
	t.SetPayload(payload)
	t.Chunks = append(t.Chunks, deletes[min(len(t.Chunks), len(deletes)):]...)
}

// Identity returns what a job's receipts, stable ids and provider keys derive from.
// It holds across attempts and reschedules.
func (t *Task) Identity() []string {
	if t.Instance == "" {
		return []string{"job", t.Ref.ID}
	}
	return []string{"keyed job", t.Instance}
}

// Keeps reports whether the task keeps a row that names it, and would otherwise expire
// then. A task that began after that only shares an id with the one that kept the row.
func (t *Task) Keeps(expires time.Time) bool {
	return t.Exists() && t.Watched() && t.Created.Before(expires)
}

// Attempt is one entry in a task's history.
type Attempt struct {
	At      time.Time    `json:"at"`
	Outcome work.Outcome `json:"outcome"`
	Error   string       `json:"error,omitempty"`
	// Code classifies Error. A task keeps only the latest.
	Code work.Code `json:"-"`
	// Partitions are those that work.AfterTrying noted. A task keeps those of all its attempts.
	Partitions []string `json:"-"`
	Invocation string   `json:"invocation,omitempty"`
	Build      string   `json:"build,omitempty"`
}

// LastAttempt returns the latest entry in the task's history, and reports whether there is one.
func (t *Task) LastAttempt() (Attempt, bool) {
	if len(t.History) == 0 {
		return Attempt{}, false
	}
	return t.History[len(t.History)-1], true
}

// FailedWith reports whether the task's reason has the code.
func (t *Task) FailedWith(code work.Code) bool {
	if t.Code == "" {
		return earlierCode(t.Reason) == code
	}
	return t.Code == code
}

// Exists reports whether there is such a task.
func (t *Task) Exists() bool { return t.Kind != "" }

// Watched reports whether the task is unfinished work, which always has a wake-up
// or a place on the attention list. A passive task counts only while it could strand.
func (t *Task) Watched() bool {
	if t.Traits().Passive {
		return t.State == Stranded || t.State == Claimed && t.SingleShot
	}
	return t.State != Done && t.State != Cancelled
}

// Waiting reports whether a wake-up will run the task when it is due.
func (t *Task) Waiting() bool { return t.State == Pending && !t.Traits().Passive }

// IsDue reports whether the task is waiting, and its time has come.
func (t *Task) IsDue() bool { return t.Waiting() && !time.Now().Before(t.Due) }

// HeldBy reports whether a claim's owner may still say how its run ended. It may
// even after the claim has lapsed, because it knows best, until another run claims
// the task or a person ends it.
func (t *Task) HeldBy(owner string) bool { return t.Owner == owner && t.State != Cancelled }

// everClaimed reports whether any run has claimed the task. Attempts cannot tell, because a snooze or a retry lowers it.
// A claim counts even if it was given back before its handler was called. A quarantine in place of a claim does not.
func (t *Task) everClaimed() bool { return !t.Deadline.IsZero() }

// MayHaveActed reports whether the task has been claimed for a run that may have had an effect.
func (t *Task) MayHaveActed() bool { return t.everClaimed() && !t.Harmless }

// Quarantine sets the task aside. That uses up a person's permission to run an Unsafe handler.
func (t *Task) Quarantine() {
	t.State = Quarantined
	t.AllowUnsafe = false
}

// Cancel ends a task that is waiting or quarantined.
func (t *Task) Cancel() error {
	if !t.Waiting() && t.State != Quarantined {
		return t.NotPending()
	}
	t.State = Cancelled
	return nil
}

// NotPending returns the error for a change that needs a pending task.
func (t *Task) NotPending() error {
	return fmt.Errorf("%w: %s is %s", ErrNotPending, t.Ref.ID, t.State)
}

// DeliveriesField is the diagnostic that says how often Event Grid tried a dead letter.
const DeliveriesField = "deliveryAttempts"
