package runtime

import (
	"context"
	"errors"
	"reflect"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
)

// OnBackfill registers a change to make once to every row of a table whose key starts
// with prefix. Nothing happens until "onceward backfill NAME" starts it. It then goes on
// through crashes and deployments, and once it has ended it never runs again.
//
// Each row has a commit of its own, which reads the row, calls change, and puts the row
// back if change has altered it. As in any commit, change may use tx for other rows of the
// partition, events and jobs, and must have no other effect. If it returns an error the
// backfill gets no further, and is tried again like a job.
//
// A row that is added while the backfill runs may or may not be visited.
func OnBackfill[Row any](a *App, name string, table onceward.Table, prefix string,
	change func(tx *onceward.Tx, at onceward.Place, row *Row) error, options ...Option,
) {
	var run func(context.Context, onceward.Job[struct{}]) error
	if change != nil {
		run = func(ctx context.Context, _ onceward.Job[struct{}]) error { return backfillPage(ctx, table, change) }
	}
	asBackfill := Option{apply: func(r *registration) error {
		r.JobType = "onceward.backfill." + r.Lineage()
		r.Backfill = manifest.Backfill{Table: string(table), Prefix: prefix}
		if r.Limit.IsSet() {
			return errors.New("a backfill takes no limit here: give its rate to onceward backfill, with --rate")
		}
		if reflect.TypeFor[Row]().Kind() != reflect.Struct {
			return errors.New("its row must be a struct")
		}
		return layout.UserPartition(string(table), "any").Validate()
	}}
	declared := idempotency.Leased("a backfill: each row has a commit of its own")
	OnJob(a, name, "", declared, run, append(options[:len(options):len(options)], asBackfill)...)
}

func backfillPage[Row any](ctx context.Context, table onceward.Table, change func(*onceward.Tx, onceward.Place, *Row) error) error {
	s, backfills, err := invocation.Using[backfill.Backfills](ctx)
	if err != nil {
		return err
	}
	_, committer, err := invocation.Using[commit.Committer](ctx)
	if err != nil {
		return err
	}
	itemKey := func(row layout.Found) string { return layout.EscapeKey(row.Partition) + "/" + row.Key }
	return backfills.Of(s.Invocation().Function()).Run(ctx, *s.Invocation().Job(), func(page []layout.Found) error {
		return onceward.Each(ctx, page, itemKey, func(ctx context.Context, row layout.Found) error {
			if row.Stored.Version != "" {
				committer.Remember(row.In, row.Stored)
			}
			at := onceward.Place{Partition: table.Partition(row.Partition), Key: row.Key, Cursor: row.Cursor}
			_, err := onceward.Commit(ctx, at.Partition, "backfill", func(tx *onceward.Tx) error { return backfillRow(tx, at, change) })
			return err
		})
	})
}

func backfillRow[Row any](tx *onceward.Tx, at onceward.Place, change func(*onceward.Tx, onceward.Place, *Row) error) error {
	var before, row Row // Each is decoded, so that they share no slice or map.
	err := errors.Join(tx.Get(at.Key, &before), tx.Get(at.Key, &row))
	if errors.Is(err, onceward.ErrNotFound) {
		return nil // It has been deleted since the scan.
	}
	if err != nil {
		return err
	}
	err = change(tx, at, &row)
	if err == nil && !reflect.DeepEqual(row, before) {
		tx.Put(at.Key, &row)
	}
	return err
}
