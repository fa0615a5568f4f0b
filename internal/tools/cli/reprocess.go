package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/onceward/onceward/event"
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
	if c.Events == "" && len(c.ids()) == 0 {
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
	events := c.fromFile()
	if c.Events == "" {
		events = s.Originals(ctx, c.Function, c.ids())
	}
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

// fromFile yields the file's events, or those of them that the ids name.
func (c *reprocessCmd) fromFile() iter.Seq2[operator.Original, error] {
	return seq.From(func(yield func(operator.Original) bool) (err error) {
		file := os.Stdin
		if c.Events != "-" {
			file, err = os.Open(string(c.Events))
			if err != nil {
				return err
			}
			defer file.Close()
		}
		found := map[string]bool{}
		for _, id := range c.ids() {
			found[id] = false
		}
		for letter, err := range deadletter.ReadEvents(file) {
			if err != nil {
				return fmt.Errorf("%s: %w", c.Events, err)
			}
			if len(found) > 0 {
				ev, _ := event.Parse(letter.Event) // one with a bad field still has its id
				_, wanted := found[ev.ID]
				if !wanted {
					continue
				}
				found[ev.ID] = true
			}
			if !yield(operator.Original{Event: letter.Event, Published: letter.Published()}) {
				return nil
			}
		}
		for _, id := range c.ids() {
			if !found[id] {
				return fmt.Errorf("%s has no event with the id %.200q", c.Events, id)
			}
		}
		return nil
	})
}
