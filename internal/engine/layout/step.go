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
	Name  string   `json:"name"` // after the keys of the items that it is in
	Kind  StepKind `json:"kind"`
	Order int      `json:"order"`
	In    string   `json:"in,omitzero"`    // the items that it is in, the outermost first, each as a hash and a slash
	Inner bool     `json:"inner,omitzero"` // the closure of a Step or an Undo took it

	Open    bool   `json:"open,omitzero"`    // it has no outcome yet, or is an Undo that has not run
	Unsure  bool   `json:"unsure,omitzero"`  // it may have happened, though it has not succeeded
	Tries   int    `json:"tries,omitzero"`   // how often it has failed
	GaveUp  bool   `json:"gaveUp,omitzero"`  // it ran out of attempts
	Waived  bool   `json:"waived,omitzero"`  // a person has let the workflow go on without it
	Version string `json:"version,omitzero"` // of its result

	Until        time.Time `json:"until,omitzero"`        // of a wait
	Signal       string    `json:"signal,omitzero"`       // of an Await: what it waits for
	Chosen       string    `json:"chosen,omitzero"`       // of an Await of several signals: the one that it took
	Key          string    `json:"key,omitzero"`          // of a Step that has failed: its provider key, for a person to ask about
	Child        string    `json:"child,omitzero"`        // the id of the workflow that a Call has started
	Partition    string    `json:"partition,omitzero"`    // a hash of where a commit that is in doubt was sent
	AfterFailure bool      `json:"afterFailure,omitzero"` // of an Undo: the step before it failed
	Large        bool      `json:"large,omitzero"`        // of a Once: only its effect's row has the result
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
			continue // it only bars a commit, or is the workflow's result
		}
		key := StepKey(row.Key)
		_, hasReceipt := entries[key] // which sorts first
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
