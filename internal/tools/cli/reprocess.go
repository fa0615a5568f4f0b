package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type reprocessCmd struct {
	Function string `arg:"" help:"The function to run again."`
	idFlags
	Label  given   `required:"" placeholder:"TEXT" help:"Names this occasion, such as the bug's number. An event runs once under each label."`
	Events given   `placeholder:"FILE" help:"Take the events from this file, or from standard input for -: JSON in either schema, or dead letters. With ids, take only those (default: the stored events that the ids name)."`
	Force  bool    `help:"Also those that have no time or are too old for a Once to be remembered, and those of an Unsafe function."`
	Rate   float64 `placeholder:"N" help:"At most N a second."`
	DryRun bool    `help:"Say what would become of each event. Change nothing."`
	storeFlags
	jsonFlag
}

var reprocessedListing = listing[operator.Reprocessed]{
	Header: []string{"EVENT", "TYPE", "ACTION", "WHY"},
	Row:    func(r operator.Reprocessed) []string { return []string{r.EventID, r.Type, string(r.Verdict), r.Why} },
}

// Run fails if any event was refused, unless it is a dry run. The others are queued all the same.
func (c *reprocessCmd) Run(ctx context.Context, con *console) error {
	if c.Events == "" && !c.byID().HasIDs() {
		return usagef("say which: give a file with --events, or the ids of stored events")
	}
	validRate := c.Rate >= 0
	if !validRate {
		return usagef("--rate must be above zero")
	}
	return c.operate(ctx, con, needs{functions: true}, func(s session) error {
		counts, err := c.report(ctx, con, s)
		var parts []string
		for _, verdict := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
		summary := strings.Join(parts, ", ")
		switch {
		case err != nil && counts[operator.Queued] > 0 && !c.DryRun:
			return fmt.Errorf("stopped after %s; run it again with the same label for the rest: %w", summary, err)
		case err != nil:
			return err
		case len(counts) == 0:
			return errors.New("there are no events in " + string(c.Events))
		case len(counts) == 1 && counts[operator.NotItsOwn] > 0:
			return fmt.Errorf("%s takes none of these %d events", c.Function, counts[operator.NotItsOwn])
		case counts[operator.Refused] > 0 && !c.DryRun:
			return errors.New("not all: " + summary)
		case c.JSON:
		case c.DryRun:
			fmt.Fprintf(con.Out, "Dry run, nothing changed: %s.\n", summary)
		default:
			fmt.Fprintf(con.Out, "Done: %s. The app starts on them with its next sweep.\n", summary)
		}
		return nil
	})
}

// report counts the verdicts. With --json or --dry-run it prints each one, and otherwise only the first refusals.
func (c *reprocessCmd) report(ctx context.Context, con *console, s session) (map[operator.Verdict]int, error) {
	counts := map[operator.Verdict]int{}
	request := operator.Reprocessing{Function: c.Function, Label: strings.TrimSpace(string(c.Label)), Force: c.Force, DryRun: c.DryRun, Rate: c.Rate}
	events := c.events(ctx, s)
	if c.JSON || c.DryRun {
		return counts, reprocessedListing.print(con.Out, c.jsonFlag, seq.From(func(yield func(operator.Reprocessed) bool) error {
			return s.Reprocess(ctx, request, events, func(r operator.Reprocessed) {
				counts[r.Verdict]++
				yield(r)
			})
		}))
	}
	working := con.progress("Queueing")
	var refusals []operator.Reprocessed
	err := s.Reprocess(ctx, request, events, func(r operator.Reprocessed) {
		counts[r.Verdict]++
		working.Set("Queued %d", counts[operator.Queued])
		if r.Verdict == operator.Refused && len(refusals) < refusalsShown {
			refusals = append(refusals, r)
		}
	})
	working.Done()
	for _, r := range refusals {
		fmt.Fprintln(con.Err, terminal.Line(fmt.Sprintf("Refused %.200q: %s", r.EventID, r.Why)))
	}
	return counts, err
}

// events yields the events that the command line chooses.
func (c *reprocessCmd) events(ctx context.Context, s session) iter.Seq2[operator.Original, error] {
	named := c.byID()
	named.Function = c.Function
	switch {
	case c.Events == "":
		return s.Originals(ctx, named)
	case named.HasIDs():
		return operator.Named(ctx, named, c.fromFile())
	}
	return c.fromFile()
}

func (c *reprocessCmd) fromFile() iter.Seq2[operator.Original, error] {
	return seq.From(func(yield func(operator.Original) bool) error {
		file, name, err := openInput(string(c.Events))
		if err != nil {
			return err
		}
		defer file.Close()
		for letter, err := range deadletter.ReadEvents(file) {
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if !yield(operator.Original{Event: letter.Event, Published: letter.Published()}) {
				return nil
			}
		}
		return nil
	})
}
