package layout

import (
	"cmp"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

// Lifetime returns when a row was written, and the task that keeps it, if any.
// The zero time is for a row that is still work to do, and never expires.
func Lifetime(row store.Row) (written time.Time, keptBy string, err error) {
	switch {
	case strings.HasPrefix(row.Key, signalPrefix) && lasts(row):
	case strings.HasPrefix(row.Key, ReceiptPrefix), strings.HasPrefix(row.Key, TrailPrefix), strings.HasPrefix(row.Key, readPrefix), row.Key == GuardKey:
		r, err := Decode[Receipt](row) // The other rows name these two columns as a receipt does.
		return r.At, r.Job, err
	case strings.HasPrefix(row.Key, RequestPrefix):
		r, err := Decode[Request](row)
		return r.outlasts(), "", err
	case strings.HasPrefix(row.Key, LimitPrefix):
		return limitLifetime(row)
	case strings.HasPrefix(row.Key, OutboxPrefix):
		head, err := Decode[OutboxHead](row)
		if err != nil || head.Tombstone {
			return head.At, "", err
		}
	case strings.HasPrefix(row.Key, TaskPrefix):
		t, err := Decode[Task](row)
		if err != nil || !t.Watched() {
			return t.Updated, cmp.Or(t.Parent, t.Plan.Keeper), err
		}
	}
	return time.Time{}, "", nil
}
