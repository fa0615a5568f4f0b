package workflow_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

var (
	book        = manifest.Function{Name: "Book", Trigger: manifest.Job, Declaration: "Leased", JobType: "trip", Workflow: true}
	tripRef     = layout.TaskRef{Partition: layout.UserPartition("trips", "ada"), ID: "trip"}
	errSoldOut  = errors.New("sold out")
	errNoAnswer = errors.New("no answer")
)

// trip is one workflow, whose handler a test may replace between runs, as a deployment would.
type trip struct {
	*parttest.Process
	dispatcher *dispatch.Dispatcher
	handler    func(context.Context) error
	acts       []string // They are what its steps and Undos have done, in order.
}

// run starts the workflow, and leaves it to the test to resume it.
func run(t *testing.T, test func(*trip)) {
	t.Helper()
	parttest.Run(t, func(p *parttest.Process) {
		committer := parttest.With(p.Committer(&parttest.Topic{}))
		tr := &trip{Process: p, dispatcher: p.Dispatcher(committer)}
		fn := p.Functions.ByName[book.Name]
		fn.Decode = func(event.Event) (work.Unit, error) {
			code := work.Workflow{Result: new(struct{}), Handler: func(ctx context.Context, _ time.Time) error { return tr.handler(ctx) }}
			return work.Unit{Workflow: &code}, nil
		}
		_, _, err := commit.Commit(p.Runner(committer).Enter(p.Context(), p.Call, &work.Function{}), tripRef.Partition, "start", func(tx *commit.Tx) ([]byte, error) {
			tx.Start(book.JobType, tripRef.ID, struct{}{}, commit.Keyed{At: time.Now()})
			return nil, nil
		})
		p.Must(err)
		test(tr)
	}, book)
}

func (tr *trip) job() layout.Task {
	job, err := tr.Tasks.Get(tr.Context(), tripRef)
	tr.Must(err)
	return job
}

// resume waits until the workflow is due, and runs it once.
func (tr *trip) resume() {
	tr.Pass(time.Until(tr.job().Due))
	tr.dispatcher.RunTask(tr.Context(), tr.Call, tr.Tasks.WatchdogOf(tr.job()))
}

// step takes a step that ends in outcome. Its result is the time at which it ran.
func (tr *trip) step(ctx context.Context, name string, outcome error) (ran time.Time, err error) {
	err = workflow.Call(ctx, workflow.Named{Name: name, Into: &ran}, func(context.Context, string) (effect.Result, error) {
		tr.acts = append(tr.acts, name)
		now, err := time.Now().MarshalJSON()
		return effect.Result{JSON: now}, errors.Join(err, outcome)
	})
	return ran, err
}

// reserve takes a step that succeeds, and notes its Undo.
func (tr *trip) reserve(ctx context.Context, name string) error {
	_, err := tr.step(ctx, name, nil)
	if err != nil {
		return err
	}
	return workflow.Undo(ctx, "release "+name, func(context.Context, string) error {
		tr.acts = append(tr.acts, "release "+name)
		return nil
	})
}

func (tr *trip) want(state layout.State, acts ...string) {
	tr.Helper()
	job := tr.job()
	if job.State != state || !slices.Equal(tr.acts, acts) {
		tr.Fatalf("the workflow is %s (%s) after %q, want %s after %q", job.State, job.Reason, tr.acts, state, acts)
	}
}

func TestResumeIsGivenWhatEachStepGaveBefore(t *testing.T) {
	run(t, func(tr *trip) {
		began := time.Now()
		var flight, hotel time.Time
		tr.handler = func(ctx context.Context) (err error) {
			// Once a step has halted the run, every later one returns the same error.
			flight, _ = tr.step(ctx, "flight", nil)
			_ = workflow.Sleep(ctx, "think", time.Hour)
			hotel, err = tr.step(ctx, "hotel", nil)
			return err
		}
		tr.resume()
		tr.want(layout.Pending, "flight")
		tr.resume()
		tr.want(layout.Done, "flight", "hotel")
		if !flight.Equal(began) || hotel.Sub(flight) != time.Hour {
			tr.Errorf("the steps ran at %s and %s", flight, hotel)
		}
	})
}

func TestStepThatFailsIsTriedAgainAndCountsItsOwnAttempts(t *testing.T) {
	run(t, func(tr *trip) {
		var attempts []int
		tr.handler = func(ctx context.Context) error {
			for _, name := range []string{"flight", "hotel"} {
				err := workflow.Call(ctx, workflow.Named{Name: name}, func(ctx context.Context, _ string) (effect.Result, error) {
					n, _ := invocation.Attempt(ctx)
					attempts = append(attempts, n)
					if len(attempts) == 1 {
						return effect.Result{}, errNoAnswer
					}
					return effect.Result{}, nil
				})
				if err != nil {
					return err
				}
			}
			return nil
		}
		tr.resume()
		tr.resume()
		tr.want(layout.Done)
		if !slices.Equal(attempts, []int{1, 2, 1}) {
			tr.Errorf("the steps were told of the attempts %v", attempts)
		}
	})
}

func TestFinalErrorUndoesTheStepsInReverse(t *testing.T) {
	run(t, func(tr *trip) {
		tr.handler = func(ctx context.Context) error {
			_ = tr.reserve(ctx, "flight")
			_ = tr.reserve(ctx, "hotel")
			_, err := tr.step(ctx, "car", work.Reject(errSoldOut))
			return err
		}
		tr.resume()
		tr.want(layout.Done, "flight", "hotel", "car", "release hotel", "release flight")
		if tr.job().Outcome != work.Failed {
			tr.Errorf("its outcome is %s", tr.job().Outcome)
		}
	})
}

func TestCancellationStopsAWaitAndUndoes(t *testing.T) {
	run(t, func(tr *trip) {
		tr.handler = func(ctx context.Context) error {
			_ = tr.reserve(ctx, "flight")
			_ = workflow.Sleep(ctx, "think", time.Hour)
			return tr.reserve(ctx, "hotel")
		}
		tr.resume()
		_, err := tr.Tasks.Cancel(tr.Context(), tr.job())
		tr.Must(err)
		tr.resume()
		tr.want(layout.Cancelled, "flight", "release flight")
	})
}

func TestCodeThatMissesARecordedStepIsHeldWithNothingDoneOrUndone(t *testing.T) {
	run(t, func(tr *trip) {
		first := "flight"
		tr.handler = func(ctx context.Context) error {
			_ = tr.reserve(ctx, first)
			return workflow.Sleep(ctx, "think", time.Hour)
		}
		tr.resume()
		first = "train"
		tr.resume()
		tr.want(layout.Quarantined, "flight")
	})
}
