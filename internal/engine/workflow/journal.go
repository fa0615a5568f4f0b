package workflow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// longJournal is the number of steps at which a workflow is advised to start afresh.
const longJournal = 5000

// journal is a workflow's steps so far, and the only way in which a run writes its job's row.
//
// A change is queued, and goes with the next write. Every write includes the job's
// row, so it fails if the claim has been lost, and shows whether the job has been cancelled.
type journal struct {
	workflows *Workflows
	inv       *invocation.Invocation
	log       func() *zap.Logger
	// rehearsal means that the journal stores nothing.
	rehearsal bool
	// turn is held during a write.
	turn chan struct{}

	mu sync.Mutex
	// job is the workflow's task as it was last seen.
	job     layout.Task
	entries map[string]layout.Receipt
	reports map[string]layout.Report
	backlog backlog
	// finished is how many of the entries have an outcome.
	finished int
	// order is the order of the latest entry.
	order int
}

func newJournal(workflows *Workflows, scope *invocation.Scope, rehearsal bool) *journal {
	inv := scope.Invocation()
	return &journal{
		workflows: workflows, inv: inv, log: scope.Logger, rehearsal: rehearsal, turn: make(chan struct{}, 1), job: *inv.Job(),
		entries: map[string]layout.Receipt{}, reports: map[string]layout.Report{},
	}
}

func (j *journal) load(ctx context.Context) error {
	job := j.inv.Job()
	if len(job.History) == 0 {
		return nil // It has never run.
	}
	entries := j.workflows.journals.take(*job)
	if entries == nil {
		var err error
		entries, err = layout.LoadJournal(ctx, j.workflows.db, *job)
		if err != nil {
			return err
		}
	}
	for key, entry := range entries {
		j.note(key, entry)
	}
	if job.Attempts > 1 && j.advanced() {
		return j.amend(ctx, nil) // The last run got further before it died, so the count starts again.
	}
	return nil
}

// entry returns what the journal holds under a key. If that is nothing, its step has no kind.
func (j *journal) entry(key string) layout.Receipt {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries[key]
}

func (j *journal) snapshot() map[string]layout.Receipt {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.entries)
}

func (j *journal) size() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.entries)
}

// newEntry returns the entry of a step that the workflow has come to for the first time.
func (j *journal) newEntry(step layout.Step) layout.Receipt {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.order++
	if j.order%longJournal == 0 {
		j.log().Warn("the workflow is long, and each resume reads all its steps: have it return Job.Restart",
			zap.Stringer("job", j.job.Ref), zap.Int("steps", j.order))
	}
	step.Order = j.order
	step.Open = true
	return layout.Receipt{Function: j.inv.Function().Name, Job: j.job.Ref.String(), Step: step}
}

// note adds an entry that is stored already.
func (j *journal) note(key string, entry layout.Receipt) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before, known := j.entries[key]
	if known && !before.Step.Open {
		j.finished--
	}
	if !entry.Step.Open {
		j.finished++
	}
	j.entries[key] = entry
	j.order = max(j.order, entry.Step.Order)
}

// put adds or changes an entry, which the next write will store.
func (j *journal) put(key string, entry layout.Receipt) {
	entry.At = time.Now()
	j.note(key, entry)
	j.queue(layout.JournalRows(key, entry))
}

// queue has the next write store some rows, all in one batch.
func (j *journal) queue(rows []store.Op) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog.add(j.job.Ref.Partition, rows)
}

// discard drops what is queued, for a run whose handler did not meet the journal.
func (j *journal) discard() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog = backlog{}
	clear(j.reports)
}

// inTurn lets do write. What has happened is recorded even if the handler's time is up.
func (j *journal) inTurn(ctx context.Context, do func(context.Context) error) error {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	return do(context.WithoutCancel(ctx)) // Every request has a time limit of its own.
}

// flush stores all that has been queued so far. Branches that flush at once share writes.
func (j *journal) flush(ctx context.Context) error {
	j.mu.Lock()
	end := j.backlog.end()
	j.mu.Unlock()
	return j.inTurn(ctx, func(ctx context.Context) error {
		return j.writeWhile(ctx, func() bool { return j.backlog.stored < end })
	})
}

