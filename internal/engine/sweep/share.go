package sweep

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// Each function has its own share of the tasks that a process may have under way,
// so that no backlog takes the room of another function, or of live work. A task
// that finds its share full stays due in its shard, and catchUp comes for it.

const (
	// Tasks that go through Event Grid may all come back to one instance, so
	// together they keep to about half of the requests that it admits.
	gridWidth, gridTotal = 512, 1024
	// gridFloor is the share that a function has however busy the others are.
	gridFloor = 32
	// recountEvery is how often a full share asks the store which of its tasks have ended elsewhere.
	recountEvery = 100 * time.Millisecond
)

type shares struct {
	mu    sync.Mutex
	all   map[shareID]*share
	total int

	endElsewhere atomic.Bool // the last recount found tasks that had ended, so the next is worth making sooner
}

type shareID struct {
	lane, function string
	lines          bool // a flood of tasks that only join a line must not delay those at its head
}

func shareOf(w layout.Wakeup) shareID { return shareID{w.Lane, w.Function, w.Line} }

type share struct {
	id        shareID
	inProcess bool
	freed     chan struct{}

	used     int
	sent     map[string]layout.Wakeup // the watchdogs of those that went to Event Grid, by key
	behind   map[store.Partition]bool // the shards in which some had to be left
	catching bool                     // catchUp is running
}

func (s *Sweeper) share(w layout.Wakeup) *share {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	sh := s.shares.all[shareOf(w)]
	if sh == nil {
		sh = &share{
			id: shareOf(w), inProcess: s.runsHere(w), freed: make(chan struct{}, 1),
			sent: map[string]layout.Wakeup{}, behind: map[store.Partition]bool{},
		}
		s.shares.all[sh.id] = sh
	}
	return sh
}

// take uses one place in a share, if there is one. The caller holds the lock.
func (ss *shares) take(sh *share) bool {
	room := sh.used < dispatch.InProcessWidth
	if !sh.inProcess {
		room = sh.used < gridFloor || sh.used < gridWidth && ss.total < gridTotal
	}
	if room {
		sh.used++
		ss.total++
	}
	return room
}

func (ss *shares) release(sh *share) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sh.used--
	ss.total--
	select {
	case sh.freed <- struct{}{}:
	default:
	}
}

// sending keeps a task's place until ended is called with its watchdog.
func (ss *shares) sending(sh *share, watchdog layout.Wakeup) {
	ss.ended(watchdog) // an earlier one that had the same key has gone
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sh.sent[watchdog.Key()] = watchdog
}

// ended frees the place of a task that this process sent to Event Grid. It reports false for any other.
func (ss *shares) ended(watchdog layout.Wakeup) bool {
	ss.mu.Lock()
	sh, sent := ss.all[shareOf(watchdog)], false
	if sh != nil {
		_, sent = sh.sent[watchdog.Key()]
		delete(sh.sent, watchdog.Key())
	}
	ss.mu.Unlock()
	if sent {
		ss.release(sh)
	}
	return sent
}

// admit takes a place for a due task. If there is none, or others wait for one,
// it sees that catchUp comes to the task's shard.
func (s *Sweeper) admit(sh *share, w layout.Wakeup) bool {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	if !sh.catching && s.shares.take(sh) {
		return true
	}
	sh.behind[s.DB.Table.Home(w)] = true
	if !sh.catching && !s.Background.IsClosing() {
		sh.catching = true
		s.goBusy(func() { s.catchUp(sh) })
	}
	return false
}

// catchUp starts a function's due tasks as its share makes room, until none is left.
func (s *Sweeper) catchUp(sh *share) {
	for {
		s.shares.mu.Lock()
		behind := slices.Collect(maps.Keys(sh.behind))
		clear(sh.behind)
		sh.catching = len(behind) > 0
		s.shares.mu.Unlock()
		if len(behind) == 0 {
			return
		}
		s.startAll(context.Background(), sh, behind)
	}
}

func (s *Sweeper) startAll(ctx context.Context, sh *share, shards []store.Partition) {
	var (
		starts sync.WaitGroup
		failed pace.Tally
		call   = s.NewCall()
	)
	for w, err := range s.Wakeups.In(ctx, shards, time.Now(), 0) {
		if failed.Add(err); err != nil || shareOf(w) != sh.id {
			continue
		}
		if !s.awaitRoom(ctx, sh) {
			break
		}
		starts.Go(func() { failed.Add(s.start(ctx, call, sh, w)) })
	}
	starts.Wait()
	count, first := failed.Read()
	warnOfFailures(call, count, first)
}

// awaitRoom takes a place in the share, unless the process has to stop starting its tasks.
func (s *Sweeper) awaitRoom(ctx context.Context, sh *share) bool {
	for recounted := false; !s.Background.IsClosing() && s.mayStart(sh); {
		s.shares.mu.Lock()
		taken := s.shares.take(sh)
		s.shares.mu.Unlock()
		if taken {
			return true
		}
		var recount <-chan time.Time
		if !sh.inProcess {
			recount = time.After(recountEvery)
			if !recounted && s.shares.endElsewhere.Load() {
				recount = time.After(recountEvery / 10)
			}
		}
		select {
		case <-sh.freed:
		case <-s.Background.Closing():
		case <-recount:
			recounted = true
			s.recount(ctx)
		}
	}
	return false
}

// recount frees the places of the tasks whose watchdogs have moved or gone. That is
// how a process learns of a task that ended on another instance.
func (s *Sweeper) recount(ctx context.Context) {
	_, _, _ = s.recounting.Do("", func() (any, error) {
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		var reads sync.WaitGroup
		s.shares.endElsewhere.Store(false)
		for shard, sent := range s.sentByShard() {
			reads.Go(func() {
				keys := slices.Sorted(maps.Keys(sent))
				for row, err := range s.DB.Range(ctx, shard, store.Range{From: keys[0], To: keys[len(keys)-1] + layout.KeyCeiling}) {
					if err != nil {
						return
					}
					delete(sent, row.Key)
				}
				for _, gone := range sent {
					if s.shares.ended(gone) {
						s.shares.endElsewhere.Store(true)
					}
				}
			})
		}
		reads.Wait()
		return nil, nil
	})
}

func (s *Sweeper) sentByShard() map[store.Partition]map[string]layout.Wakeup {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	byShard := map[store.Partition]map[string]layout.Wakeup{}
	for _, sh := range s.shares.all {
		for key, w := range sh.sent {
			home := s.DB.Table.Home(w)
			if byShard[home] == nil {
				byShard[home] = map[string]layout.Wakeup{}
			}
			byShard[home][key] = w
		}
	}
	return byShard
}
