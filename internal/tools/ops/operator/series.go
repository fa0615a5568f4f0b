package operator

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/spill"
)

// applyToSeries does an action to a key that debounces or recurs: to its plan, and
// then to the run that is under way, unless that run is named as well.
func (o *Operator) applyToSeries(ctx context.Context, plan layout.Task, named *spill.Map[layout.TaskRef], action Action) ([]Result, error) {
	ofPlan, err := o.apply(ctx, plan, action)
	if err != nil {
		return nil, err
	}
	// A tick may have started since the plan was read. None can once it is cancelled.
	plan, err = o.Engine.Tasks.Load(ctx, plan.Ref)
	if err != nil {
		return nil, err
	}
	run, err := o.Engine.Tasks.CurrentRun(ctx, plan)
	if err != nil {
		return nil, err
	}
	alsoNamed, err := named.Has(run.Ref.String())
	if err != nil {
		return nil, err
	}
	if alsoNamed || run.Ref == plan.Ref || !run.Watched() {
		return []Result{ofPlan}, nil
	}
	ofRun, err := o.apply(ctx, run, action)
	if err != nil {
		return nil, err
	}
	if plan.State == layout.Done { // a debounce with no burst waiting, so there is only the run
		return []Result{ofRun}, nil
	}
	return []Result{ofPlan, ofRun}, nil
}

// applyTo does an action to what a selected task stands for. It takes the tasks that were named
// by id, of which there are none if a listing selects, since that comes to a series' runs by itself.
func (o *Operator) applyTo(ctx context.Context, t layout.Task, named *spill.Map[layout.TaskRef], action Action) ([]Result, error) {
	if t.IsPlan() && named != nil {
		return o.applyToSeries(ctx, t, named, action)
	}
	result, err := o.apply(ctx, t, action)
	if err != nil {
		return nil, err
	}
	return []Result{result}, nil
}

// stepsUnder returns the steps of a workflow, or of a series' current run.
func (o *Operator) stepsUnder(ctx context.Context, t layout.Task) ([]inspect.Step, error) {
	run, err := o.Engine.Tasks.CurrentRun(ctx, t)
	if err != nil {
		return nil, err
	}
	return inspect.Steps(ctx, o.Engine, run)
}
