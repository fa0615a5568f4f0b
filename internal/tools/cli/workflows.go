package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type workflowsCmd struct {
	Type  given          `placeholder:"TYPE" help:"Only of this type, or of the function with this name."`
	State []layout.Phase `enum:"running,waiting,retrying,undoing,paused,held,succeeded,failed,cancelled" placeholder:"STATE" help:"Only in these states: ${enum}."`
	All   bool           `help:"Also those that have ended. To find them, it reads through the app's tables."`
	Table given          `placeholder:"NAME" help:"Only in this table."`
	Since moment         `placeholder:"TIME" help:"Only those started from then: a time, a date, or how long ago, as in 90m or 2d."`
	Until moment         `placeholder:"TIME" help:"Only those started before then."`
	Limit uint16         `placeholder:"N" help:"Only the latest so many."`
	storeFlags
	jsonFlag
}

var workflowListing = listing[operator.Workflow]{
	Header: []string{"ID", "TYPE", "STATE", "STARTED", "REASON"},
	Row: func(w operator.Workflow) []string {
		reason, _, _ := strings.Cut(w.Reason, "\n")
		return []string{w.ID, w.Type, string(w.State), stamp(w.Started), reason}
	},
}

// Run lists workflows.
func (c *workflowsCmd) Run(ctx context.Context, con *console) error {
	q := census.Query{Phases: c.State, Since: c.Since.at, Until: c.Until.at, Limit: int(c.Limit)}
	if len(c.State) == 0 && !c.All {
		q.Phases = layout.UnfinishedPhases
	}
	if c.Table != "" {
		q.Tables = []string{string(c.Table)}
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		var known bool
		q.Type, known = c.typeIn(s)
		reading := con.progress("Reading " + s.where)
		defer reading.Done()
		none := true
		found := s.Workflows(ctx, q, func(found int) {
			none = false
			reading.Set("Found %d workflows", found)
		})
		err := workflowListing.print(afterProgress{con.Out, reading}, c.jsonFlag, found)
		if err == nil && none && !known {
			fmt.Fprintln(con.Err, terminal.Line(fmt.Sprintf("onceward: the app has no workflow of the type or name %.100q", c.Type)))
		}
		return err
	})
}

// typeIn returns the type that --type means, and false if the app is known to have no such workflow.
func (c *workflowsCmd) typeIn(s session) (string, bool) {
	name := string(c.Type)
	meant := name
	found := name == "" || len(s.App.Functions) == 0
	for _, fn := range s.App.Functions {
		switch {
		case !fn.Workflow:
		case fn.JobType == name:
			return name, true
		case strings.EqualFold(fn.JobType, name), strings.EqualFold(fn.Name, name):
			meant = fn.JobType
			found = true
		}
	}
	return meant, found
}
