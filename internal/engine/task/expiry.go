package task

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// DropIfExpired deletes a receipt or an ended task that has had its time, and reports
// whether it did. Whoever meets such a row calls it, so that an id which comes again
// is new work whether or not the sweep has got to the row.
func (ts *Tasks) DropIfExpired(ctx context.Context, p store.Partition, row store.Row) (bool, error) {
	written, keptBy, err := layout.Lifetime(row)
	expires := written.Add(ts.clock.Retention)
	if err != nil || written.IsZero() || time.Now().Before(expires) {
		return false, err
	}
	if keptBy != "" {
		keeper, err := ts.Load(ctx, ts.db.Table.ParseRef(keptBy))
		if err != nil || keeper.Keeps(expires) {
			return false, err
		}
	}
	err = db.UnlessConflict(ts.db.Writes.Write(ctx, p, layout.BodyOf(row).Deletes(row.Key, row.Version)...))
	return err == nil, err
}
