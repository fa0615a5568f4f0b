package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/spill"
	"github.com/onceward/onceward/store"
)

// width is how many tasks are changed at once. Their writes share requests.
const width = 256

// ErrInDoubt refuses a replay that would only fail the same check again.
var ErrInDoubt = errors.New("running it could double its effects")

// Action is what to do to each task: make it due again, or cancel it.
type Action struct {
	Cancel bool
	Accept task.RetryOptions
	DryRun bool
	Rate   float64 // most tasks a second; zero for no limit
}

// Verdict is what an Action did to a task, or in a dry run would do.
type Verdict string

// The verdicts.
const (
	Queued    Verdict = "queued" // the app will run it
	Cancelled Verdict = "cancelled"
	Unchanged Verdict = "unchanged" // it had been dealt with
	Refused   Verdict = "refused"
)

// Result is what an Action did to one task. Its Row shows the task as it was before.
type Result struct {
	Row
	Verdict Verdict `json:"action"`
	Why     string  `json:"why"`

	Undoes   bool `json:"undoes,omitzero"`   // it is a workflow that has begun, so its Undos run
	HalfDone bool `json:"halfDone,omitzero"` // it is a workflow that has begun, and it ends without its Undos

	Obstacle error `json:"-"` // of a refusal that RetryOptions can override
}

// Apply does the action to each task that the filter selects, and yields the
// results as they come. A refusal holds back no other task; an error ends it. It
// keeps no record of its own, so after a kill it can simply be run again.
func (o *Operator) Apply(ctx context.Context, f Filter, action Action) iter.Seq2[Result, error] {
	return seq.From(func(yield func(Result) bool) (err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		results := make(chan Result, width)
		go func() {
			defer close(results)
			err = o.applyAll(ctx, f, action, results)
		}()
		for result := range results { // Read to the end, so that every worker can finish.
			if !yield(result) {
				stop()
			}
		}
		return err
	})
}

func (o *Operator) applyAll(ctx context.Context, f Filter, action Action, results chan<- Result) (err error) {
	limiter := rate.NewLimiter(rate.Inf, 1)
	if action.Rate > 0 && !action.DryRun {
		// A high rate needs a burst, because timers are too coarse to space its tasks one by one.
		limiter = rate.NewLimiter(rate.Limit(action.Rate), 1+int(min(action.Rate/100, width)))
	}
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(width)
	var named *spill.Map[layout.TaskRef]
	var tasks iter.Seq2[layout.Task, error]
	if f.HasIDs() {
		named, err = spill.New[layout.TaskRef](ctx)
		if err != nil {
			return err
		}
		defer named.Close()
		tasks = o.namedInto(working, named, f)
	} else {
		tasks = o.Tasks(working, f)
	}
	settled, err := spill.New[struct{}](ctx) // tasks named by id that a killed command may have left on the attention list
	if err != nil {
		return err
	}
	defer settled.Close()
	var kinds []layout.Kind // of those
	var listErr error
	var latest chan struct{} // is closed once the latest task's results have been sent
	for found, err := range tasks {
		if err == nil && f.HasIDs() && !action.DryRun && !found.State.NeedsPerson() && len(found.History) > 0 {
			_, err = settled.Add(found.Ref.String(), struct{}{})
			if !slices.Contains(kinds, found.Kind) {
				kinds = append(kinds, found.Kind)
			}
		}
		listErr = cmp.Or(err, limiter.Wait(working))
		if listErr != nil {
			break
		}
		before := latest
		sent := make(chan struct{})
		latest = sent
		workers.Go(func() error {
			defer close(sent)
			done, err := o.applyTo(working, found, named, action)
			if action.DryRun && before != nil {
				<-before // A dry run keeps the order of the listing, so that two can be compared.
			}
			for _, result := range done {
				results <- result
			}
			return err
		})
	}
	err = cmp.Or(workers.Wait(), listErr)
	if err != nil {
		return err
	}
	isSettled := func(ref layout.TaskRef) (bool, error) { return settled.Has(ref.String()) }
	return errors.Join(o.tidy(ctx, kinds, isSettled), o.Engine.Controls.AwaitDiscards(ctx))
}

