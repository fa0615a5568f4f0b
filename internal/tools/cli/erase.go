package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/erase"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type eraseCmd struct {
	Table      given    `arg:"" help:"The partition's table."`
	Partition  given    `arg:"" help:"The partition's key."`
	Mentioning []string `sep:"none" placeholder:"TEXT" help:"Also erase every stored event, dead letter and result of a Once that holds this text, even unfinished work. Rows and jobs of other partitions are not searched. It can be repeated."`
	DryRun     bool     `help:"Count what would be erased. Change nothing."`
	storeFlags
	JSON bool `help:"Print one JSON object."`
}

// erased is the command's result. Scripts rely on its JSON.
type erased struct {
	erase.Counts
	Left map[string]string `json:"left"`
}

// Run fails if it had to leave something, unless it is a dry run.
func (c *eraseCmd) Run(ctx context.Context, con *console) error {
	job := layout.ErasureJob{Partition: layout.UserPartition(string(c.Table), string(c.Partition)), Mentions: c.Mentioning}
	return c.operate(ctx, con, needs{}, func(s session) error {
		config := erase.Config{DB: s.Engine.DB, Tasks: s.Engine.Tasks, Wakeups: s.Engine.Wakeups, Blobs: s.services.Blobs, DryRun: c.DryRun}
		e, err := erase.Begin(ctx, config, job)
		if err != nil {
			return err
		}
		err = c.mustHaveTable(ctx, s)
		if err != nil {
			return err
		}
		if config.Blobs == nil {
			fmt.Fprintln(con.Err, "Note: the settings name no blob store, so no dead-letter file is searched.")
		}
		err = c.work(ctx, con, e)
		if err != nil {
			return fmt.Errorf("the erasure has not ended, so run it again: %w", err)
		}
		result := erased{Counts: e.Report().Erased, Left: e.Report().Left}
		err = con.print(c.JSON, result, c.describe(result))
		if err == nil && len(result.Left) > 0 && !c.DryRun {
			return errReported
		}
		return err
	})
}

// mustHaveTable refuses a mistyped table. The key alone finds some stored events, so such an erasure would look as if it had worked.
func (c *eraseCmd) mustHaveTable(ctx context.Context, s session) error {
	tables, err := inspect.Tables(ctx, s.Engine)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(tables, func(table string) bool { return strings.EqualFold(table, string(c.Table)) }) {
		return nil
	}
	return fmt.Errorf("%s has no table named %s, so nothing was erased: it has %s", s.where, c.Table, cmp.Or(strings.Join(tables, ", "), "none"))
}

// work says what it is waiting for even off a terminal, since with the app stopped the wait may never end.
func (c *eraseCmd) work(ctx context.Context, con *console, e *erase.Erasure) error {
	working := con.progress("Erasing")
	defer func() { working.Done() }()
	said := ""
	for {
		done, err := e.Step(ctx)
		if errors.Is(err, erase.ErrBusy) {
			if err.Error() != said {
				said = err.Error()
				working.Done()
				fmt.Fprintln(con.Err, "Note:", terminal.Line(said))
				working = con.progress("Waiting")
			}
			err = pace.Await(ctx, time.After(time.Second))
		}
		if err != nil || done {
			return err
		}
		counts := e.Report().Erased
		working.Set("%s: %d rows, %d receipts, %d stored events", e.Report().Stage, counts.Rows, counts.Receipts, counts.Events)
	}
}

func (c *eraseCmd) describe(r erased) string {
	var text strings.Builder
	name := terminal.Line(string(c.Table) + "/" + string(c.Partition))
	switch {
	case r.Counts == erase.Counts{}:
		fmt.Fprintf(&text, "Found nothing to erase in %s.\n", name)
	case c.DryRun:
		fmt.Fprintf(&text, "Dry run, nothing changed. Erasing %s would remove:\n", name)
	default:
		fmt.Fprintf(&text, "Erased %s:\n", name)
	}
	for _, line := range []struct {
		count, unfinished int
		what              string
	}{
		{r.Rows, 0, "rows"},
		{r.Receipts, 0, "results of commits, steps, reads and signals"},
		{r.Jobs, r.UnfinishedJobs, "jobs and workflows"},
		{r.Events, r.UnfinishedEvents, "stored events"},
		{r.Effects, 0, "results of effects"},
		{r.Answers, 0, "stored answers"},
		{r.DeadLetters, 0, "dead letters in files"},
	} {
		if line.unfinished > 0 {
			line.what += fmt.Sprintf(", %d of them unfinished, which never run and are not undone", line.unfinished)
		}
		if line.count > 0 {
			fmt.Fprintf(&text, "%9d %s\n", line.count, line.what)
		}
	}
	if r.Counts != (erase.Counts{}) && r.Rows+r.Receipts+r.Jobs == 0 {
		text.WriteString("The partition itself held nothing. Unless it was erased before, check its key.\n")
	}
	if len(c.Mentioning) > 0 {
		text.WriteString("The rows, jobs and workflows of other partitions were not searched. A payload is erased only with the partition that its job lives in.\n")
	}
	if len(r.Left) == 0 {
		return text.String()
	}
	text.WriteString("These may hold its data, and are left:\n")
	for _, left := range slices.Sorted(maps.Keys(r.Left)) {
		fmt.Fprintf(&text, "  %s: %s\n", terminal.Line(left), r.Left[left])
	}
	text.WriteString("Finish or discard them and erase again, or add --mentioning with the key to drop the unfinished work.\n")
	return text.String()
}
