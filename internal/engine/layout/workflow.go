package layout

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A workflow keeps its journal in its job's partition, as receipts. So they live
// while the job does, and expire after it.
const journalPrefix = ReceiptPrefix + "w:" // A hash of the job's identity, ":" and a hash of the step's name follow it.

// MaxWorkflowResultBytes is the most JSON that a workflow, or one of its steps, may return.
const MaxWorkflowResultBytes = 1 << 20

// Workflow is what the row of a workflow's job holds beyond any other's.
type Workflow struct {
	// On means that the job is a workflow.
	On bool `json:"on,omitzero"`
	// Due is when the workflow was first due. The job's own time moves with each wait.
	Due time.Time `json:"due,omitzero"`

	// Progress is how many steps had finished when the workflow's attempts last began afresh.
	Progress int `json:"progress,omitzero"`
	// LastRun is the claim of the last run that recorded how it ended.
	LastRun string `json:"lastRun,omitzero"`
	// Reports holds what the workflow last told those who poll it, by name.
	Reports map[string]Report `json:"reports,omitempty"`

	// Begun is the last step that began with no row of its own.
	Begun Begun `json:"begun,omitzero"`

	Mailbox
	// Nudged means that a child has ended since the job was last claimed.
	Nudged bool `json:"nudged,omitzero"`

	// Cancelled means that someone has asked the workflow to stop.
	Cancelled bool `json:"cancelled,omitzero"`
	// NoReturn means that the workflow is past the point at which it could be cancelled.
	NoReturn bool `json:"noReturn,omitzero"`
	// Failure is why the workflow has failed for good.
	Failure string `json:"failure,omitzero"`
	// Undoing means that the workflow will take no more steps forward.
	Undoing bool `json:"undoing,omitzero"`
	// Undone means that every Undo has run.
	Undone bool `json:"undone,omitzero"`

	ResultVersion string `json:"resultVersion,omitzero"`
	// LargeResult means that the result is in the row at ResultKey.
	LargeResult bool `json:"largeResult,omitzero"`

	EarlierJournal
}

// Report is a workflow's word on its progress.
type Report struct {
	JSON    string `json:"json"`
	Version string `json:"version,omitzero"`
}

// IsWorkflow reports whether a task's row may be that of a workflow, without decoding it.
func IsWorkflow(columns store.Columns) bool {
	_, has := columns["workflow"]
	return has
}

// IsAstray reports whether a task's row, or its entry on the attention list, says that a workflow's code does not fit its journal.
func IsAstray(columns store.Columns) bool {
	return work.Code(columns["code"].Text()) == work.CodeAstray
}

// Stopping reports whether the workflow has been cancelled, or has failed for good.
func (w Workflow) Stopping() bool { return w.Cancelled || w.Undoing }

// MustUndo reports whether to cancel the task is to ask it to stop, so that it undoes its steps.
// That is so of a workflow that has yet to run too, since an Undo at its top may take back the commit
// that started it. One that was quarantined before any run has a handler that cannot be called,
// so a cancel ends it with nothing undone. A new reason to quarantine a workflow before its claim must allow for that.
func (t *Task) MustUndo() bool {
	return t.Workflow.On && t.Watched() && (t.everClaimed() || t.State == Pending)
}

// AskToStop records that a workflow has been cancelled. Call it before waking the workflow, which changes Due.
func (t *Task) AskToStop() {
	t.keepFirstDue()
	t.Workflow.Cancelled = true
}

// keepFirstDue notes when a workflow was first due, unless that is settled already.
func (t *Task) keepFirstDue() {
	if t.Workflow.On && !t.everClaimed() && !t.Workflow.Cancelled {
		t.Workflow.Due = t.Due
	}
}

// HasOutcome reports whether a workflow has a result, or will never have one. That
// includes one that has been undone, and only waits for a person to hear of it.
func (t *Task) HasOutcome() bool { return !t.Watched() || t.Workflow.Undone }

// BeginRun prepares the row of a task that is about to be claimed.
func (t *Task) BeginRun() {
	t.keepFirstDue()
	t.Workflow.Nudged = false
}

// errNoReturn is why a workflow cannot be cancelled.
var errNoReturn = errors.New("it is past its point of no return")

// PastNoReturn returns the error for cancelling a workflow too late.
func (t *Task) PastNoReturn() error {
	return fmt.Errorf("%w: %s: %w", ErrNotPending, t.Ref.ID, errNoReturn)
}

// ResultKey returns the key of the row that holds a workflow's large result.
func (t *Task) ResultKey() string { return t.ReceiptPrefix() + "result" }

// IsResultKey reports whether a receipt's key is some workflow's ResultKey.
func IsResultKey(key string) bool { return strings.HasSuffix(key, ":result") }

// ReceiptPrefix starts the keys of the job's receipts. A workflow has one of its
// own, so that one range read finds its journal.
func (t *Task) ReceiptPrefix() string {
	if t == nil || !t.Workflow.On {
		return ReceiptPrefix
	}
	return journalPrefix + Hash(t.Identity()...) + ":"
}
