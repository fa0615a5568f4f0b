package cli

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// bulkFlags is what the commands that change many tasks share.
type bulkFlags struct {
	selection
	All    bool    `help:"All of them, where no id or filter says which."`
	DryRun bool    `help:"Say what would happen to each, and why. Change nothing."`
	Rate   float64 `placeholder:"N" help:"At most N a second."`
	storeFlags
	jsonFlag
}

var resultListing = listing[operator.Result]{
	Header: []string{"ID", "ABOUT", "FUNCTION", "ACTION", "WHY"},
	Row: func(r operator.Result) []string {
		return []string{r.ID, r.Subject(), r.Function, string(r.Verdict), r.Why}
	},
}

// refusalsShown is how many refusals a summary spells out.
const refusalsShown = 20

// apply fails if any task was refused, unless it is a dry run.
func (c bulkFlags) apply(ctx context.Context, con *console, f operator.Filter, action operator.Action) error {
	if c.isEmpty() && !c.All {
		return usagef("say which: give ids, a filter such as --function, or --all")
	}
	valid := c.Rate >= 0
	if !valid {
		return usagef("--rate must be above zero")
	}
	action.DryRun = c.DryRun
	action.Rate = c.Rate
	return c.operate(ctx, con, needs{}, func(s session) error {
		tally, err := c.report(ctx, con, s, f, action)
		if err == nil && len(tally.Tally) == 0 {
			err = c.misspelt(s)
		}
		summary := con.Out
		if c.JSON {
			summary = con.Err
		}
		switch {
		case err != nil && len(tally.Tally) > 0 && !c.DryRun:
			return fmt.Errorf("stopped after %s; run it again for the rest: %w", tally, err)
		case err != nil:
			return err
		case c.DryRun && !c.JSON:
			fmt.Fprintf(summary, "Dry run, nothing changed: %s.\n", tally)
		case c.DryRun:
		case tally.Tally[operator.Refused] > 0:
			fmt.Fprintf(summary, "Not all: %s.\n", tally)
			return errReported
		case !c.JSON:
			fmt.Fprintf(summary, "Done: %s.\n", tally)
		}
		return nil
	})
}

// report applies the action and counts the results. With --group it prints their groups, with --json
// or --dry-run it prints each one, and otherwise it prints only the first refusals.
func (c bulkFlags) report(ctx context.Context, con *console, s session, f operator.Filter, action operator.Action) (*operator.Summary, error) {
	tally := &operator.Summary{}
	results := func(yield func(operator.Result, error) bool) {
		for r, err := range s.Apply(ctx, f, action) {
			if err == nil {
				tally.Add(r)
			}
			if !yield(r, err) {
				return
			}
		}
	}
	working := con.progress("Working on " + s.where)
	defer working.Done()
	if (c.JSON || c.DryRun) && !c.Group {
		return tally, resultListing.print(afterProgress{con.Out, working}, c.jsonFlag, results)
	}
	groups := operator.Groups{}
	var refusals []operator.Result
	for r, err := range results {
		if err != nil {
			return tally, err
		}
		if c.Group {
			groups.AddResult(r)
		} else if r.Verdict == operator.Refused && len(refusals) < refusalsShown {
			refusals = append(refusals, r)
		}
		working.Set("%s", tally)
	}
	working.Done()
	switch {
	case c.Group:
		return tally, printGroups(con.Out, c.jsonFlag, "ACTION", groups)
	case len(refusals) > 0:
		return tally, resultListing.print(con.Out, c.jsonFlag, seq.Of(refusals, nil))
	}
	return tally, nil
}
