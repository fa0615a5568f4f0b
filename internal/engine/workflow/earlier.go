package workflow

import (
	"context"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// This file is for workflows that began before journals were checked. Deployments
// were then free to remove steps, and a step was not recorded until it had finished.

// adoptJournal marks where the earlier steps of a workflow end, the first time that it resumes.
func (r *run) adoptJournal(ctx context.Context) error {
	job := r.inv.Job()
	if !r.journal.state().Due.IsZero() {
		return nil
	}
	due := job.Due
	last := 0
	for _, entry := range r.journal.snapshot() {
		last = max(last, entry.Step.Order)
		if entry.At.Before(due) {
			due = entry.At // Nothing nearer to its first due time was kept.
		}
	}
	return r.journal.amend(ctx, func(t *layout.Task) {
		t.Workflow.Due = due
		t.Workflow.Earlier = last + 1
		t.Workflow.Unsure = t.Workflow.Unsure || job.FailedWith(work.CodeClaimLapsed)
		t.Workflow.Progress = 0 // It was counted in another way.
	})
}

func isEarlier(step layout.Step, state layout.Workflow) bool { return step.Order < state.Earlier }

// lastEarlierStep returns the key of the one earlier step that a resume must meet: the
// last outside any Each. An added or renamed step comes before it, and is therefore noticed.
// There is none if the journal may have gaps, or if the workflow is being undone.
func lastEarlierStep(entries map[string]layout.Receipt, state layout.Workflow) string {
	if state.Unsure || state.Undoing {
		return ""
	}
	last := ""
	for key, entry := range entries {
		step := entry.Step
		if isEarlier(step, state) && !strings.Contains(step.Name, "/") && step.Order > entries[last].Step.Order {
			last = key
		}
	}
	return last
}

// versionOf returns the version of a step's result. An earlier step recorded none, and was read as the type's own.
func versionOf(step layout.Step, state layout.Workflow, own string) string {
	if step.Version == "" && isEarlier(step, state) {
		return own
	}
	return step.Version
}

// idsDifferInEachStep reports whether the workflow has been given stable ids that depend on the Step that asked.
func idsDifferInEachStep(state layout.Workflow) bool { return state.Earlier > 0 }

// resultIsElsewhere reports whether only the row of a finished Once's effect has its result.
func resultIsElsewhere(entry layout.Receipt) bool { return entry.Step.Large && len(entry.Result) == 0 }

// endedEarlier reports whether a workflow ended without recording the version of its result.
func endedEarlier(job layout.Task) bool { return job.Workflow.Due.IsZero() }

// sleptEarlier reports whether the workflow may have gone on from a Sleep that is still open, since an earlier one's end was not recorded.
func sleptEarlier(step layout.Step, state layout.Workflow) bool {
	return isEarlier(step, state) && step.Finished()
}

// keepEarlierSignals is for a workflow that restarts. A signal used to last only as
// long as the job that it was sent to, and a restart begins another.
func (r *run) keepEarlierSignals(ctx context.Context) error {
	job := r.inv.Job()
	if !job.MayHaveSignals() {
		return nil
	}
	for row, err := range r.workflows.db.Range(ctx, job.Ref.Partition, layout.WithPrefix(job.InboxPrefix(), 0)) {
		if err != nil {
			return err
		}
		rows := layout.MakeLasting(row)
		if len(rows) > 0 {
			r.journal.queue(rows)
		}
	}
	return nil
}

// mayHavePassedEarlier is hasPassed for an item. An earlier step does not say which item took it.
func (b *branch) mayHavePassedEarlier() bool {
	state := b.pass.run.journal.state()
	return state.Unsure || state.Earlier > 0 && b.pass.replay.stepsAhead("") > 0
}
