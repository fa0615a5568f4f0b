package cli

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/backup"
	"github.com/onceward/onceward/internal/tools/ops/scratch"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type exportCmd struct {
	File  given    `arg:"" help:"The file to write, or - for standard output. A name that ends in .gz is compressed."`
	Table []string `placeholder:"NAME" help:"Only these tables, and Onceward's own (default: every table in the store)."`
	storeFlags
}

// Run fails if a partition never held still, although it leaves the file.
func (c *exportCmd) Run(ctx context.Context, con *console) error {
	return c.operate(ctx, con, needs{}, func(s session) error {
		working := con.progress("Exporting " + s.where)
		defer working.Done()
		options := backup.ExportOptions{Tables: c.Table, Progress: func(rows int) { working.Set("Exported %d rows", rows) }}
		var summary backup.Summary
		err := c.write(con, func(file io.Writer) (err error) {
			summary, err = backup.Export(ctx, s.Engine, file, options)
			return err
		})
		if err != nil {
			return err
		}
		working.Done()
		fmt.Fprintln(con.Err, terminal.Line(fmt.Sprintf("Exported %d rows of %s, %s.", summary.Rows, s.where, momentOf(summary))))
		return unsettledIn(summary)
	})
}

// write gives the file its name only once it is whole and on the disk. So an export
// that fails or is killed leaves the last one as it was.
func (c *exportCmd) write(con *console, export func(io.Writer) error) error {
	if c.File == "-" {
		return export(con.Out)
	}
	name := string(c.File)
	existing, err := os.Stat(name)
	if err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or - for standard output", name)
	}
	partial, err := scratch.Create(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer partial.Remove()
	if strings.EqualFold(filepath.Ext(name), ".gz") {
		compressor := gzip.NewWriter(partial)
		err = errors.Join(export(compressor), compressor.Close())
	} else {
		err = export(partial)
	}
	err = errors.Join(err, partial.Sync(), partial.Close())
	if err != nil {
		return err
	}
	return os.Rename(partial.Name(), name)
}

// momentOf says when an export's rows were as it has them.
func momentOf(s backup.Summary) string {
	began := s.Began.Format("2006-01-02 15:04:05 UTC")
	if s.Snapshot {
		return "as they were at " + began
	}
	return "each partition as it was at one moment after " + began
}

func unsettledIn(s backup.Summary) error {
	if s.Unsettled == 0 {
		return nil
	}
	return fmt.Errorf("the export may hold part of a commit in %d partitions that changed during every read, such as %s; pause the functions that write there, and export again",
		s.Unsettled, strings.Join(s.UnsettledNames, ", "))
}
