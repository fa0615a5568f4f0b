package layout

import (
	"time"

	"github.com/onceward/onceward/store"
)

// Wakeup is a row in the framework's table that says "at this time, look there". Its key starts with its
// due time, so the sweep reads only what is due. It is a core, and a part that depends on its lane.
type Wakeup struct {
	// Lane names the lane that holds the row.
	Lane string `json:"lane"`
	// Shard is the partition of that lane.
	Shard int `json:"shard"`
	// Due is when to look.
	Due time.Time `json:"due"`
	// ID is the run's token, the task's generation, or a hash of the partition that is to expire.
	ID string `json:"id"`
	// Table is the table to look in.
	Table string `json:"table"`
	// Partition is the key of the partition to look in.
	Partition string `json:"partition"`
	// TaskID is the id of the task, or of the line, to look at. It is empty in the other lanes.
	TaskID string `json:"job,omitempty"`
	// Function names the function whose work this is.
	Function string `json:"function,omitempty"`
	// Since is when the work was first due, however often the wake-up has moved.
	Since time.Time `json:"since,omitzero"`
	// Tries counts how often the wake-up has fired since then.
	Tries int `json:"tries,omitzero"`
	// Error says why the last try failed.
	Error string `json:"error,omitempty"`
	// Awaits names, separated by spaces, the backbones whose failure was all that went wrong.
	Awaits string `json:"awaits,omitempty"`

	OutboxPart
	WatchdogPart
	ExpiryPart
}

// OutboxPart is the columns of an outbox entry's wake-up.
type OutboxPart struct {
	// Events counts the events in the entry.
	Events int `json:"events,omitzero"`
	// Spare means that the wake-up was written before its run began, and there may be no such run.
	Spare bool `json:"spare,omitzero"`
}

// WatchdogPart is the columns of a task's or a line's wake-up.
type WatchdogPart struct {
	// Parked means that the task waits for a pause to end or for its turn, so it is not overdue.
	Parked bool `json:"parked,omitzero"`
	// Line means that the wake-up is for the waiting line of a limit, whose id is both ID and TaskID.
	Line bool `json:"line,omitzero"`
}

// ExpiryPart is the columns of the wake-up that expires a partition's rows.
type ExpiryPart struct {
	// Cursor is the key at which an expiry that ran out of time goes on.
	Cursor string `json:"cursor,omitempty"`
}

// DueKey is the start of the keys of the wake-ups that are due at that millisecond.
func DueKey(due time.Time) string { return WakeupPrefix + due.UTC().Format("20060102T150405.000") }

// Key returns the wake-up's row key.
func (w Wakeup) Key() string { return DueKey(w.Due) + "|" + w.ID }

// Target returns the partition to look in.
func (w Wakeup) Target() store.Partition { return store.Partition{Table: w.Table, Key: w.Partition} }

// Task returns the task to look at.
func (w Wakeup) Task() TaskRef { return TaskRef{w.Target(), w.TaskID} }

// Upsert returns the write that sets the wake-up.
func (w Wakeup) Upsert() store.Op {
	return store.Op{Action: store.Upsert, Key: w.Key(), Columns: Encode(&w)}
}

// Delete returns the write that removes the wake-up.
func (w Wakeup) Delete() store.Op { return store.Op{Action: store.Delete, Key: w.Key()} }