// waysPast says how the command line overrides each obstacle.
var waysPast = map[error]string{
	ErrInDoubt:              "--force accepts that",
	task.ErrTooOld:          "--force accepts that",
	task.ErrUnsafe:          "--unsafe asks",
	task.ErrMayHaveHappened: "resolve it, or --force accepts that",
}

func (o *Operator) apply(ctx context.Context, t layout.Task, action Action) (Result, error) {
	act := o.retry
	if action.Cancel {
		act = o.cancel
	}
	result, err := act(ctx, t, action)
	if errors.Is(err, store.ErrNotFound) {
		result = Result{Verdict: Unchanged, Why: "it has expired"}
	} else if err != nil {
		return Result{}, fmt.Errorf("task %s: %w", RowOf(t).ID, err)
	}
	result.Row = RowOf(t)
	return result, nil
}

func because(v Verdict, why string) (Result, error) { return Result{Verdict: v, Why: why}, nil }

func (o *Operator) cancel(ctx context.Context, t layout.Task, action Action) (Result, error) {
	if action.DryRun {
		return o.PlanCancel(t)
	}
	after, err := o.Engine.Tasks.Cancel(ctx, t)
	return judgeCancel(t, after, err)
}

// PlanCancel says what a cancel would do to a task, and leaves the result's Row empty. It does no I/O.
func (o *Operator) PlanCancel(t layout.Task) (Result, error) {
	after, err := o.Engine.Tasks.PlanCancel(t)
	return judgeCancel(t, after, err)
}

// judgeCancel judges a dry run and a real one alike, by the task as it is afterwards, so that the two cannot disagree.
func judgeCancel(t, after layout.Task, err error) (Result, error) {
	switch {
	case errors.Is(err, task.ErrUndoOwed):
		return because(Refused, task.ErrUndoOwed.Error())
	case errors.Is(err, layout.ErrNotPending) && after.MustUndo() && after.Workflow.NoReturn:
		return because(Refused, "it is past its point of no return")
	case errors.Is(err, layout.ErrNotPending):
		return because(Refused, "it is "+string(after.State))
	case err != nil:
		return Result{}, err
	case t.State == layout.Cancelled:
		return because(Unchanged, "it is already cancelled")
	case after.State != layout.Cancelled && t.Workflow.Stopping():
		return because(Unchanged, "it is already stopping, and undoes its steps")
	case after.State != layout.Cancelled:
		return Result{Verdict: Cancelled, Why: "it is a workflow, which first undoes the steps that it has taken", Undoes: true}, nil
	case t.IsPlan():
		return because(Cancelled, "it will start no more jobs")
	case OnlyAwaitsACheck(t):
		return because(Cancelled, "its finished steps have been undone already, and nothing will remind you of the one that may have happened")
	case after.Workflow.Undone:
		return because(Cancelled, "its steps have been undone already")
	case t.MustUndo():
		return Result{Verdict: Cancelled, Why: whyHalfDone(after), HalfDone: true}, nil
	case t.Workflow.On:
		return Result{Verdict: Cancelled, Why: "its handler could not be called, so no Undo runs: whatever the commit that started it took stays taken", HalfDone: true}, nil
	case after.MayHaveActed() || t.Traits().HoldsEvent:
		return because(Cancelled, "it will not run again, but whatever an earlier try did stays done")
	}
	return because(Cancelled, "it will not run")
}

// whyHalfDone says what a person must know of a workflow that ends without its Undos.
func whyHalfDone(t layout.Task) string {
	why := "it is past its point of no return, so it is left half done and nothing is undone"
	if t.Workflow.Stopping() {
		why = "even a forced retry could not undo it, so it is left half done and nothing more is undone"
	}
	if t.Parent != "" {
		why += "; its parent gets an error, and may then undo its own steps"
	}
	return why
}

// OnlyAwaitsACheck reports whether a workflow has been undone, and is held only to tell a person of a step in doubt.
// A retry would not try that step, but end the workflow, and the warning with it.
func OnlyAwaitsACheck(t layout.Task) bool { return t.State == layout.Quarantined && t.Workflow.Undone }

