package backup

import (
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// clockSkew is how far an app's clock may be behind the exporter's.
const clockSkew = 5 * time.Minute

// wakeupsFor returns the wake-ups that a row needs. Its own were read at another
// moment, so the file may lack them, and then nothing would ever come to look at the
// row. One too many does no harm, since the sweep drops it.
func (s *settler) wakeupsFor(r record) []record {
	var wakeups []layout.Wakeup
	written, _, err := layout.Lifetime(r.row)
	switch {
	case err != nil: // a row that this build cannot read is copied as it is
	case written.After(s.summary.Began.Add(-clockSkew)) && s.expiring != r.partition:
		s.expiring = r.partition
		wakeups = append(wakeups, s.engine.Wakeups.ExpiryOf(r.partition, written))
	case !written.IsZero(): // it is no longer work to do
	case strings.HasPrefix(r.row.Key, layout.TaskPrefix):
		wakeups = s.watchdogOf(r)
	case strings.HasPrefix(r.row.Key, layout.OutboxPrefix):
		wakeups = append(wakeups, layout.Wakeup{
			Lane: layout.OutboxLane.Name, ID: strings.TrimPrefix(r.row.Key, layout.OutboxPrefix),
			Due: s.summary.Began, Since: s.summary.Began, Table: r.partition.Table, Partition: r.partition.Key,
		})
	}
	records := make([]record, len(wakeups))
	for i, w := range wakeups {
		records[i] = record{s.engine.DB.Table.Home(w), store.Row{Key: w.Key(), Columns: w.Upsert().Columns}}
	}
	return records
}

// watchdogOf returns nothing for a job of another app that shares the storage account.
func (s *settler) watchdogOf(r record) []layout.Wakeup {
	t, err := layout.TaskFrom(r.partition, r.row)
	if err != nil || t.Traits().Lane.Shards == 0 {
		return nil
	}
	_, missing := t.HandlerIn(s.engine.Functions)
	if missing && len(s.engine.Functions.All) > 0 {
		return nil
	}
	return []layout.Wakeup{s.engine.Tasks.WatchdogOf(t)}
}
