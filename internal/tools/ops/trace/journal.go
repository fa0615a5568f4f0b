package trace

import (
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

// siblings is what the records of one piece of work say of each other. A step's row does not tell its state alone.
type siblings struct {
	workflows []layout.Task
	commits   map[string]bool // the keys of the commits' own receipts
	steps     map[string]bool // the keys of all the steps that have a row
}

func siblingsOf(records []record) siblings {
	among := siblings{commits: map[string]bool{}, steps: map[string]bool{}}
	for _, r := range records {
		among.steps[layout.StepKey(r.key)] = true
		if r.task.Workflow.On {
			among.workflows = append(among.workflows, r.task)
		}
		if r.receipt.Run != "" {
			among.commits[r.key] = true
		}
	}
	return among
}

// workflowOf returns the workflow that took a step. If its row is gone, it has ended.
func (s siblings) workflowOf(step record) layout.Task {
	for _, t := range s.workflows {
		if strings.HasPrefix(step.key, t.ReceiptPrefix()) {
			return t
		}
	}
	return layout.Task{Ref: step.owner.job, State: layout.Done, Updated: time.Now()}
}

// begunEntries describes the step that a workflow's own row says has begun, if it has no row yet.
func (r record) begunEntries(among siblings) []*Entry {
	key, entry := r.task.BegunStep()
	if key == "" || among.steps[key] {
		return nil
	}
	step := record{key: key, at: entry.At, owner: r.owner, receipt: layout.TracedReceipt{Receipt: entry}}
	return step.journalEntries(among)
}

// journalEntries describes a row of a workflow's journal. Each is stored as a receipt, which differs
// from a commit's in naming no run.
func (r record) journalEntries(among siblings) []*Entry {
	stored := r.receipt.Step
	switch {
	case stored.Kind == layout.OnceStep, among.commits[layout.StepKey(r.key)]:
		return nil // The Once or the commit has a row of its own, which says more.
	case layout.IsResultKey(r.key):
		return nil
	case stored.Kind == "":
		return []*Entry{{At: r.at.UTC(), Function: r.receipt.Function, Kind: "inbox", State: "untaken", Summary: "a signal came"}}
	}
	step := inspect.DescribeStep(r.receipt.Receipt, among.workflowOf(r))
	e := &Entry{At: step.At.UTC(), Function: r.receipt.Function, Kind: "step", State: step.State, Name: step.Name, Summary: named(step.Kind, step.Name)}
	switch {
	case step.State == inspect.StepWaiting:
		e.Due = stored.Until.UTC()
		e.Summary += ", " + step.Detail
	case step.State != inspect.StepDone:
		e.Error = step.Detail
	case stored.Kind == layout.GateStep:
		e.Summary += ", which is " + step.Detail
	}
	return []*Entry{e}
}
