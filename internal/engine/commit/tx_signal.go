package commit

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Signal stages a signal for the workflow that has a key in a partition. If that is
// not the commit's own, it stages a task that takes the signal there.
func (tx *Tx) Signal(to store.Partition, key, name string, data []byte) {
	err := errors.Join(to.Validate(), checkKey(key))
	switch {
	case err != nil:
	case name == "":
		err = errors.New("the signal's name is empty")
	case len(data) > layout.MaxResultBytes:
		err = fmt.Errorf("the data is %d bytes, over the limit of %d", len(data), layout.MaxResultBytes)
	case to == tx.commit.partition:
		err = tx.deliver(key, name, data)
	default:
		err = tx.forward(layout.Signal{Table: to.Table, Partition: to.Key, Key: key, Name: name, Data: data})
	}
	if err != nil {
		tx.Fail(fmt.Errorf("send %q to %.100q: %w", name, key, err))
	}
}

// Deliver stages a signal that a task has brought to the commit's partition.
func (tx *Tx) Deliver(s layout.Signal) error { return tx.deliver(s.Key, s.Name, s.Data) }

// deliver always writes the job's row, even where there is no job yet. So a workflow
// cannot start, or begin to wait, between this commit's read and its batch.
func (tx *Tx) deliver(key, name string, data []byte) error {
	job, err := tx.loadJob(key)
	switch {
	case err != nil:
		return err
	case !job.Exists() || tx.expired(job):
		job = layout.Task{Ref: job.Ref, State: layout.Cancelled, Body: job.Body, Workflow: layout.Workflow{Mailbox: layout.Mailbox{Signals: job.Workflow.Signals}}}
	case !job.Workflow.On:
		return work.Reject(fmt.Errorf("that job is of type %q, which is not a workflow", job.Type))
	case !job.Watched():
		return nil // nothing is left to take it
	}
	job.Workflow.Signals++
	tx.stage(job.SignalKey(name)).Replace(layout.Encode(&layout.Receipt{At: time.Now(), Job: job.Ref.String(), Result: data}))
	if job.Workflow.Listening && job.Waiting() && !job.IsDue() {
		return tx.wake(job)
	}
	tx.stageJob(job)
	return nil
}

func (tx *Tx) forward(s layout.Signal) error {
	id, err := tx.freeJobID()
	if err != nil {
		return err
	}
	payload, err := json.Marshal(s)
	if err != nil {
		return err
	}
	t := layout.Task{
		Ref: tx.ref(id), Kind: layout.Forwarded, Function: manifest.ReplayFunction, Type: layout.Clip(s.Name),
		Trace: tx.commit.Onward(tx.ctx), Created: time.Now(),
	}
	t.SetPayload(payload) // it is too small to have chunks
	return tx.stagePending(t, time.Now())
}

// newMailbox returns the mailbox of a workflow that takes the place of whatever has its id.
func (tx *Tx) newMailbox(id string) (layout.Mailbox, error) {
	before, err := tx.loadJob(id)
	m := layout.Mailbox{Signals: before.Workflow.Signals}
	switch {
	case !before.Exists() || tx.expired(before):
	case before.Watched():
		m.Inbox = before.Workflow.Inbox
	default:
		m.Inbox = before.Instance
	}
	return m, err
}
