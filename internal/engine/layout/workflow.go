package layout

import (
	"time"

	"github.com/onceward/onceward/store"
)

// A workflow keeps its journal in its job's partition, as receipts. So they live
// while the job does, and expire after it.
const journalPrefix = ReceiptPrefix + "w:" // + a hash of the job's identity, ":", a hash of the step's name

// Workflow is what the row of a workflow's job holds beyond any other's.
type Workflow struct {
	On       bool `json:"on,omitzero"`       // the job is a workflow
	Progress int  `json:"progress,omitzero"` // how far its journal had got when its attempts last began afresh
	Unsure   bool `json:"unsure,omitzero"`   // a step that is not in the journal may have happened

	Mailbox

	Cancelled bool   `json:"cancelled,omitzero"` // someone has asked it to stop
	Failure   string `json:"failure,omitzero"`   // why it has failed for good
	GaveUp    bool   `json:"gaveUp,omitzero"`    // it ran out of attempts, so a person must hear of it
	Undoing   bool   `json:"undoing,omitzero"`   // it will take no more steps forward
	Undone    bool   `json:"undone,omitzero"`
}

// IsPendingWorkflow reports whether a task's row may be that of a pending workflow, without decoding it.
func IsPendingWorkflow(columns store.Columns) bool {
	_, has := columns["workflow"]
	return has && StateOf(columns) == Pending
}

// Stopping reports whether the workflow has been cancelled, or has failed for good.
func (w Workflow) Stopping() bool { return w.Cancelled || w.Undoing }

// MustUndo reports whether the task is a workflow that has begun and not ended.
// To cancel one is to ask it to stop, so that it undoes its steps.
func (t *Task) MustUndo() bool { return t.Workflow.On && t.Watched() && !t.Deadline.IsZero() }

// StepKind is what a workflow's step does.
type StepKind string

// The kinds of step, named as the calls that take them are.
const (
	CommitStep StepKind = "Commit"
	CallStep   StepKind = "Step"
	OnceStep   StepKind = "Once"
	SleepStep  StepKind = "Sleep"
	AwaitStep  StepKind = "Await"
	UndoStep   StepKind = "Undo"
)

// Step is what a receipt in a workflow's journal says of its step.
type Step struct {
	Name  string   `json:"name"` // after the keys of the items that it is in
	Kind  StepKind `json:"kind"`
	Order int      `json:"order"`

	Open   bool      `json:"open,omitzero"`  // a wait that has not ended, or an Undo that has not run
	Until  time.Time `json:"until,omitzero"` // of a wait
	Signal string    `json:"signal,omitzero"`
	Large  bool      `json:"large,omitzero"` // of a Once: only its effect's row has the result
}

// Finished reports whether the step has its outcome. A Sleep needs no write to end.
func (s Step) Finished() bool {
	return s.Kind != "" && (!s.Open || s.Kind == SleepStep && !time.Now().Before(s.Until))
}

// ReceiptPrefix starts the keys of the job's receipts. A workflow has one of its
// own, so that one range read finds its journal.
func (t *Task) ReceiptPrefix() string {
	if t == nil || !t.Workflow.On {
		return ReceiptPrefix
	}
	return journalPrefix + Hash(t.Identity()...) + ":"
}
