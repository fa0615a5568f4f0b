package layout

import "fmt"

// A workflow keeps its signals in its job's partition, as receipts.
const signalPrefix = ReceiptPrefix + "s:" // + a hash of the job's id and inbox, ":", one of the signal's name, ":", a number

// Mailbox is what the row of a workflow's job knows of its signals.
type Mailbox struct {
	Inbox     string `json:"inbox,omitzero"`     // keeps out the signals of a job that had the key before
	Signals   int    `json:"signals,omitzero"`   // how many have been sent, even before there was a job
	Listening bool   `json:"listening,omitzero"` // a signal is to wake it
}

// InboxPrefix starts the keys of all the signals that the job has not taken yet.
func (t *Task) InboxPrefix() string { return signalPrefix + Hash(t.Ref.ID, t.Workflow.Inbox) + ":" }

// SignalPrefix starts the keys of those of one name.
func (t *Task) SignalPrefix(name string) string { return t.InboxPrefix() + Hash(name) + ":" }

// SignalKey returns the key of the signal that was counted last. Keys sort in the order of sending.
func (t *Task) SignalKey(name string) string {
	return fmt.Sprintf("%s%012d", t.SignalPrefix(name), t.Workflow.Signals)
}

// Signal is the payload of a task that takes a signal to another partition.
type Signal struct {
	Table     string `json:"table"`
	Partition string `json:"partition"`
	Key       string `json:"key"`
	Name      string `json:"name"`
	Data      []byte `json:"data"`
}
