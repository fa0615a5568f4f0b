package layout

import (
	"time"
)

// MaxResultBytes is the most that a row keeps of a result in its own column.
const MaxResultBytes = 32_000

// Receipt proves that a commit happened, and says which run of its closure did it.
type Receipt struct {
	Run         string    `json:"run"`
	At          time.Time `json:"at"`
	Function    string    `json:"function"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	Subject     string    `json:"subject,omitempty"` // a hash of the event's
	Result      []byte    `json:"result,omitempty"`
	Job         string    `json:"job,omitempty"` // keeps the receipt while this job lives

	Unchanged bool    `json:"unchanged,omitempty"` // the commit changed nothing, so the receipt can be withdrawn
	Refusal   []Cause `json:"refusal,omitempty"`   // the closure's error, and those that it wraps
	Rejected  bool    `json:"rejected,omitempty"`  // that error was marked as poison

	Try int `json:"try,omitempty"` // of a decision: how often its handler had already tried the commit in that run

	Step Step `json:"step,omitzero"` // in a workflow's journal
}

// Cause is one error in the chain of a refusal.
type Cause struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Value string `json:"value,omitempty"` // its exported fields, as JSON

	Methods bool `json:"methods,omitzero"` // it had methods beyond Error and Unwrap
	Hidden  bool `json:"hidden,omitzero"`  // none of its fields could be stored
}

// Guard is the row at GuardKey. Only its version matters.
type Guard struct {
	At time.Time `json:"at"`
}

// OutboxHead is the row at a run's outbox key.
type OutboxHead struct {
	At        time.Time         `json:"at"`
	Tombstone bool              `json:"tombstone,omitempty"` // the run may never commit
	Sent      map[string][]byte `json:"sent,omitempty"`      // by destination, a bit for each event that it has confirmed
	JobsSet   bool              `json:"jobsSet,omitempty"`
}

// Listed is a task's entry on the attention list. It holds enough to list and
// filter the task without reading its row.
type Listed struct {
	Task
	Table     string `json:"table"`
	Partition string `json:"partition"`
	ID        string `json:"job"`
}

// Heartbeat records the last sweep.
type Heartbeat struct {
	At time.Time `json:"at"`
}
