package limit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// view is a line as one read found it.
type view struct {
	// slots holds the stored slots, by key.
	slots map[string]storedSlot
	// waiters holds the first few in the line, in order.
	waiters []layout.Waiter
}

// storedSlot is a slot's row. The zero value stands for a slot that has none.
type storedSlot struct {
	deadline time.Time
	version  store.Version
}

func (s storedSlot) isHeld(now time.Time) bool { return s.deadline.After(now) }

// read returns the line's slots, and up to so many waiters.
func (l *Line) read(ctx context.Context, waiters int) (view, error) {
	slots := 0
	for _, p := range l.pools {
		slots += p.size
	}
	return l.readFrom(ctx, layout.RunningMark, slots+waiters, waiters)
}

// readWaiters returns the waiters that a holder chooses from.
func (l *Line) readWaiters(ctx context.Context) ([]layout.Waiter, error) {
	v, err := l.readFrom(ctx, layout.WaiterMark, l.window(), l.window())
	return v.waiters, err
}

// readFrom reads the line's rows from a mark on, a page at a time, until it has so many
// waiters or there are no more. One page is enough unless the limit was once higher.
func (l *Line) readFrom(ctx context.Context, mark string, pageRows, waiters int) (view, error) {
	v := view{slots: map[string]storedSlot{}}
	waiterPrefix := l.key(layout.WaiterMark)
	page := store.Range{From: l.key(mark), To: waiterPrefix + layout.KeyCeiling, Limit: pageRows}
	for {
		rows := 0
		for row, err := range l.db.Range(ctx, l.partition, page) {
			if err == nil {
				err = v.add(row, waiterPrefix)
			}
			if err != nil {
				return view{}, fmt.Errorf("read the limit of %s: %w", l.wakeup.Function, err)
			}
			rows++
			page.From = layout.KeyAfter(row.Key)
		}
		if rows < pageRows || len(v.waiters) >= waiters {
			v.waiters = v.waiters[:min(len(v.waiters), waiters)]
			return v, nil
		}
	}
}

func (v *view) add(row store.Row, waiterPrefix string) error {
	if strings.HasPrefix(row.Key, waiterPrefix) {
		w, err := layout.Decode[layout.Waiter](row)
		w.Key = row.Key
		w.Version = row.Version
		v.waiters = append(v.waiters, w)
		return err
	}
	s, err := layout.Decode[layout.Slot](row)
	v.slots[row.Key] = storedSlot{deadline: s.Deadline, version: row.Version}
	return err
}
