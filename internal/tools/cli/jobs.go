package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type jobsCmd struct {
	List    jobsListCmd    `cmd:"" help:"List the tasks that have not ended: jobs, stored events, unsent events and effects."`
	Show    jobsShowCmd    `cmd:"" help:"Show a task with its payload and history."`
	Cancel  jobsCancelCmd  `cmd:"" help:"End pending or quarantined tasks. A workflow undoes its steps, unless it is held past its point of no return, and is then left half done. What any other task did stays done."`
	Retry   jobsRetryCmd   `cmd:"" help:"Have the app run quarantined tasks again."`
	Resolve jobsResolveCmd `cmd:"" help:"Say whether a stranded effect or job happened."`
}

type jobsListCmd struct {
	listFlags
	Kind []layout.Kind `enum:"${kinds}" placeholder:"KIND" help:"Only of these kinds: ${enum}."`
}

// Run lists tasks.
func (c *jobsListCmd) Run(ctx context.Context, con *console) error {
	return c.list(ctx, con, c.Kind, listing[operator.Row]{
		Header: []string{"ID", "KIND", "FUNCTION", "STATE", "TIME", "REASON OR OUTCOME"},
		Row: func(r operator.Row) []string {
			return []string{r.ID, kindOf(r), r.Function, stateOf(r), stamp(r.Time), account(r)}
		},
	})
}

type jobsShowCmd struct{ showFlags }

// Run shows one task.
func (c *jobsShowCmd) Run(ctx context.Context, con *console) error { return c.show(ctx, con, nil) }

type jobsCancelCmd struct{ bulkFlags }

// Run cancels tasks.
func (c *jobsCancelCmd) Run(ctx context.Context, con *console) error {
	return c.apply(ctx, con, c.filter(nil, layout.Quarantined, layout.Pending), operator.Action{Cancel: true})
}

type jobsRetryCmd struct {
	bulkFlags
	Force  bool `help:"Also run those that are stranded, are too old for their receipts to be trusted, reuse an id, or have changed partition. Their effects may double. A workflow that has failed past its point of no return is undone."`
	Unsafe bool `help:"Also those whose function is declared Unsafe."`
}

// Run makes tasks due again.
func (c *jobsRetryCmd) Run(ctx context.Context, con *console) error {
	return c.apply(ctx, con, c.filter(nil, layout.Quarantined), operator.Action{Accept: task.RetryOptions{Force: c.Force, Unsafe: c.Unsafe}})
}

type jobsResolveCmd struct {
	ID          idArg  `arg:"" help:"The id of the stranded task, or of its event."`
	Result      string `arg:"" optional:"" help:"With --happened: the JSON that its Once returns from now on."`
	Happened    bool   `xor:"answer" required:"" help:"It happened: go on from after it."`
	NotHappened bool   `xor:"answer" required:"" help:"It did not happen: run it again."`
	Correct     bool   `help:"Replace an earlier decision. What the handler has written since stays as it is."`
	Unchecked   bool   `help:"Take a result that does not have the recorded shape, as when its type has changed since."`
	Zeros       bool   `help:"Take a result that leaves fields out, which are then zero, or that holds nothing but zeros."`
	DryRun      bool   `help:"Check the decision and print the result that would be recorded, but change nothing."`
	storeFlags
	JSON bool `help:"Print the task as JSON."`
}

// Run settles a stranded task.
func (c *jobsResolveCmd) Run(ctx context.Context, con *console) error {
	switch {
	case c.Happened == c.NotHappened: // as with --happened=false
		return usagef("say either --happened or --not-happened")
	case c.NotHappened && c.Result != "":
		return usagef("what did not happen has no result")
	}
	if c.Result != "" && !jsontext.Value(c.Result).IsValid() && jsontext.Value(c.ID).IsValid() {
		c.ID, c.Result = idArg(c.Result), string(c.ID) // The person gave the result before the id.
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		row, err := s.Resolve(ctx, string(c.ID), operator.Decision{
			Happened: c.Happened, Result: []byte(c.Result), Correct: c.Correct, Unchecked: c.Unchecked, Zeros: c.Zeros, DryRun: c.DryRun,
		})
		decided, ok := errors.AsType[*operator.DecidedError](err)
		if ok && task.Correctable(decided.Task) {
			return fmt.Errorf("%w (--correct replaces that)", err)
		}
		bad, ok := errors.AsType[*operator.ResultError](err)
		if ok && bad.Whole != nil {
			return fmt.Errorf("%w, so the handler would get %s (--zeros accepts that)", err, terminal.Line(string(bad.Whole)))
		}
		if err != nil {
			return err
		}
		return con.print(c.JSON, row, c.report(row))
	})
}

func (c *jobsResolveCmd) report(r operator.Resolution) string {
	decided := fmt.Sprintf("%s is %s. %s", r.ID, r.Outcome, r.Next)
	label := "Recorded: "
	if c.DryRun {
		decided = fmt.Sprintf("%s can be resolved in that way. %s", r.ID, r.Next)
		label = "Would record: "
	}
	text := terminal.Line(decided) + "\n"
	if len(r.Result) > 0 {
		text += label + terminal.Line(string(r.Result)) + "\n"
	}
	return text
}
