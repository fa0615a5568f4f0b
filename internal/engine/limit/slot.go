package limit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// stint is how long a holder goes on starting the tasks that wait, so that its
// invocation still ends within Event Grid's 30 seconds.
const stint = 4 * time.Second

var errTooLate = errors.New("the slot of the function's limit ran out before the handler could start")

// Slot is leave to run one handler at a time. It lasts until Release, unless the process dies.
//
// A slot of a concurrency is renewed for as long as it is held. A slot of a rate must be held
// for a period from the moment at which its handler starts, which is not known when it is
// taken. So it is taken for too long, and shortened once the handler has started.
type Slot struct {
	line  *Line
	taken time.Time
	// claims holds one claim for each of the line's pools.
	claims []*claim

	// rank is the slot's place among those that were opened together.
	rank int
	// seen holds the waiters found by the read that opened the slot, until Next has chosen from them.
	seen []layout.Waiter

	used    atomic.Bool // Use has been called.
	started atomic.Bool // A handler has started.
	// shortening waits for the rate's slot to be shortened.
	shortening sync.WaitGroup

	stopRenewing func()

	lock     pace.Slots // It is held during requests, and guards the concurrency's claim and released.
	released bool
}

// take claims a set of free slots, all or none. It returns nil if another was quicker.
func (l *Line) take(ctx context.Context, vacancies []vacancy) (*Slot, error) {
	s := &Slot{line: l, taken: time.Now(), stopRenewing: func() {}, lock: make(pace.Slots, 1)}
	if len(vacancies) == 0 {
		return s, nil // The function no longer has a limit.
	}
	owner := rand.Text()
	var ops []store.Op
	for _, v := range vacancies {
		c := &claim{db: l.db, partition: l.partition, pool: v.pool, key: v.key, owner: owner}
		c.until.Store(new(s.taken.Add(v.pool.term)))
		s.claims = append(s.claims, c)
		ops = append(ops, db.PutOver(v.version, v.key, c.columns(c.deadline())))
	}

	l.wakeups.NoteExpiry(ctx, l.partition)
	versions, err := l.db.Apply(ctx, l.partition, ops)
	if db.IsConflict(err) {
		return nil, nil
	}
	if err != nil {
		s.giveBack(ctx) // It may have been written.
		return nil, fmt.Errorf("take a slot of %s: %w", l.wakeup.Function, err)
	}

	for _, c := range s.claims {
		c.version = db.VersionOf(c.key, ops, versions)
		if !c.pool.isRate() {
			s.stopRenewing = l.background.KeepClaim(c.deadline(), l.clock.Renewal(), func(until time.Time) error { return s.renew(c, until) })
		}
	}
	return s, nil
}

func (s *Slot) renew(c *claim, until time.Time) error {
	ctx, cancel := pace.Aside(context.Background())
	defer cancel()
	s.lock <- struct{}{}
	defer s.lock.Release()
	if s.released {
		return pace.ErrNotHeld
	}
	return c.holdUntil(ctx, until)
}

// Use gives the slot to a handler, and returns what to call in its place. Call Release
// only once that has returned. If the store or a freeze has delayed things for so long
// that the slot no longer covers the handler, the work is put off and uses no attempt.
func (s *Slot) Use(handler func(context.Context) error) func(context.Context) error {
	s.used.Store(true)
	return func(ctx context.Context) error {
		now := time.Now()
		if !s.covers(now) {
			return work.NotHappened(work.WaitFor(now, errTooLate))
		}
		startedBefore := s.started.Swap(true)
		if !startedBefore {
			s.countStart(ctx, now)
		}
		return handler(ctx)
	}
}

// covers reports whether a handler that starts then is within every limit.
func (s *Slot) covers(start time.Time) bool {
	for _, c := range s.claims {
		if !start.Add(c.pool.period).Before(c.deadline()) {
			return false
		}
	}
	return true
}

// countStart shortens the rate's slot to one period from the start, while the handler
// runs. If that fails, the slot is only held for longer than it need be.
func (s *Slot) countStart(ctx context.Context, start time.Time) {
	for _, c := range s.claims {
		if !c.pool.isRate() {
			continue
		}
		s.shortening.Go(func() {
			ctx, cancel := pace.Aside(ctx)
			defer cancel()
			_ = c.holdUntil(ctx, start.Add(c.pool.period))
			_ = s.line.wakeWhenFree(ctx)
		})
	}
}

// Reusable reports whether the holder may start another task without giving the slot back.
func (s *Slot) Reusable() bool {
	if time.Since(s.taken) >= stint {
		return false
	}
	onlyOnce := s.line.background.IsClosing() || slices.ContainsFunc(s.line.pools, pool.isRate)
	return !onlyOnce || !s.used.Load()
}

// Release gives the slot back, and wakes the line if tasks are waiting. If that
// fails, the slot's deadline and the line's wake-up do the same.
func (s *Slot) Release(ctx context.Context) {
	s.shortening.Wait()
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	freed := s.giveBack(ctx)
	if freed || len(s.claims) == 0 {
		_ = s.line.wakeWhenFree(ctx)
	}
}

// giveBack frees each claim, except that of a rate which has counted a start. It reports whether there was one.
func (s *Slot) giveBack(ctx context.Context) (freed bool) {
	s.lock <- struct{}{}
	defer s.lock.Release()
	s.released = true
	s.stopRenewing()
	for _, c := range s.claims {
		if !c.pool.isRate() || !s.started.Load() {
			c.giveBack(ctx)
			freed = true
		}
	}
	return freed
}
