package limit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/store"
)

const (
	// maxOpened is how many slots one of a line's wake-ups takes. Another takes the rest.
	maxOpened = 64
	// maxWindow is the most waiters that one read returns.
	maxWindow = 500
	// maxTries bounds how often a slot or a waiter is tried for while others take them first.
	maxTries = 3
	// lostRaceWait is how long a line waits to look again for a slot that seemed free.
	lostRaceWait = 200 * time.Millisecond
)

// Line is the slots and the waiting tasks of one key of a function.
type Line struct {
	db         *db.DB
	wakeups    *wakeup.Wakeups
	clock      pace.Clock
	background *pace.Background

	wakeup    layout.Wakeup // Each of the line's wake-ups is this one with a time.
	partition store.Partition
	pools     []pool // Work needs a slot from each.
}

// key returns how the keys of the line's rows of one kind begin.
func (l *Line) key(mark string) string { return layout.LimitPrefix + l.wakeup.ID + mark }

// Enter takes a slot for new work. It returns nil if there is none, or if others are waiting.
// The work's id spreads those that come together over the free slots.
func (l *Line) Enter(ctx context.Context, id string) (*Slot, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	for range maxTries {
		v, err := l.read(ctx, 1)
		if err != nil {
			return nil, err
		}
		free := l.free(v, manifest.MaxConcurrency)
		if len(v.waiters) > 0 || len(free) == 0 {
			break
		}
		slot, err := l.take(ctx, free[layout.Spread(id, len(free))])
		if slot != nil || err != nil {
			return slot, err
		}
	}
	return nil, nil
}

// open is Limits.Open.
func (l *Line) open(ctx context.Context, w layout.Wakeup) ([]*Slot, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	v, err := l.read(ctx, l.window()+1)
	if err != nil {
		return nil, err
	}
	if len(v.waiters) == 0 {
		l.background.GoAside(ctx, func(ctx context.Context) { l.close(ctx, w) })
		return nil, nil
	}

	free := l.free(v, min(len(v.waiters), maxOpened))
	slots := l.takeAll(ctx, free)
	for rank, slot := range slots {
		slot.rank = rank
		slot.seen = v.waiters
		for _, c := range slot.claims {
			v.slots[c.key] = storedSlot{deadline: c.deadline()}
		}
	}

	next := l.wakeupAt(l.freeAt(v))
	switch {
	case len(slots) == len(v.waiters): // Only a crash would leave a task waiting.
		next.Due = l.clock.In(wakeup.Grace)
	case len(slots) < len(free): // Others were quicker, or the store is failing.
		next.Due = l.clock.In(lostRaceWait)
	}
	err = l.wake(ctx, next)
	if err == nil && next.Key() != w.Key() {
		l.wakeups.DropLater(ctx, w)
	}
	return slots, err
}

// takeAll takes as many of the slots as it can, side by side.
func (l *Line) takeAll(ctx context.Context, free [][]vacancy) []*Slot {
	slots := make([]*Slot, len(free))
	var takes sync.WaitGroup
	for i, vacancies := range free {
		takes.Go(func() {
			slots[i], _ = l.take(ctx, vacancies) // After a failure, the next wake-up tries again.
		})
	}
	takes.Wait()
	return slices.DeleteFunc(slots, func(s *Slot) bool { return s == nil })
}

// close drops the wake-up of a line that was found empty. It then looks again, because
// a task that has joined since may have set a wake-up with the very same key.
func (l *Line) close(ctx context.Context, w layout.Wakeup) {
	_ = l.wakeups.Drop(ctx, w) // If it is still there, it fires again.
	_ = l.wakeWhenFree(ctx)
}

// window is how many waiters are read to choose from. Each holder has chosen two at most.
func (l *Line) window() int {
	holders := maxOpened
	for _, p := range l.pools {
		if !p.isRate() {
			holders = p.size
		}
	}
	return min(3*holders, maxWindow)
}

func (l *Line) wakeupAt(due time.Time) layout.Wakeup {
	w := l.wakeup
	w.Due = due
	return w
}

// wakeWhenFree sees that the line has a wake-up for when it next has room, if tasks are waiting.
func (l *Line) wakeWhenFree(ctx context.Context) error {
	v, err := l.read(ctx, 1)
	if err != nil || len(v.waiters) == 0 {
		return err
	}
	return l.wake(ctx, l.wakeupAt(l.freeAt(v)))
}

// wake stores a wake-up of the line, and has this process answer it on time. It writes even
// one that it has just set, which an instance whose clock is ahead may have answered already.
func (l *Line) wake(ctx context.Context, w layout.Wakeup) error {
	err := l.wakeups.Set(ctx, w)
	if err == nil {
		l.wakeups.Announce(ctx, w)
	}
	return err
}
