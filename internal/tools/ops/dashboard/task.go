package dashboard

import (
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// taskView is one task's page.
type taskView struct {
	operator.Detail
	Notice *notice

	Journal layout.Workflow // zero unless it is a workflow
	Steps   []operator.Folded
	Pager   pager  // of the steps, if all are listed
	Unfold  string // the address that lists them all, if some are left out

	Signals     []layout.Message // that wait in its mailbox
	MoreSignals bool
	Behind      string   // the stored message that it may not overtake
	Awaited     []*entry // the effects that it waits for a person to resolve

	// A button is offered only if it would change something.
	Runs bool
	choices
}

func taskPage(v *visit) (taskView, error) {
	v.Tab = "Tasks"
	t, err := v.task(v.query.Get("id"))
	if err != nil {
		return taskView{}, err
	}
	page := taskView{Notice: v.Notice, Journal: t.Workflow}
	page.Detail, err = v.Describe(v.ctx, t)
	if err != nil {
		return page, err
	}
	signals, err := inspect.Signals(v.ctx, v.Engine, t, pageRows+1)
	if err != nil {
		return page, err
	}
	page.Signals = signals[:min(len(signals), pageRows)]
	page.MoreSignals = len(signals) > pageRows
	page.Awaited, err = v.awaitedBy(t)
	if err != nil {
		return page, err
	}
	page.Behind, err = v.ahead(t)
	page.listSteps(v)
	page.offerActions(v, t)
	v.Title = page.Heading() + " " + brief(page.Subject())
	if t.Workflow.On {
		v.Tab = "Workflows"
	}
	return page, err
}

// task returns the task that has the id, or whose event has it. Of an event's several, it takes the most urgent.
func (v *visit) task(id string) (layout.Task, error) {
	t, err := v.Get(v.ctx, id)
	_, missing := errors.AsType[*operator.NotFoundError](err)
	if !missing || id == "" {
		return t, err
	}
	found := ""
	eventID := layout.ClipID(id)
	err = v.lookFor(func() (bool, error) {
		for on := range shelves {
			c, err := v.census(shelf(on))
			i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.EventID == eventID })
			if i >= 0 {
				found = c.entries[i].ID
			}
			if i >= 0 || err != nil {
				return i >= 0, err
			}
		}
		return false, nil
	})
	switch {
	case err != nil:
		return layout.Task{}, err
	case found == "":
		return layout.Task{}, &operator.NotFoundError{ID: id}
	}
	v.Counting = false // the task is read anew
	v.CountedAt = time.Time{}
	return v.Get(v.ctx, found)
}

// ahead returns the id of the stored message that a task waits behind, if there is one.
func (v *visit) ahead(t layout.Task) (string, error) {
	if t.Hold == "" || !t.Waiting() {
		return "", nil
	}
	first, err := hold.In(v.Engine.DB).FirstID(v.ctx, t.Hold)
	if first == t.Ref.ID {
		return "", nil
	}
	return first, err
}

// awaitedBy returns the first few of the stranded effects that hold a task up.
func (v *visit) awaitedBy(t layout.Task) ([]*entry, error) {
	if !t.Waiting() || t.Outcome != work.AwaitsAPerson {
		return nil, nil
	}
	c, err := v.census(waiting)
	var effects []*entry
	for _, e := range c.entries {
		if e.parent == t.Ref.String() && e.Kind.Traits().Passive && len(effects) < pageRows {
			effects = append(effects, e)
		}
	}
	return effects, err
}

func (page *taskView) listSteps(v *visit) {
	all := page.Detail.Steps
	if !v.query.Has("steps") {
		page.Steps = operator.Fold(all)
		if slices.ContainsFunc(page.Steps, func(s operator.Folded) bool { return s.More > 0 }) {
			page.Unfold = v.link("steps", "all")
		}
		return
	}
	var some []inspect.Step
	some, page.Pager = paged(v, all, false)
	for _, step := range some {
		page.Steps = append(page.Steps, operator.Folded{Step: step})
	}
}

func (page *taskView) offerActions(v *visit, t layout.Task) {
	if t.Traits().Passive {
		return
	}
	page.choices = choicesOf(v.Operator, t)
	page.Runs = page.Retries || page.canBeHurried(t)
}

// choices is what a person can do to a task, or to any of a group's.
type choices struct {
	Retries  bool // it is quarantined, and has something to try again
	Cancels  bool // a cancel would change something
	Undoes   bool // a cancel would have a workflow undo its steps
	HalfDone bool // a cancel would end a workflow without that
}

func choicesOf(o *operator.Operator, t layout.Task) choices {
	planned, err := o.PlanCancel(t)
	return choices{
		Retries: t.State == layout.Quarantined && !operator.OnlyAwaitsACheck(t),
		Cancels: err == nil && planned.Verdict == operator.Cancelled, Undoes: planned.Undoes, HalfDone: planned.HalfDone,
	}
}

func (c choices) or(other choices) choices {
	return choices{
		Retries: c.Retries || other.Retries, Cancels: c.Cancels || other.Cancels,
		Undoes: c.Undoes || other.Undoes, HalfDone: c.HalfDone || other.HalfDone,
	}
}

// canBeHurried reports whether a task waits only for its next try.
func (page *taskView) canBeHurried(t layout.Task) bool {
	switch {
	case !t.Waiting(), t.IsDue(), task.KeepsItsTime(t), t.Outcome == work.AwaitsAPerson, page.Behind != "", page.Halted:
		return false
	case !t.Workflow.On, t.Outcome == work.Failed:
		return true
	}
	return slices.ContainsFunc(page.Detail.Steps, func(s inspect.Step) bool { return s.State == inspect.StepBegun }) // it has snoozed
}

// Heading is the task's function, or what it is if none of the app's runs it.
func (page taskView) Heading() string {
	traits := page.Kind.Traits()
	if traits.UsersOwn && traits.Handler == nil {
		return label(page.Noun())
	}
	return page.Function
}

// NoReturn says what its point of no return means for a workflow, or returns "" if that is of no concern.
func (page taskView) NoReturn() string {
	switch {
	case !page.Journal.NoReturn, page.Journal.Undoing, page.State == layout.Done:
		return ""
	case page.State == layout.Cancelled:
		return "It was cancelled past its point of no return, so it was left half done and nothing was undone."
	case page.HalfDone:
		return "It is past its point of no return, so a cancel leaves it half done and undoes nothing."
	}
	return "It is past its point of no return, so it cannot be cancelled."
}

// Forcing says what a forced retry would do to a workflow that is quarantined.
func (page taskView) Forcing() string {
	what, _ := operator.Forcing(page.Journal)
	return label(what)
}

// ShowsReason reports whether the reason is still of concern.
func (page taskView) ShowsReason() bool {
	over := slices.Contains(inspect.Ended, page.State) && page.Workflow != layout.PhaseFailed
	return page.Reason != "" && !page.Correctable && !over
}