// Forcing says what a forced retry has a quarantined workflow do, and whether it then begins to undo its steps.
func Forcing(w layout.Workflow) (what string, undoes bool) {
	switch {
	case w.Stopping():
		return "try each Undo once more, and give up any that fails", false
	case w.NoReturn && w.Failure != "":
		return "undo its steps, though it is past its point of no return", true
	}
	return "go on without any step or signal that holds it: a renamed step runs again", false
}

func (o *Operator) retry(ctx context.Context, t layout.Task, action Action) (Result, error) {
	if OnlyAwaitsACheck(t) {
		return because(Refused, "it has been undone, so no step can be tried again: check the one that may have happened, and then cancel it")
	}
	after := t
	doubt := task.Doubt(t)
	var err error
	switch {
	case doubt != nil && !action.Accept.Force:
		err = fmt.Errorf("%w: %w", ErrInDoubt, doubt)
	case action.DryRun:
		err = o.Engine.Tasks.PlanRetry(t, action.Accept)
	default:
		after, err = o.Engine.Tasks.Retry(ctx, t, action.Accept)
	}
	for obstacle, way := range waysPast {
		if errors.Is(err, obstacle) {
			return Result{Verdict: Refused, Why: fmt.Sprintf("%v (%s)", err, way), Obstacle: obstacle}, nil
		}
	}
	switch {
	case errors.Is(err, layout.ErrNotPending) && (after.State == layout.Done || after.State == layout.Claimed):
		return because(Unchanged, "it is already "+string(after.State))
	case errors.Is(err, layout.ErrNotPending):
		return because(Refused, "it is "+string(after.State))
	case err != nil:
		return Result{}, err
	case task.KeepsItsTime(t) && t.IsPlan():
		return because(Unchanged, "it only starts other jobs, and keeps its time")
	case task.KeepsItsTime(t):
		return because(Unchanged, "it has not been tried yet, and keeps its time")
	case t.Halt.Paused:
		return because(Queued, "its function is paused, so nothing runs until that is resumed")
	case t.Phase() == layout.PhaseWaiting:
		return because(Queued, "it is a workflow that waits: it looks at its steps again, but no Sleep or Await ends any sooner")
	case doubt != nil:
		return because(Queued, "it is forced to run, although "+doubt.Error())
	case action.Accept.Force && t.Workflow.On && t.State == layout.Quarantined:
		what, undoes := Forcing(t.Workflow)
		return Result{Verdict: Queued, Why: "it is forced to " + what, Undoes: undoes}, nil
	}
	return because(Queued, o.promise(t))
}

// promise says why running the task again is safe, or that it is not.
func (o *Operator) promise(t layout.Task) string {
	fn, known := o.App.Find(t.Function)
	switch {
	case t.Traits().HoldsEvent && t.Traits().Handler == nil:
		return "it is published under its first id"
	case !known:
		return "its function is not known here, so the app decides"
	}
	return fmt.Sprintf("%s is declared %s: %s", fn.Name, fn.Declaration, fn.Reason)
}

// Tally counts results.
type Tally map[Verdict]int

// String returns the counts as "3 queued, 1 refused".
func (t Tally) String() string {
	var counts []string
	for _, v := range []Verdict{Queued, Cancelled, Unchanged, Refused} {
		if t[v] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", t[v], v))
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "nothing matched")
}

// Summary is a Tally that also counts what becomes of workflows, since "cancelled" alone would hide that.
type Summary struct {
	Tally
	undoing, halfDone int
}

// Add counts a result.
func (s *Summary) Add(r Result) {
	if s.Tally == nil {
		s.Tally = Tally{}
	}
	s.Tally[r.Verdict]++
	if r.Undoes {
		s.undoing++
	}
	if r.HalfDone {
		s.halfDone++
	}
}

// String returns the counts as "3 cancelled; workflows that undo their steps: 2".
func (s *Summary) String() string {
	text := s.Tally.String()
	if s.undoing > 0 {
		text += fmt.Sprintf("; workflows that undo their steps: %d", s.undoing)
	}
	if s.halfDone > 0 {
		text += fmt.Sprintf("; workflows left half done, as their cancel undoes nothing: %d", s.halfDone)
	}
	return text
}
