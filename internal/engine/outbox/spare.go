package outbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/store"
)

// On Tables a commit has to wait for its wake-up to be written. So where a function
// publishes often in one partition, the process writes wake-ups before they are needed,
// a block to a request, and deletes them in the same way. They are called spares.
//
// A spare is an ordinary wake-up, for a run that has not begun. The run that takes it
// adopts its id as its token. So the protocol does not change: the wake-up is stored
// before the commit, and a sweep that finds no entry for it leaves a tombstone.

const (
	// spareLife is how long a block is drawn on. It is due a Grace after that.
	spareLife = 10 * time.Second
	// often is how many entries within a spareLife make a block worth its two requests.
	often = 4
	// maxBlock lets two blocks share a request.
	maxBlock = store.MaxBatchOps / 2
	// maxBlocks bounds what a crash leaves for the sweep.
	maxBlocks = 256
	// maxCounted bounds the memory that counting the demand takes.
	maxCounted = 10_000
	// blockIDLength is how much of a spare's id it has in common with its block's others.
	blockIDLength = 24
)

// source is a function that publishes in a partition.
type source struct {
	partition store.Partition
	function  string
}

// spares is the blocks that a process holds, and the demand for more.
type spares struct {
	mu     sync.Mutex
	blocks map[source][]*block
	total  int

	// since is when the count began.
	since           time.Time
	counts, earlier map[source]int // These count the entries since then, and in the spareLife before.
}

// block is spares that are written together and deleted together.
type block struct {
	until  time.Time
	stored bool
	free   []layout.Wakeup
	lent   int
	// used holds the spares whose entries have been sent and deleted.
	used []layout.Wakeup
	// spent is closed when all of the spares are used.
	spent  chan struct{}
	closed bool
}

// takeSpare gives an entry a spare if there is one, and orders more if they are running out.
func (o *Outbox) takeSpare(ctx context.Context, e *Entry, from source) {
	s := &o.spares
	s.mu.Lock()
	defer s.mu.Unlock()
	life := o.clock.Scaled(spareLife)
	demand := s.count(from, life)
	left := 0
	for _, b := range s.blocks[from] {
		if e.block == nil && b.stored && len(b.free) > 0 && time.Now().Before(b.until) {
			e.wakeup = b.free[0]
			e.block = b
			b.free = b.free[1:]
			b.lent++
		}
		if time.Until(b.until) > 2*life/time.Duration(max(demand, often)) { // The next entry should find it alive.
			left += len(b.free)
		}
	}
	// Order while there are enough left for a third of a second, in which the new ones will have been written.
	if demand >= often && left <= min(demand/32, 2*maxBlock) && s.total < maxBlocks && !o.background.IsClosing() {
		o.order(ctx, from, min(demand, maxBlock))
	}
}

// count notes one more entry of a source, and returns how many it makes in about a span.
func (s *spares) count(from source, span time.Duration) int {
	age := time.Since(s.since)
	if age > span || len(s.counts) >= maxCounted {
		s.earlier = s.counts
		if age > 2*span {
			s.earlier = nil
		}
		s.counts = map[source]int{}
		s.since = time.Now()
	}
	s.counts[from]++
	return max(s.counts[from], s.earlier[from])
}

// order adds a block, and starts looking after it. The caller holds the lock.
func (o *Outbox) order(ctx context.Context, from source, size int) {
	b := &block{until: o.clock.In(spareLife), spent: make(chan struct{})}
	w := o.newWakeup(from)
	id := rand.Text()[:blockIDLength]
	w.Due = b.until.Add(o.clock.Scaled(wakeup.Grace))
	w.Spare = true
	var writes []store.Op
	for n := range size {
		w.ID = fmt.Sprintf("%s%02d", id, n)
		b.free = append(b.free, w)
		writes = append(writes, w.Upsert())
	}
	s := &o.spares
	if s.blocks == nil {
		s.blocks = map[source][]*block{}
	}
	s.blocks[from] = append(s.blocks[from], b)
	s.total++
	o.background.Go(func() {
		o.keep(ctx, b, o.db.Table.Home(w), writes)
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		deletes := s.close(from, b)
		if len(deletes) > 0 {
			_ = o.db.Chores.Write(ctx, o.db.Table.Home(w), deletes...) // If this fails, the sweep deletes them.
		}
	})
}

// keep writes a block, and waits until it is of no more use. One that could not be
// written waits too, so that an outage does not bring an order with every commit.
func (o *Outbox) keep(ctx context.Context, b *block, home store.Partition, writes []store.Op) {
	ctx, cancel := pace.Aside(ctx)
	err := o.db.Writes.Write(ctx, home, writes...)
	cancel()
	o.spares.mu.Lock()
	b.stored = err == nil
	o.spares.mu.Unlock()
	select {
	case <-b.spent:
	case <-time.After(time.Until(b.until)):
	case <-o.background.Closing():
	}
}

// close takes a block out of use, and returns the deletes of its spares. It leaves
// out those that are lent, since their entries may be in the store, or on their way.
func (s *spares) close(from source, b *block) (deletes []store.Op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocks[from] = slices.DeleteFunc(s.blocks[from], func(other *block) bool { return other == b })
	if len(s.blocks[from]) == 0 {
		delete(s.blocks, from)
	}
	s.total--
	b.closed = true
	for _, w := range slices.Concat(b.free, b.used) {
		deletes = append(deletes, w.Delete())
	}
	return deletes
}

// giveBack returns an entry's spare to its block, either for another run or to be
// deleted. It reports false if the entry has none, or the block is closed.
func (s *spares) giveBack(e *Entry, used bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := e.block
	e.block = nil
	if b == nil || b.closed {
		return false
	}
	b.lent--
	if !used {
		b.free = append(b.free, e.wakeup)
		return true
	}
	b.used = append(b.used, e.wakeup)
	if b.lent+len(b.free) == 0 {
		close(b.spent)
	}
	return true
}
