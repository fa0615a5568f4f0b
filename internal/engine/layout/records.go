package layout

import (
	"time"

	"github.com/onceward/onceward/store"
)

// MaxResultBytes is the most that a row keeps of a result in its own column.
const MaxResultBytes = 32_000

// Receipt proves that a commit happened, and says which run of its closure did it.
type Receipt struct {
	Run         string    `json:"run"`
	At          time.Time `json:"at"`
	Function    string    `json:"function"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	// Subject is a hash of the event's subject.
	Subject string `json:"subject,omitempty"`
	Result  []byte `json:"result,omitempty"`
	// Job locates a job. The receipt is kept while that job lives.
	Job string `json:"job,omitempty"`

	// Unchanged means that the commit changed nothing, so the receipt can be withdrawn.
	Unchanged bool `json:"unchanged,omitempty"`
	// Refusal is the closure's error, and those that it wraps.
	Refusal []Cause `json:"refusal,omitempty"`
	// Rejected means that the closure's error was marked as poison.
	Rejected bool `json:"rejected,omitempty"`

	// Try says, for a decision, how often its handler had already tried the commit in that run.
	Try int `json:"try,omitempty"`

	// Step is set if the receipt is in a workflow's journal.
	Step Step `json:"step,omitzero"`
}

// Cause is one error in the chain of a refusal.
type Cause struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Value holds the error's exported fields, as JSON.
	Value string `json:"value,omitempty"`

	// Methods means that the error had methods beyond Error and Unwrap.
	Methods bool `json:"methods,omitzero"`
	// Hidden means that none of the error's fields could be stored.
	Hidden bool `json:"hidden,omitzero"`
}

// Guard is the row at GuardKey. Only its version matters.
type Guard struct {
	At time.Time `json:"at"`
}

// OutboxHead is the row at a run's outbox key.
type OutboxHead struct {
	At time.Time `json:"at"`
	// Tombstone means that the run may never commit.
	Tombstone bool `json:"tombstone,omitempty"`
	// Sent holds, by destination, a bit for each event that the destination has confirmed.
	Sent    map[string][]byte `json:"sent,omitempty"`
	JobsSet bool              `json:"jobsSet,omitempty"`
}

// Listed is a task's entry on the attention list. It holds enough to list and
// filter the task without reading its row.
type Listed struct {
	Task
	Table     string `json:"table"`
	Partition string `json:"partition"`
	ID        string `json:"job"`
}

// ListedTask returns a task as its entry on the attention list describes it.
func ListedTask(row store.Row) (Task, error) {
	entry, err := Decode[Listed](row)
	entry.Ref = TaskRef{Partition: store.Partition{Table: entry.Table, Key: entry.Partition}, ID: entry.ID}
	return entry.Task, err
}

// Heartbeat records the last sweep.
type Heartbeat struct {
	At time.Time `json:"at"`
}
