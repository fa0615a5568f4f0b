package sweep

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

const (
	// Tasks that go through Event Grid may all come back to one instance, so together they
	// keep to gridTotal, which is about half of the requests that it admits.
	gridTotal = 1024
	// gridWidth is the most of that which one function may have.
	gridWidth = 512
	// gridFloor is the share that a function has however busy the others are.
	gridFloor = 32
)

// shares gives each function its own share of the tasks that a process may have under
// way, so that no backlog takes the room of another function, or of live work. A task that
// finds its share full stays due in its shard, and catchup.go comes for it. It does no I/O.
type shares struct {
	table layout.Table

	mu  sync.Mutex
	all map[shareID]*share
	// total counts the places that are used, in all shares.
	total int
}

func newShares(table layout.Table) *shares {
	return &shares{table: table, all: map[shareID]*share{}}
}

type shareID struct {
	lane     string
	function string
	lines    bool // A flood of tasks that only join a line must not delay those at its head.
}

func shareOf(w layout.Wakeup) shareID {
	return shareID{lane: w.Lane, function: w.Function, lines: w.Line}
}

// share is the places of one function.
type share struct {
	id        shareID
	inProcess bool          // Its tasks run in this process, and do not go through Event Grid.
	freed     chan struct{} // It receives a value when a place has been given back.

	// The lock of shares guards the rest.
	used int
	// sent holds the tasks that went to Event Grid, by their watchdogs' keys.
	sent     map[string]sentTask
	behind   backlog
	catching bool // A goroutine is catching up.
}

type sentTask struct {
	watchdog layout.Wakeup
	at       time.Time
}

// backlog holds, for each shard in which tasks had to be left, when the earliest of them was due.
type backlog map[store.Partition]time.Time

// of returns the share of a wake-up's function.
func (ss *shares) of(w layout.Wakeup, inProcess bool) *share {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	id := shareOf(w)
	if ss.all[id] == nil {
		ss.all[id] = &share{id: id, inProcess: inProcess, freed: make(chan struct{}, 1), sent: map[string]sentTask{}, behind: backlog{}}
	}
	return ss.all[id]
}

// admit takes a place for a due task, unless there is none or others wait for one. In that
// case it notes the task as left behind, and reports whether the caller must begin to catch up.
func (ss *shares) admit(sh *share, w layout.Wakeup) (admitted, mustCatchUp bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if !sh.catching {
		admitted = ss.takeLocked(sh)
	}
	if admitted {
		return true, false
	}
	shard := ss.table.Home(w)
	earliest, noted := sh.behind[shard]
	if !noted || w.Due.Before(earliest) {
		sh.behind[shard] = w.Due
	}
	mustCatchUp = !sh.catching
	sh.catching = true
	return false, mustCatchUp
}

// nextBacklog hands over what has been left behind. If that is nothing, the catching up has ended.
func (ss *shares) nextBacklog(sh *share) backlog {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	behind := sh.behind
	sh.behind = backlog{}
	sh.catching = len(behind) > 0
	return behind
}

// catchingUp reports whether any share is working through a backlog.
func (ss *shares) catchingUp() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, sh := range ss.all {
		if sh.catching {
			return true
		}
	}
	return false
}

// take uses one place in a share, if there is one.
func (ss *shares) take(sh *share) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.takeLocked(sh)
}

func (ss *shares) takeLocked(sh *share) bool {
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

// release gives a place back.
func (ss *shares) release(sh *share) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.releaseLocked(sh)
}

func (ss *shares) releaseLocked(sh *share) {
	sh.used--
	ss.total--
	select {
	case sh.freed <- struct{}{}:
	default:
	}
}

// sending keeps a task's place until ended is called with its watchdog.
func (ss *shares) sending(sh *share, watchdog layout.Wakeup) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	_, sentBefore := sh.sent[watchdog.Key()]
	if sentBefore { // The earlier watchdog with this key must have gone.
		ss.releaseLocked(sh)
	}
	sh.sent[watchdog.Key()] = sentTask{watchdog: watchdog, at: time.Now()}
}

// ended frees the place of a task that this process sent to Event Grid. It reports false for any other.
func (ss *shares) ended(watchdog layout.Wakeup) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sh := ss.all[shareOf(watchdog)]
	if sh == nil {
		return false
	}
	_, sent := sh.sent[watchdog.Key()]
	if sent {
		delete(sh.sent, watchdog.Key())
		ss.releaseLocked(sh)
	}
	return sent
}

// meanAge returns how long ago, on average, a share sent the tasks that still have a place.
func (ss *shares) meanAge(sh *share) time.Duration {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	now := time.Now()
	var total time.Duration
	for _, task := range sh.sent {
		total += now.Sub(task.at)
	}
	return total / time.Duration(max(len(sh.sent), 1))
}

// sentByShard returns the watchdogs of the tasks that went to Event Grid and still have a place, by key.
func (ss *shares) sentByShard() map[store.Partition]map[string]layout.Wakeup {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	byShard := map[store.Partition]map[string]layout.Wakeup{}
	for _, sh := range ss.all {
		for key, task := range sh.sent {
			home := ss.table.Home(task.watchdog)
			if byShard[home] == nil {
				byShard[home] = map[string]layout.Wakeup{}
			}
			byShard[home][key] = task.watchdog
		}
	}
	return byShard
}
