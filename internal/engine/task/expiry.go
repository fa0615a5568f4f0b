package task

import (
	"context"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// DropIfExpired deletes a receipt or an ended task that has had its time, and reports
// whether it did. Whoever meets such a row calls it, so that an id which comes again
// is new work whether or not the sweep has got to the row.
func (ts *Tasks) DropIfExpired(ctx context.Context, p store.Partition, row store.Row) (bool, error) {
	written, keptBy, err := layout.Lifetime(row)
	if err != nil || written.IsZero() || !ts.clock.Expired(written) {
		return false, err
	}
	if keptBy != "" {
		keeper, err := ts.Load(ctx, ts.db.Table.ParseRef(keptBy))
		if err != nil || keeper.Keeps(ts.clock.ExpiresAt(written)) {
			return false, err
		}
	}
	err = db.UnlessConflict(ts.db.Writes.Write(ctx, p, layout.BodyOf(row).Deletes(row.Key, row.Version)...))
	return err == nil, err
}
