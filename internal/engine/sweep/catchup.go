package sweep

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// A full share asks the store which of its tasks have ended elsewhere, and that reads a row
// for each task. So it asks less often the longer they take, within these bounds.
const (
	minRecountWait = 10 * time.Millisecond
	maxRecountWait = 2 * time.Second
)

// admit takes a place for a due task, if the process may start it. If there is none, or
// others wait for one, it sees that catchUp comes for the task.
func (s *Sweeper) admit(sh *share, w layout.Wakeup) bool {
	if !s.mayStart(sh) {
		return false
	}
	admitted, mustCatchUp := s.shares.admit(sh, w)
	if mustCatchUp {
		s.agenda.run(func() { s.catchUp(sh) })
	}
	return admitted
}

// catchUp starts a function's due tasks as its share makes room, until none is left.
func (s *Sweeper) catchUp(sh *share) {
	for {
		behind := s.shares.nextBacklog(sh)
		if len(behind) == 0 {
			return
		}
		if !s.background.IsClosing() {
			s.startAll(context.Background(), sh, behind)
		}
	}
}

// startAll starts a share's tasks that were left behind. It reads each shard only from
// the earliest of them, because the backlogs of other shares may lie before that.
func (s *Sweeper) startAll(ctx context.Context, sh *share, behind backlog) {
	var starts sync.WaitGroup
	var failed tally
	call := s.newCall()
	now := time.Now()
shards:
	for shard, earliest := range behind {
		if earliest.After(now) { // A task that was stored as if it had started has since been moved back.
			earliest = now
		}
		for w, err := range s.wakeups.Between(ctx, shard, earliest, now, 0) {
			if !errors.Is(err, layout.ErrUnreadable) { // The sweep reports those.
				failed.add(err)
			}
			if err != nil || shareOf(w) != sh.id {
				continue
			}
			placed := s.awaitRoom(ctx, sh)
			if !placed {
				break shards
			}
			starts.Go(func() { failed.add(s.start(ctx, call, sh, w, s.take)) })
		}
	}
	starts.Wait()
	failed.warn(call)
}

// awaitRoom takes a place in the share, unless the process has to stop starting its tasks.
func (s *Sweeper) awaitRoom(ctx context.Context, sh *share) bool {
	for !s.background.IsClosing() && s.mayStart(sh) {
		placed := s.shares.take(sh)
		if placed {
			return true
		}
		var recount <-chan time.Time
		if !sh.inProcess {
			recount = time.After(s.untilRecount(sh))
		}
		select {
		case <-sh.freed:
		case <-s.background.Closing():
		case <-recount:
			s.recount(ctx)
		}
	}
	return false
}

// untilRecount counts from the last recount, so that tasks which end here do not put the next off.
func (s *Sweeper) untilRecount(sh *share) time.Duration {
	wait := min(max(s.shares.meanAge(sh)/3, minRecountWait), maxRecountWait)
	last := time.Unix(0, s.lastRecount.Load())
	return time.Until(last.Add(wait))
}

// recount frees the places of the tasks whose watchdogs have moved or gone. That is
// how a process learns of a task that ended on another instance.
func (s *Sweeper) recount(ctx context.Context) {
	_, _, _ = s.recounting.Do("", func() (any, error) {
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		var reads sync.WaitGroup
		for shard, sent := range s.shares.sentByShard() {
			reads.Go(func() { s.recountShard(ctx, shard, sent) })
		}
		reads.Wait()
		s.lastRecount.Store(time.Now().UnixNano())
		return nil, nil
	})
}

func (s *Sweeper) recountShard(ctx context.Context, shard store.Partition, sent map[string]layout.Wakeup) {
	keys := slices.Sorted(maps.Keys(sent))
	for row, err := range s.db.Range(ctx, shard, store.Range{From: keys[0], To: keys[len(keys)-1] + layout.KeyCeiling}) {
		if err != nil {
			return // The next recount tries again.
		}
		delete(sent, row.Key)
	}
	for _, gone := range sent {
		s.shares.ended(gone)
	}
}
