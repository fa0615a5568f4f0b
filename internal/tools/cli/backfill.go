package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type backfillCmd struct {
	Name   string   `arg:"" help:"The name that the app gave runtime.OnBackfill."`
	Rate   *float64 `placeholder:"N" help:"At most N rows a second, or 0 for no limit (default: as it last ran, else 100)."`
	NoWait bool     `help:"Start it, and return. The app goes on with it either way."`
	DryRun bool     `help:"Count the rows that are left. Change nothing."`
	storeFlags
}

const (
	// defaultBackfillRate leaves most of a store's capacity to the app.
	defaultBackfillRate = 100
	// slowestBackfillRate keeps the wait for one row under three hours.
	slowestBackfillRate = 0.0001
)

// Run starts the backfill, and follows it until it has ended or stopped.
func (c *backfillCmd) Run(ctx context.Context, con *console) error {
	if c.Rate != nil && *c.Rate != 0 && (*c.Rate < slowestBackfillRate || math.IsNaN(*c.Rate)) {
		return usagef("--rate must be 0, for no limit, or at least %g", slowestBackfillRate)
	}
	return c.operate(ctx, con, needs{functions: true}, func(s session) error {
		fn, err := s.Function(c.Name)
		if err != nil {
			return err
		}
		if fn.Backfill.Table == "" {
			return fmt.Errorf("%s is not a backfill: register one with runtime.OnBackfill", fn.Name)
		}
		b := s.Engine.Backfills.Of(&work.Function{Function: fn})
		progress, err := b.Progress(ctx)
		switch {
		case err != nil:
			return err
		case progress.Done:
			return c.say(con, "ended on %s, after %d rows. It does not run again.", progress.Updated.Format(time.DateOnly), progress.Rows)
		case c.DryRun:
			return c.count(ctx, con, b, progress)
		}
		err = b.Start(ctx, c.rate(progress))
		if err != nil {
			return err
		}
		if c.NoWait {
			return c.say(con, "starts with the app's next sweep. Run this command again to follow it.")
		}
		return c.follow(ctx, con, b)
	})
}

func (c *backfillCmd) say(con *console, format string, args ...any) error {
	_, err := fmt.Fprintln(con.Out, terminal.Line(c.Name+" "+fmt.Sprintf(format, args...)))
	return err
}

func (c *backfillCmd) rate(progress backfill.Progress) float64 {
	switch {
	case c.Rate != nil:
		return *c.Rate
	case progress.Updated.IsZero():
		return defaultBackfillRate
	}
	return progress.Rate
}

func (c *backfillCmd) count(ctx context.Context, con *console, b backfill.Backfill, progress backfill.Progress) error {
	working := con.progress("Counting")
	left := 0
	err := b.Remaining(ctx, progress, 0, func(layout.Found) {
		left++
		working.Set("Counted %d rows", left)
	})
	working.Done()
	if err != nil {
		return err
	}
	takes := ""
	rate := c.rate(progress)
	if rate > 0 {
		takes = fmt.Sprintf(", which take at least %s at %g a second", time.Duration(float64(left)/rate)*time.Second, rate)
	}
	return c.say(con, "has done %d rows of %s, and has %d left%s. This was a dry run, and nothing changed.", progress.Rows, progress.Table, left, takes)
}

func (c *backfillCmd) follow(ctx context.Context, con *console, b backfill.Backfill) error {
	working := con.progress("Waiting for the app's next sweep")
	defer working.Done()
	for {
		job, err := b.Job(ctx)
		if err != nil {
			return err
		}
		progress, err := b.Progress(ctx)
		switch {
		case err != nil:
			return err
		case progress.Done && progress.Rows == 0:
			working.Done()
			return c.say(con, "has ended, but found no row in %s whose key starts with %q.", progress.Table, progress.Prefix)
		case progress.Done:
			working.Done()
			return c.say(con, "has ended, after %d rows.", progress.Rows)
		case job.State == layout.Quarantined:
			return fmt.Errorf("%s stopped after %d rows: %s\nMend the code or the row, and run this command again", c.Name, progress.Rows, job.Reason)
		case job.State == layout.Cancelled:
			return fmt.Errorf("%s was cancelled after %d rows: run this command again to go on", c.Name, progress.Rows)
		case job.Outcome == work.Failed:
			working.Set("%d rows done, and trying again after: %s", progress.Rows, job.Reason)
		case progress.Rows > 0:
			working.Set("%d rows done", progress.Rows)
		}
		err = pace.Await(ctx, time.After(500*time.Millisecond))
		if err != nil {
			return fmt.Errorf("no longer following %s, which goes on in the app; to hold it, run: onceward pause %[1]s", c.Name)
		}
	}
}
