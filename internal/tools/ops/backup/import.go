package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/store"
)

// Checked is a file that has been read to its end, and found whole.
type Checked struct {
	Summary
	Tables map[string]int // how many rows each has, by its name in lower case

	// Foreign counts the rows whose partition's key is as another program spelt it.
	// Handlers find those only on Azure Tables.
	Foreign int
}

// Check reads a whole file. It tells progress how many rows it has read.
func Check(ctx context.Context, file io.Reader, progress func(rows int)) (Checked, error) {
	r, err := newReader(file)
	if err != nil {
		return Checked{}, err
	}
	checked := Checked{Tables: map[string]int{}}
	rows := 0
	err = r.each(func(found record) error {
		checked.Tables[strings.ToLower(found.partition.Table)]++
		if layout.IsForeign(found.partition.Key) {
			checked.Foreign++
		}
		rows++
		progress(rows)
		return context.Cause(ctx)
	})
	checked.Summary = r.Summary
	return checked, err
}

// Admit returns why the file may not be imported into a store. If it may, Admit
// returns how many of its rows an import that was interrupted has written.
func (c Checked) Admit(ctx context.Context, into *db.DB) (done int, err error) {
	if !into.Table.Holds(store.Partition{Table: c.OwnTable}) {
		return 0, fmt.Errorf("the exported app's own table is %s, and here it is %s: set %s to match", c.OwnTable, into.Table, settings.Table)
	}
	begun, err := roster.ImportInto(ctx, into)
	if err != nil {
		return 0, err
	}
	switch begun.File {
	case c.SHA256:
		return begun.Rows, nil
	case "":
	default:
		return 0, errors.New("the import of another file was interrupted here: finish that one, or use an empty store")
	}
	for _, table := range slices.Sorted(maps.Keys(c.Tables)) {
		err = mustBeEmpty(ctx, into, table)
		if err != nil {
			return 0, err
		}
	}
	return 0, mustBeStopped(ctx, into)
}

// mustBeEmpty passes over the control partition, which an app writes as soon as it is deployed.
func mustBeEmpty(ctx context.Context, into *db.DB, table string) error {
	scanner, ok := into.Store.(store.Scanner)
	if !ok {
		return errors.New("this store cannot tell whether it is empty")
	}
	for row, err := range scanner.ScanTable(ctx, store.TableRange{Table: table, Keys: []store.Range{{}}}) {
		if err != nil {
			return err
		}
		if !isControl(into, store.Partition{Table: table, Key: row.Partition}) {
			return fmt.Errorf("the table %s has rows here already, and an import overwrites nothing: use an empty store", table)
		}
	}
	return nil
}

func isControl(d *db.DB, p store.Partition) bool {
	return d.Table.Holds(p) && p.Key == d.Table.Control().Key
}

// mustBeStopped refuses a store that an app is sweeping, since that would start jobs whose rows have not come yet.
func mustBeStopped(ctx context.Context, into *db.DB) error {
	const quiet = 2 * manifest.SweepInterval
	row, err := into.Get(ctx, into.Table.Control(), layout.HeartbeatKey)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	last, err := layout.Decode[layout.Heartbeat](row)
	if err == nil && time.Since(last.At) < quiet {
		return fmt.Errorf("an app swept this store %s ago: stop it, and import once it has been quiet for %s", time.Since(last.At).Round(time.Second), quiet)
	}
	return err
}

// Import writes the rows of the file that was checked, which it reads again from its
// start. It tells progress how many are written.
//
// Until it has ended, the store's roster says that an import is under way and how far it
// has got. So no app starts on half of its rows, and a second try goes on from there.
func (c Checked) Import(ctx context.Context, into *db.DB, file io.Reader, progress func(rows int)) error {
	done, err := c.Admit(ctx, into)
	if err != nil {
		return err
	}
	r, err := newReader(file)
	if err != nil {
		return err
	}
	l := &loader{into: into, file: c.SHA256, progress: progress}
	err = l.mark(ctx, done)
	if err != nil {
		return err
	}
	last := store.Op{Action: store.Delete, Key: layout.RosterKey}
	rows := 0
	err = r.each(func(found record) error {
		rows++
		if isControl(into, found.partition) && found.row.Key == layout.RosterKey {
			last = found.upsert()
			return nil
		}
		if rows <= done {
			return nil
		}
		return l.add(ctx, found, rows)
	})
	if err == nil && r.SHA256 != c.SHA256 {
		err = errors.New("the file was replaced while it was being imported")
	}
	if err == nil {
		err = l.flush(ctx, rows)
	}
	if err != nil {
		return err
	}
	return into.Writes.Write(ctx, into.Table.Control(), last)
}
