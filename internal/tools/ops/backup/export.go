package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

// ExportOptions adjusts Export. The zero value exports everything.
type ExportOptions struct {
	Tables   []string       // only these, and the framework's own
	Progress func(rows int) // if set, is told how many rows have been written
}

// exporter is one run of Export.
type exporter struct {
	ExportOptions
	engine  *engine.Engine
	out     io.Writer
	summary Summary
	seen    map[string]bool // the tables that have rows, in lower case
}

// Export writes a store's rows to a file. After an error the file lacks its last line, so it cannot be imported.
func Export(ctx context.Context, e *engine.Engine, file io.Writer, options ExportOptions) (Summary, error) {
	sum := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(file, sum), 1<<16)
	x := &exporter{ExportOptions: options, engine: e, out: buffered, seen: map[string]bool{}}
	err := x.writeRows(ctx)
	if err != nil {
		return Summary{}, err
	}
	for _, table := range options.Tables {
		if !x.seen[strings.ToLower(table)] {
			return Summary{}, errors.New("the store has no rows in a table named " + table)
		}
	}
	err = buffered.Flush()
	if err != nil {
		return Summary{}, err
	}
	x.summary.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return x.summary, writeLine(file, line{End: &x.summary.End})
}

func (x *exporter) writeRows(ctx context.Context) error {
	database, err := x.engine.DB.SQL()
	hasSnapshots := err == nil
	x.summary.Header = Header{Version: fileVersion, OwnTable: string(x.engine.DB.Table), Began: time.Now().UTC(), Snapshot: hasSnapshots}
	err = writeLine(x.out, x.summary.Header)
	if err != nil {
		return err
	}
	if !hasSnapshots {
		return x.writeSettled(ctx)
	}
	return sqlstore.Snapshot(ctx, database.DB(), func(p store.Partition, row store.Row) error {
		if !x.wants(p.Table) {
			return nil
		}
		x.wrote(p, 1)
		return writeRecord(x.out, record{p, row})
	})
}

// wants reports whether a table belongs in the file. Those of the Functions host do not.
func (x *exporter) wants(table string) bool {
	if x.engine.DB.Table.Holds(store.Partition{Table: table}) {
		return true
	}
	if len(x.Tables) > 0 {
		return slices.ContainsFunc(x.Tables, func(named string) bool { return strings.EqualFold(named, table) })
	}
	table = strings.ToLower(table)
	return !strings.HasPrefix(table, "azurefunctions") && !strings.HasPrefix(table, "azurewebjobs")
}

func (x *exporter) wrote(p store.Partition, rows int) {
	x.seen[strings.ToLower(p.Table)] = true
	x.summary.Rows += rows
	if x.Progress != nil {
		x.Progress(x.summary.Rows)
	}
}