// shrink writes until what is queued fits the one batch that ends the run.
func (j *journal) shrink(ctx context.Context) error {
	return j.inTurn(ctx, j.shrinkInTurn)
}

func (j *journal) shrinkInTurn(ctx context.Context) error {
	return j.writeWhile(ctx, func() bool { return !j.backlog.isSmall() })
}

// writeWhile asks its condition with j.mu held.
func (j *journal) writeWhile(ctx context.Context, condition func() bool) error {
	for {
		j.mu.Lock()
		more := condition()
		j.mu.Unlock()
		if !more {
			return nil
		}
		err := j.write(ctx, nil)
		if err != nil {
			return err
		}
	}
}

// amend stores a change to the job, with all that is queued. A rehearsal only pretends to.
func (j *journal) amend(ctx context.Context, change func(*layout.Task)) error {
	if j.rehearsal {
		if change != nil {
			change(&j.job)
		}
		return nil
	}
	return j.inTurn(ctx, func(ctx context.Context) error { return j.amendInTurn(ctx, change) })
}

func (j *journal) amendInTurn(ctx context.Context, change func(*layout.Task)) error {
	err := j.shrinkInTurn(ctx)
	if err != nil {
		return err
	}
	return j.write(ctx, change)
}

// write stores the oldest queued rows, and with them a change to the job. The
// change may add writes of its own to the job's Chunks. The caller holds the turn.
func (j *journal) write(ctx context.Context, change func(*layout.Task)) error {
	j.mu.Lock()
	next := j.backlog.next()
	j.mu.Unlock()
	job, err := j.workflows.tasks.Amend(ctx, *j.inv.Job(), func(t *layout.Task) {
		j.attach(t, next)
		if change != nil {
			change(t)
		}
	})
	if err != nil {
		return fmt.Errorf("store the workflow's steps: %w", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.job = job
	j.backlog.remove(next)
	return nil
}

// attachRest adds what is still queued to the write that ends the run. If a
// failure has left too much for that, the rest stays as the store has it: begun, and in doubt.
func (j *journal) attachRest(t *layout.Task) {
	j.mu.Lock()
	next := j.backlog.next()
	j.mu.Unlock()
	j.attach(t, next)
}

// attach adds rows to a write of the job. If more steps have finished, the job has
// all its attempts again, so that they count for each step and not for the whole.
func (j *journal) attach(t *layout.Task, next batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	t.Chunks = slices.Clone(next.rows)
	if j.finished > t.Workflow.Progress {
		t.Attempts = 1
	}
	t.Workflow.Progress = j.finished
	if len(j.reports) > 0 {
		t.Workflow.Reports = j.allReports(*t)
	}
}

// cargo returns what is queued, if a commit can store it in place of a write.
func (j *journal) cargo() (batch, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.backlog.next(), j.backlog.isSmall() && !j.hasNews()
}

// delivered notes that a commit has stored its cargo.
func (j *journal) delivered(cargo batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog.remove(cargo)
}

// saw notes the job's row as a commit found it.
func (j *journal) saw(job layout.Task) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.job = job
}

// attempts returns how often the step that the workflow has come to has been tried.
func (j *journal) attempts() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.finished > j.job.Workflow.Progress {
		return 1
	}
	return j.job.Attempts
}

// advanced reports whether more steps have finished than the job knew of when it was claimed.
func (j *journal) advanced() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.finished > j.inv.Job().Workflow.Progress
}

func (j *journal) state() layout.Workflow {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.job.Workflow
}

// keysOf returns the keys of the steps that match, the latest first.
func (j *journal) keysOf(match func(layout.Step) bool) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	var keys []string
	for key, entry := range j.entries {
		if match(entry.Step) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return j.entries[b].Step.Order - j.entries[a].Step.Order })
	return keys
}

// openUndos returns the keys of the Undo steps that have not run, the latest first.
func (j *journal) openUndos() []string {
	return j.keysOf(func(step layout.Step) bool { return step.Kind == layout.UndoStep && step.Open })
}
