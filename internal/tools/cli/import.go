package cli

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/onceward/onceward/internal/tools/ops/backup"
	"github.com/onceward/onceward/internal/tools/ops/scratch"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type importCmd struct {
	File   given `arg:"" help:"What onceward export wrote, or - for standard input."`
	DryRun bool  `help:"Check the file and the store, and say what would be imported. Change nothing."`
	storeFlags
}

// Run reads the file twice, so that nothing is written unless all of it is whole.
func (c *importCmd) Run(ctx context.Context, con *console) error {
	file, release, err := c.open()
	if err != nil {
		return err
	}
	defer release()
	checked, err := c.check(ctx, con, file)
	if err != nil {
		return fmt.Errorf("%s cannot be imported, and nothing was written: %w", c.name(), err)
	}
	if c.DryRun {
		return c.rehearse(ctx, con, checked)
	}
	return c.operate(ctx, con, needs{createAny: true, importing: true}, func(s session) error {
		working := con.progress("Importing into " + s.where)
		defer working.Done()
		err := checked.Import(ctx, s.Engine.DB, fromStart(file), func(rows int) { working.Set("Imported %d of %d rows", rows, checked.Rows) })
		if err != nil {
			return fmt.Errorf("import into %s: %w", s.where, err)
		}
		working.Done()
		fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Imported %d rows into %s, %s.", checked.Rows, s.where, momentOf(checked.Summary))))
		return nil
	})
}

// open returns the file, and the means to release it. What comes through a pipe
// cannot be read twice, so that is copied to a temporary file.
func (c *importCmd) open() (file *os.File, release func(), err error) {
	source := os.Stdin
	if c.File != "-" {
		source, err = os.Open(string(c.File))
		if err != nil {
			return nil, nil, err
		}
		_, err = source.Seek(0, io.SeekStart)
		if err == nil {
			return source, func() { _ = source.Close() }, nil
		}
		defer source.Close()
	}
	copied, err := scratch.Create(os.TempDir())
	if err != nil {
		return nil, nil, err
	}
	_, err = io.Copy(copied, source)
	if err != nil {
		copied.Remove()
		return nil, nil, err
	}
	return copied.File, copied.Remove, nil
}

// name returns what to call the file in a message.
func (c *importCmd) name() string {
	if c.File == "-" {
		return "standard input"
	}
	return string(c.File)
}

// fromStart returns a file's text. Its content says whether it is compressed, since a pipe has no name, and a download may keep a wrong one.
func fromStart(file *os.File) io.Reader {
	text, err := gzip.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))
	if err == nil {
		return text
	}
	return io.NewSectionReader(file, 0, math.MaxInt64)
}

func (c *importCmd) check(ctx context.Context, con *console, file *os.File) (backup.Checked, error) {
	working := con.progress("Checking the file")
	checked, err := backup.Check(ctx, fromStart(file), func(rows int) { working.Set("Checked %d rows", rows) })
	working.Done()
	if err != nil {
		return checked, err
	}
	unsettled := unsettledIn(checked.Summary)
	if unsettled != nil {
		fmt.Fprintln(con.Err, "Note:", terminal.Line(unsettled.Error()))
	}
	if checked.Foreign > 0 {
		fmt.Fprintf(con.Err, "Note: %d rows are in partitions whose keys another program wrote without escaping. Handlers find those only on Azure Tables.\n", checked.Foreign)
	}
	return checked, nil
}

// rehearse is the dry run. It creates no store.
func (c *importCmd) rehearse(ctx context.Context, con *console, checked backup.Checked) error {
	done := 0
	err := c.operate(ctx, con, needs{importing: true}, func(s session) (err error) {
		done, err = checked.Admit(ctx, s.Engine.DB)
		return err
	})
	_, absent := errors.AsType[noStoreError](err)
	if err != nil && !absent {
		return err
	}
	for _, table := range slices.Sorted(maps.Keys(checked.Tables)) {
		fmt.Fprintf(con.Out, "%10d  %s\n", checked.Tables[table], table)
	}
	fmt.Fprintf(con.Out, "Dry run, nothing changed: the file is whole, and would add %d rows, %s.\n", checked.Rows-done, momentOf(checked.Summary))
	return nil
}
