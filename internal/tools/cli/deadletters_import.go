package cli

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type deadLettersImportCmd struct {
	Files    []string `arg:"" name:"file" help:"Dead-letter files, folders of them, or - for standard input."`
	Function given    `placeholder:"NAME" help:"The function that they failed in (default: the one that the path names, else the one that takes the type)."`
	DryRun   bool     `help:"Say what would become of each event. Change nothing."`
	storeFlags
	jsonFlag
}

// imported is the task of one event in a file.
type imported struct {
	operator.Row
	Added bool `json:"added"` // false if the event was stored already
}

// importing is one run of the command.
type importing struct {
	deadletter.Import
	total       deadletter.Report
	quarantined int
	problems    []string
}

// Run fails if any entry could not be stored. The others are stored all the same.
func (c *deadLettersImportCmd) Run(ctx context.Context, con *console) error {
	return c.operate(ctx, con, needs{functions: true, create: !c.DryRun}, func(s session) error {
		if c.Function != "" {
			fn, err := s.Function(string(c.Function))
			if err != nil {
				return err
			} else if fn.Trigger != manifest.Event {
				return fmt.Errorf("%s takes no events: its trigger is %s", fn.Name, fn.Trigger)
			}
		}
		run := &importing{Import: deadletter.Import{
			Engine: s.Engine, App: s.App, Call: work.Call{Log: zap.NewNop()}, Function: string(c.Function), DryRun: c.DryRun,
		}}
		err := c.report(ctx, con, run)
		if err != nil {
			return err
		}
		if !c.JSON {
			opening := "Stored"
			if c.DryRun {
				opening = "Dry run, nothing changed: would store"
			}
			fmt.Fprintf(con.Out, "%s %d new (%d to replay, %d quarantined); %d known already, %d of Onceward's own ignored.\n",
				opening, run.total.Added, run.total.Added-run.quarantined, run.quarantined, run.total.Known, run.total.Ignored)
		}
		for _, problem := range run.problems {
			fmt.Fprintln(con.Err, "onceward:", terminal.Line(problem))
		}
		if len(run.problems) > 0 {
			return errReported
		}
		return nil
	})
}

func (c *deadLettersImportCmd) report(ctx context.Context, con *console, run *importing) error {
	if !c.JSON && !c.DryRun {
		working := con.progress("Importing")
		n := 0
		defer working.Done()
		return run.files(ctx, c.Files, func(imported) { n++; working.Set("Imported %d", n) })
	}
	rows := listing[imported]{Header: deadLetterListing.Header, Row: func(i imported) []string { return deadLetterListing.Row(i.Row) }}
	return rows.print(con.Out, c.jsonFlag, seq.From(func(yield func(imported) bool) error {
		return run.files(ctx, c.Files, func(i imported) { yield(i) })
	}))
}

// files imports each named file, and the files in each named folder. It returns an error only if the
// store fails. A file that cannot be opened, or has a bad entry, is added to problems.
func (run *importing) files(ctx context.Context, names []string, each func(imported)) error {
	run.Stored = func(stored layout.Task, added bool) {
		if added && stored.State == layout.Quarantined {
			run.quarantined++
		}
		each(imported{operator.RowOf(stored), added})
	}
	for _, name := range names {
		info, err := os.Stat(name)
		if err == nil && info.IsDir() {
			name += string(filepath.Separator) // so that a link to a folder is entered
		}
		err = filepath.WalkDir(name, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && path != name && strings.HasPrefix(entry.Name(), ".") {
				return nil
			}
			return run.file(ctx, path)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (run *importing) file(ctx context.Context, path string) error {
	file := os.Stdin
	if path != "-" {
		var err error
		file, err = os.Open(path)
		if err != nil {
			run.problems = append(run.problems, err.Error())
			return nil
		}
		defer file.Close()
		info, err := file.Stat()
		if err == nil && info.IsDir() {
			return nil
		}
	}
	run.Path, _ = filepath.Abs(path) // If this fails, the event's type alone decides which function it is for.
	report, err := run.Run(ctx, file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	run.total.Added += report.Added
	run.total.Known += report.Known
	run.total.Ignored += report.Ignored
	if report.Faults > 1 {
		run.problems = append(run.problems, fmt.Sprintf("%s: %v (and %d more)", path, report.Fault, report.Faults-1))
	} else if report.Faults == 1 {
		run.problems = append(run.problems, fmt.Sprintf("%s: %v", path, report.Fault))
	}
	return nil
}
