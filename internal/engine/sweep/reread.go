package sweep

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/pace"
)

// If every sweep read all that is due, a backlog would cost its size squared, and sweeps that
// take longer than their interval would pile up and starve the work. So while this process is
// catching up, the larger a shard's backlog is, the less often it is read again.
// The sweeps in between read only what has newly come due.
const (
	// largeBacklog is the fewest due tasks in a shard that are not read again by every sweep.
	largeBacklog = 1000
	// restPerTask is how much each of those puts off the next whole read.
	restPerTask = 10 * time.Millisecond
	// lateWrite is how long after its time a wake-up may still be on its way to the store.
	lateWrite = 2 * pace.RequestTimeout
)

// rereads decides how much of one shard each sweep reads.
type rereads struct {
	mu        sync.Mutex
	lastSweep time.Time
	lastWhole time.Time
	// backlog counts the due tasks that the last whole read has found.
	backlog int
}

// begin returns the time from which a sweep reads the shard, or zero for all of it.
func (r *rereads) begin(now time.Time, catchingUp bool) (since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.lastSweep
	r.lastSweep = now
	rest := time.Duration(r.backlog) * restPerTask
	if catchingUp && r.backlog >= largeBacklog && now.Sub(r.lastWhole) < rest {
		return previous.Add(-lateWrite)
	}
	r.lastWhole = now
	r.backlog = 0
	return time.Time{}
}

// found counts a task, if it was due when the last whole read began.
func (r *rereads) found(due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !due.After(r.lastWhole) {
		r.backlog++
	}
}
