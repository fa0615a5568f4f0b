package wakeup

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// maxNoted bounds the memory of expiryNotes. Forgetting only costs a repeated write.
const maxNoted = 50_000

// ExpiryOf returns the one wake-up that expires what is written to a partition on
// a day. Partitions are spread across the day on which that happens.
func (ws *Wakeups) ExpiryOf(p store.Partition, written time.Time) layout.Wakeup {
	id := layout.Hash(strings.ToLower(p.Table), p.Key)
	offset := time.Duration(layout.Spread(id, int(pace.Day/time.Second))) * time.Second
	due := written.Truncate(pace.Day).Add(pace.Day + ws.clock.Retention + offset)
	return layout.Wakeup{Lane: layout.ExpiryLane.Name, ID: id, Due: due, Table: p.Table, Partition: p.Key}
}

// NoteExpiry sees, without making a reply wait, that today's rows in p will expire.
// If the process ends first they stay longer, until a later day's wake-up finds them.
func (ws *Wakeups) NoteExpiry(ctx context.Context, p store.Partition) { ws.noteExpiry(ctx, p, 0) }

// noteExpiry keeps trying for as long as the process lives, since p may never be written to again.
func (ws *Wakeups) noteExpiry(ctx context.Context, p store.Partition, failures int) {
	now := time.Now()
	first := ws.noted.first(p, now)
	if !first {
		return
	}
	ws.background.GoAside(ctx, func(ctx context.Context) {
		w := ws.ExpiryOf(p, now)
		err := ws.db.Notes.Write(ctx, ws.db.Table.Home(w), w.Upsert())
		if err == nil {
			return
		}
		ws.noted.forget(p)
		wait := time.Until(ws.clock.RetryAt(failures + 1))
		ws.background.After(wait, func() { ws.noteExpiry(context.Background(), p, failures+1) })
	})
}

// expiryNotes remembers the partitions whose expiry wake-up this process has set today.
type expiryNotes struct {
	mu         sync.Mutex
	day        time.Time
	partitions map[store.Partition]bool
}

// first reports whether p has not been noted today, and notes it.
func (n *expiryNotes) first(p store.Partition, now time.Time) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	today := now.Truncate(pace.Day)
	if !today.Equal(n.day) || len(n.partitions) >= maxNoted {
		n.day = today
		n.partitions = map[store.Partition]bool{}
	}
	noted := n.partitions[p]
	n.partitions[p] = true
	return !noted
}

func (n *expiryNotes) forget(p store.Partition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.partitions, p)
}
