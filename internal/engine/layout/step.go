package layout

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

// StepKind is what a workflow's step does.
type StepKind string

// The kinds of step, named as the calls that take them are.
const (
	CommitStep StepKind = "Commit"
	CallStep   StepKind = "Step"
	OnceStep   StepKind = "Once"
	ChildStep  StepKind = "Call"
	SleepStep  StepKind = "Sleep"
	AwaitStep  StepKind = "Await"
	UndoStep   StepKind = "Undo"
	GateStep   StepKind = "Added"
	ReadStep   StepKind = "Read"
)

// HasEffect reports whether a step of the kind changes anything but the workflow itself.
func (k StepKind) HasEffect() bool {
	return k == CommitStep || k == CallStep || k == OnceStep || k == ChildStep
}

// Step is what a receipt in a workflow's journal says of its step.
type Step struct {
	// Name is the step's name, after the keys of the items that it is in.
	Name  string   `json:"name"`
	Kind  StepKind `json:"kind"`
	Order int      `json:"order"`
	// In lists the items that the step is in, the outermost first, each as a hash and a slash.
	In string `json:"in,omitzero"`
	// Inner means that the closure of a Step or an Undo took the step.
	Inner bool `json:"inner,omitzero"`

	// Open means that the step has no outcome yet, or is an Undo that has not run.
	Open bool `json:"open,omitzero"`
	// Unsure means that the step may have happened, though it has not succeeded.
	Unsure bool `json:"unsure,omitzero"`
	// Tries is how often the step has failed.
	Tries int `json:"tries,omitzero"`
	// GaveUp means that the step ran out of attempts.
	GaveUp bool `json:"gaveUp,omitzero"`
	// Waived means that a person has let the workflow go on without the step.
	Waived bool `json:"waived,omitzero"`
	// Version is the version of the step's result.
	Version string `json:"version,omitzero"`

	// Until is when a wait ends.
	Until time.Time `json:"until,omitzero"`
	// Signal is the signal that an Await waits for.
	Signal string `json:"signal,omitzero"`
	// Chosen is the signal that an Await of several has taken.
	Chosen string `json:"chosen,omitzero"`
	// Key is the provider key of a Step that has failed, for a person to ask about.
	Key string `json:"key,omitzero"`
	// Child is the id of the workflow that a Call has started.
	Child string `json:"child,omitzero"`
	// Partition is a hash of where a commit that is in doubt was sent.
	Partition string `json:"partition,omitzero"`
	// AfterFailure means that the step before an Undo failed.
	AfterFailure bool `json:"afterFailure,omitzero"`
	// Large means that the result of a Once is only in its effect's row.
	Large bool `json:"large,omitzero"`
}

// Finished reports whether the step has its outcome. A Sleep has once its time is up, whether or not that is recorded.
func (s Step) Finished() bool {
	return s.Kind != "" && (!s.Open || s.Kind == SleepStep && !time.Now().Before(s.Until))
}

// Begun is a step that may have happened. It counts only until the journal has a row for the step.
type Begun struct {
	Key  string    `json:"key"`
	At   time.Time `json:"at"`
	Step Step      `json:"step"`
}

// BegunStep returns a workflow's Begun as an entry of its journal. The key is empty if there is none.
func (t *Task) BegunStep() (key string, entry Receipt) {
	begun := t.Workflow.Begun
	return begun.Key, Receipt{At: begun.At, Function: t.Function, Job: t.Ref.String(), Step: begun.Step}
}

// A commit's receipt may be in the job's own partition, under the step's key. So
// the journal keeps its own word on a commit beside that key.
const besideReceipt = "+"

// StepKey returns the key of the step that a row of the journal is about.
func StepKey(rowKey string) string { return strings.TrimSuffix(rowKey, besideReceipt) }

// JournalRows returns the writes that put a step in the journal.
func JournalRows(stepKey string, entry Receipt) []store.Op {
	if entry.Step.Kind == CommitStep {
		stepKey += besideReceipt
	}
	body, chunks := SplitResult(stepKey, entry.Result)
	if len(entry.Result) > MaxResultBytes {
		entry.Result = nil
	}
	head := store.Op{Action: store.Upsert, Key: stepKey, Columns: body.In(Encode(&entry))}
	return append([]store.Op{head}, chunks...)
}

// SplitResult is SplitBody for a receipt's result, if that is too large for its own column.
func SplitResult(receiptKey string, result []byte) (Body, []store.Op) {
	if len(result) <= MaxResultBytes {
		return Body{}, nil
	}
	return SplitBody(receiptKey, result)
}

// LoadReceipt decodes a receipt's row, and reads the rest of a large result.
func LoadReceipt(ctx context.Context, from store.Reader, p store.Partition, row store.Row) (Receipt, error) {
	r, err := Decode[Receipt](row)
	if err != nil || len(r.Result) > 0 {
		return r, err
	}
	r.Result, err = BodyOf(row).Load(ctx, from, p, row.Key)
	return r, err
}

// LoadJournal reads a workflow's steps, by key.
func LoadJournal(ctx context.Context, from store.Reader, job Task) (map[string]Receipt, error) {
	entries := map[string]Receipt{}
	for row, err := range from.Range(ctx, job.Ref.Partition, WithPrefix(job.ReceiptPrefix(), 0)) {
		var entry Receipt
		if err == nil {
			entry, err = LoadReceipt(ctx, from, job.Ref.Partition, row)
		}
		if err != nil {
			return nil, fmt.Errorf("read the steps of %s: %w", job.Ref, err)
		}
		if entry.Step.Kind == "" {
			continue // It only bars a commit, or is the workflow's result.
		}
		key := StepKey(row.Key)
		_, hasReceipt := entries[key] // A step's receipt sorts first, so it has been read by now.
		if !hasReceipt || !entry.Step.Open {
			entries[key] = entry
		}
	}
	key, begun := job.BegunStep()
	_, hasRow := entries[key]
	if key != "" && !hasRow {
		entries[key] = begun
	}
	return entries, nil
}
