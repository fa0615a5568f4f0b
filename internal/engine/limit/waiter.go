package limit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// reservedFor is how long other holders pass over a waiter that one has chosen.
const reservedFor = time.Second

// Join puts a due task in the line, and parks its watchdog. If the process dies
// before it has done both, the watchdog brings the task here again.
func (l *Line) Join(ctx context.Context, watchdog layout.Wakeup, t layout.Task) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	waiter := layout.Waiter{Wakeup: l.parked(watchdog), Joined: time.Now()}
	place := store.Op{Action: store.Upsert, Key: l.key(layout.WaiterMark) + placeOf(t), Columns: layout.Encode(&waiter)}
	// If this goes no further and the task then ends some other way, nothing else would remove the row.
	l.wakeups.NoteExpiry(ctx, l.partition)
	err := l.db.Writes.Write(ctx, l.partition, place)
	if err != nil {
		return err
	}

	v, err := l.read(ctx, 1)
	if err != nil {
		return err
	}
	if len(v.waiters) == 0 {
		return nil // A holder has already come for the task.
	}
	next := l.wakeupAt(l.freeAt(v))
	err = l.wakeups.Set(ctx, next)
	if err != nil {
		return err
	}
	_, err = l.wakeups.Take(ctx, watchdog, waiter.Wakeup)
	l.wakeups.Announce(ctx, next) // It comes last, so that a holder finds the watchdog parked.
	return err
}

// parked returns where a task's watchdog is kept while the task waits. It is days ahead, but
// well within the retention, because a write that lands late can leave one behind. It counts
// from the end of the day, so that two deliveries agree on it. Unlike one that wakeup.Park moves
// for minutes, this watchdog does not poll: the line's own wake-up starts the task.
func (l *Line) parked(watchdog layout.Wakeup) layout.Wakeup {
	watchdog.Due = time.Now().Truncate(pace.Day).Add(pace.Day + l.clock.Retention/4)
	watchdog.Parked = true
	watchdog.Tries = 0
	return watchdog
}

// Next chooses the task that the holder runs next, and returns nil if there is none.
// The choice only keeps holders out of each other's way: the task's own claim decides.
// A holder that is idle also takes one that a busy holder has chosen.
func (s *Slot) Next(ctx context.Context, idle bool) (*layout.Waiter, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	for range maxTries {
		open, err := s.candidates(ctx, idle)
		if err != nil || len(open) == 0 {
			return nil, err
		}
		for i := range min(len(open), maxTries) {
			chosen, err := s.line.reserve(ctx, open[(s.rank+i)%len(open)])
			if !db.IsConflict(err) {
				return chosen, err
			}
		}
	}
	return nil, nil
}

// candidates returns the waiters that the holder may choose, in order.
func (s *Slot) candidates(ctx context.Context, idle bool) ([]layout.Waiter, error) {
	waiters := s.seen
	s.seen = nil
	if waiters == nil {
		var err error
		waiters, err = s.line.readWaiters(ctx)
		if err != nil {
			return nil, err
		}
	}
	open := slices.DeleteFunc(slices.Clone(waiters), isReserved)
	if len(open) == 0 && idle {
		return waiters, nil
	}
	return open, nil
}

func isReserved(w layout.Waiter) bool { return time.Since(w.Reserved) < reservedFor }

// reserve marks a waiter as chosen. It leaves a fresh mark as it is, or idle holders
// would change the row over and over, and none of them could delete it.
func (l *Line) reserve(ctx context.Context, w layout.Waiter) (*layout.Waiter, error) {
	if isReserved(w) {
		return &w, nil
	}
	w.Reserved = time.Now()
	ops := []store.Op{{Action: store.Replace, Key: w.Key, Version: w.Version, Columns: layout.Encode(&w)}}
	versions, err := l.db.Apply(ctx, l.partition, ops)
	if err != nil {
		return nil, err
	}
	w.Version = db.VersionOf(w.Key, ops, versions)
	return &w, nil
}

// Leave takes a task out of the line, unless it has joined again since it was chosen.
// The caller must have stored a new watchdog for it.
func (s *Slot) Leave(ctx context.Context, w layout.Waiter) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	l := s.line
	for range maxTries {
		_, err := l.db.Apply(ctx, l.partition, []store.Op{{Action: store.Delete, Key: w.Key, Version: w.Version}})
		if !db.IsConflict(err) {
			return err
		}
		row, err := l.db.Get(ctx, l.partition, w.Key)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		stored, err := layout.Decode[layout.Waiter](row)
		if err != nil || !stored.Joined.Equal(w.Joined) {
			return err
		}
		w.Version = row.Version // Another holder has only chosen it too.
	}
	return nil // One of those holders takes it out.
}

// Dismiss takes a task that did not start out of the line, so that it blocks no other. It
// first stores a watchdog that will soon find out what the task needs. It does so whatever
// kept the task from starting, because the parked one may not be where the line says.
func (s *Slot) Dismiss(ctx context.Context, w layout.Waiter) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	soon := w.Wakeup
	soon.Due = s.line.clock.RetryAt(1)
	soon.Tries = 1 // The sweep then reads the task before it sends for it.
	err := s.line.wakeups.Replace(ctx, w.Wakeup, soon)
	if err != nil {
		return err
	}
	s.line.wakeups.Announce(ctx, soon)
	return s.Leave(ctx, w)
}

// placeOf returns the end of the key of a task's place in a line, which sorts by due time. It
// names the generation, so that a late write for an earlier one cannot take the place of the live one.
// It is part of the stored format.
func placeOf(t layout.Task) string {
	return t.Due.UTC().Format("20060102T150405.000000") + "|" + layout.Hash(t.Ref.String()) + "|" + t.Generation
}
