// Package backfill visits every row of a table once, while the app runs.
//
// A backfill is an ordinary job. Each run takes one page of rows, makes a commit for
// each, moves a cursor past the page, and snoozes until the rate allows the next. If a run
// dies before it has moved the cursor, the receipts keep the page from being applied twice.
package backfill

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// pageRows is the most that one run takes.
	pageRows = 1000
	// pageBytes is how much of those rows a run keeps, as store.Op.Size counts it. Its commits read the rest again.
	pageBytes = 8 << 20
)

// Backfill is one function's backfill.
type Backfill struct {
	db    *db.DB
	tasks *task.Tasks
	clock pace.Clock
	fn    *work.Function
}

// Backfills is an app's backfills.
type Backfills struct {
	db    *db.DB
	tasks *task.Tasks
	clock pace.Clock
}

// New returns an app's backfills. It does no I/O.
func New(database *db.DB, tasks *task.Tasks, clock pace.Clock) *Backfills {
	return &Backfills{db: database, tasks: tasks, clock: clock}
}

// Of returns the backfill of a function that was registered as one.
func (bs *Backfills) Of(fn *work.Function) Backfill {
	return Backfill{db: bs.db, tasks: bs.tasks, clock: bs.clock, fn: fn}
}

// Job reads the backfill's job. If there is none, the result's Exists is false.
func (b Backfill) Job(ctx context.Context) (layout.Task, error) {
	return b.tasks.Load(ctx, b.db.Table.Task("backfill-"+layout.EscapeKey(b.fn.Lineage())))
}

// Start begins the backfill, or makes it go on at once, at a rate of so many rows a
// second, or with no limit for zero. It does nothing to one that has ended.
func (b Backfill) Start(ctx context.Context, rate float64) error {
	job, err := b.Job(ctx)
	if err != nil {
		return err
	}
	progress, err := b.update(ctx, func(p *Progress) error {
		running := job.Exists() && job.Watched()
		if !running && !p.Done && !p.Updated.IsZero() && b.clock.TooOld(p.Updated) {
			return errors.New("it was cancelled so long ago that its receipts may have expired, so it cannot tell which rows are done: register it under a new name")
		}
		p.Rate = rate
		if p.Updated.IsZero() { // A later start must not make the page's receipts look newer than they are.
			p.Updated = time.Now()
		}
		return nil
	})
	if err != nil || progress.Done {
		return err
	}
	if job.Exists() {
		return b.tasks.Reopen(ctx, job)
	}
	now := time.Now()
	job = layout.Task{Ref: job.Ref, Kind: layout.Scheduled, State: layout.Pending, Function: b.fn.Name, Type: b.fn.JobType, Created: now, Due: now}
	job.SetPayload([]byte("{}"))
	_, _, err = b.tasks.Add(ctx, job)
	return err
}

// Remaining calls visit with each row that is not known to be done, until it has seen
// limit of them. With a limit of zero it sees all.
func (b Backfill) Remaining(ctx context.Context, p Progress, limit int, visit func(layout.Found)) error {
	if p.Done {
		return nil
	}
	if b.db.Table.Holds(store.Partition{Table: p.Table}) {
		return work.Reject(errors.New("that table is Onceward's own"))
	}
	rest := layout.TableRange{Prefix: p.Prefix, After: p.Cursor, Limit: limit}
	return layout.ScanTable(ctx, b.db.Store, p.Table, rest, func(row layout.Found) bool {
		visit(row)
		return true
	})
}

// Run is one run of the job, which its caller has claimed. It calls apply with a page of rows.
func (b Backfill) Run(ctx context.Context, claim layout.Task, apply func([]layout.Found) error) error {
	began := time.Now()
	before, _, err := b.read(ctx)
	if err != nil {
		return err
	}
	limit := pageRows
	if before.Rate > 0 {
		limit = int(min(math.Ceil(before.Rate), pageRows))
	}
	page, err := b.page(ctx, before, limit)
	if err != nil {
		return err
	}
	err = apply(page)
	if err != nil {
		return err
	}
	after, err := b.update(ctx, func(p *Progress) error {
		if p.Cursor == before.Cursor && len(page) > 0 {
			p.Cursor = page[len(page)-1].Cursor
			p.Rows += len(page)
		}
		p.Updated = time.Now()
		p.Done = len(page) < limit
		if p.Done {
			p.Cursor = "" // It holds a row's keys, which would be kept for good.
		}
		return nil
	})
	if err != nil || after.Done {
		return err
	}
	if claim.Attempts > 1 { // Each page gets all the attempts, or a long backfill would use them up.
		_, err = b.tasks.Amend(ctx, claim, func(t *layout.Task) { t.Attempts = 1 })
		if err != nil {
			return err
		}
	}
	return work.Snooze(time.Until(began.Add(timeFor(len(page), after.Rate))))
}

// page returns the next rows. Those that there is no room to keep lack their stored row.
func (b Backfill) page(ctx context.Context, p Progress, limit int) ([]layout.Found, error) {
	var page []layout.Found
	size := 0
	err := b.Remaining(ctx, p, limit, func(row layout.Found) {
		size += store.Op{Key: row.Stored.Key, Columns: row.Stored.Columns}.Size(row.In)
		if size > pageBytes {
			row.Stored = store.Row{}
		}
		page = append(page, row)
	})
	return page, err
}

// timeFor returns how long so many rows must take.
func timeFor(rows int, rate float64) time.Duration {
	if rate == 0 {
		return 0
	}
	return time.Duration(float64(rows) / rate * float64(time.Second))
}

// Progress reads how far the backfill has got.
func (b Backfill) Progress(ctx context.Context) (Progress, error) {
	p, _, err := b.read(ctx)
	return p, err
}

func (b Backfill) key() string { return layout.BackfillPrefix + layout.EscapeKey(b.fn.Lineage()) }

func (b Backfill) read(ctx context.Context) (Progress, store.Version, error) {
	row, err := b.db.Get(ctx, b.db.Table.Control(), b.key())
	if errors.Is(err, store.ErrNotFound) {
		return Progress{Backfill: b.fn.Backfill}, "", nil
	}
	if err != nil {
		return Progress{}, "", err
	}
	p, err := layout.Decode[Progress](row)
	if err == nil && p.Done && p.Rows == 0 && p.Backfill != b.fn.Backfill {
		return Progress{Backfill: b.fn.Backfill}, row.Version, nil // Its table or prefix was mistyped.
	}
	if err == nil && p.Backfill != b.fn.Backfill {
		err = work.Reject(fmt.Errorf("%s began on the rows of %s whose keys start with %q: to visit others, register a backfill under a new name", b.fn.Name, p.Table, p.Prefix))
	}
	return p, row.Version, err
}

// update changes the progress row, which the job and an operator both write.
func (b Backfill) update(ctx context.Context, change func(*Progress) error) (p Progress, err error) {
	err = db.UntilNoConflict(ctx, func() (err error) {
		var version store.Version
		p, version, err = b.read(ctx)
		if err != nil || p.Done {
			return err
		}
		err = change(&p)
		if err != nil {
			return err
		}
		return b.db.Writes.Write(ctx, b.db.Table.Control(), db.PutOver(version, b.key(), layout.Encode(&p)))
	})
	return p, err
}
