package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// listFlags is what "jobs list" and "deadletters list" share.
type listFlags struct {
	selection
	All   bool `help:"Also those that are done or cancelled. One that has just ended may be missing for two seconds."`
	Limit uint `placeholder:"N" help:"Stop after this many."`
	storeFlags
	jsonFlag
}

func (c listFlags) list(ctx context.Context, con *console, kinds []layout.Kind, rows listing[operator.Row]) error {
	f := c.filter(kinds, operator.Unfinished...)
	if c.All || c.Outcome != "" {
		f = c.filter(kinds)
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		selected := func(yield func(operator.Row, error) bool) {
			var n uint
			for found, err := range s.Tasks(ctx, f) {
				n++
				if !yield(operator.RowOf(found), err) || n == c.Limit {
					return
				}
			}
			err := c.misspelt(s)
			if err != nil && n == 0 {
				fmt.Fprintln(con.Err, "onceward:", terminal.Line(err.Error()))
			}
		}
		if !c.Group {
			return rows.print(con.Out, c.jsonFlag, selected)
		}
		groups := operator.Groups{}
		counting := con.progress("Counting")
		defer counting.Done()
		for row, err := range selected {
			if err != nil {
				return err
			}
			groups.Add(row)
		}
		counting.Done()
		return printGroups(con.Out, c.jsonFlag, "STATE", groups)
	})
}

func printGroups(out io.Writer, format jsonFlag, state string, groups operator.Groups) error {
	return listing[operator.Group]{
		Header: []string{"COUNT", "FUNCTION", state, "OLDEST", "NEWEST", "REASON"},
		Row: func(g operator.Group) []string {
			return []string{strconv.Itoa(g.Count), g.Function, cmp.Or(string(g.Verdict), string(g.State)), stamp(g.Oldest), stamp(g.Newest), g.Reason}
		},
	}.print(out, format, seq.Of(groups.Sorted(), nil))
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func kindOf(r operator.Row) string {
	if r.Workflow != "" {
		return "workflow"
	}
	return string(r.Kind)
}

// stateOf gives a task's status, and then its stored state if that differs, since the filters select by it.
func stateOf(r operator.Row) string {
	if r.Status() == string(r.State) {
		return string(r.State)
	}
	return fmt.Sprintf("%s (%s)", r.Status(), r.State)
}

// account is a row's last cell: why the task is not done, or how it ended.
func account(r operator.Row) string {
	if r.State == layout.Done && r.Invocation != "" {
		return fmt.Sprintf("%s (invocation %s, build %s)", r.Outcome, r.Invocation, r.Build)
	}
	reason, _, _ := strings.Cut(r.Reason, "\n")
	return cmp.Or(reason, r.Plan, string(r.Outcome))
}

// showFlags is what "jobs show" and "deadletters show" share.
type showFlags struct {
	ID idArg `arg:"" help:"The id of the task, or of its event."`
	fullFlag
	storeFlags
	JSON bool `help:"Print one JSON object."`
}

func (c showFlags) show(ctx context.Context, con *console, kinds []layout.Kind) error {
	return c.operate(ctx, con, needs{}, func(s session) error {
		d, err := s.Show(ctx, operator.Filter{IDs: []string{string(c.ID)}, Kinds: kinds})
		if err != nil {
			return err
		}

		var text fields
		text.add("Job", d.ID, "Kind", kindOf(d.Row), "Function", d.Function, "Type", d.Type, "Event", d.EventID,
			"Partition", d.Partition, "Effect", d.Effect, "Key", d.ProviderKey, "Work", d.Work, "Item", d.Item, "Shape", shapeOf(d),
			"State", stateOf(d.Row), "Reason", d.Reason, "Time", stamp(d.Time), "Next run", stamp(d.Due),
			"Attempts", strconv.Itoa(d.Attempts), "Result", string(d.Result), "Continues", d.Continues)
		text.add("Plan", d.Plan, "Last job", d.LastJob)
		for _, name := range slices.Sorted(maps.Keys(d.Diagnostics)) {
			text.add("Event Grid", name+": "+d.Diagnostics[name])
		}
		for _, line := range c.steps(d.Steps) {
			text.add("Step", line)
		}
		for _, a := range d.History {
			entry := stamp(a.At) + " " + d.OutcomeOf(a)
			if a.Invocation != "" {
				entry += fmt.Sprintf(" (invocation %s, build %s)", a.Invocation, a.Build)
			}
			text.add("History", strings.TrimSpace(entry+"\n"+a.Error))
		}
		text.add("Payload", c.brief(operator.Pretty(d.Payload)), "As base64", base64.StdEncoding.EncodeToString(d.PayloadBytes))
		return con.print(c.JSON, d, text.String())
	})
}

// shapeOf says what result an effect takes.
func shapeOf(d operator.Detail) string {
	if d.TakesResult && d.ResultShape == nil {
		return "not recorded, so a result is checked only for being JSON"
	}
	return string(d.ResultShape)
}

// fields is a record for a person: a label and a value on each line.
type fields struct{ strings.Builder }

// add takes labels and values in turn, and leaves out the empty ones. A value's
// further lines are indented, so that none can pass for a field.
func (f *fields) add(pairs ...string) {
	const indent = "            "
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			fmt.Fprintf(f, "%-*s%s\n", len(indent), pair[0], strings.ReplaceAll(terminal.Lines(pair[1]), "\n", "\n"+indent))
		}
	}
}
