package rowset

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// longestQueue is the longest wait for a row that a commit accepts. Past it the
// commit is refused at once, so those that are admitted still have time to succeed.
const longestQueue = 5 * time.Second

// errBusy reports that a commit was not sent, because too many others were waiting for one of its rows.
var errBusy = errors.New("more commits want the same row than the store can take; try again later")

// Turns makes the commits of one process queue for the rows that they write, since
// all but one would only lose a version check. The commit whose turn it is can take
// those that wait along in its own batch. Storage still decides who wins.
type Turns struct {
	mu      sync.Mutex
	held    map[layout.RowRef]*queue
	tickets uint64
}

type queue struct {
	// waiting is in the order of the tickets.
	waiting []*waiter
	// perCommit is what the last holder took, for each commit that it carried.
	perCommit time.Duration
}

type waiter struct {
	ticket uint64
	rides  bool
	// called is sent a ride in another's batch, or nil when the turn itself has come.
	called chan *Ride
}

// Turn is one commit's place in the queues.
type Turn struct {
	turns     *Turns
	partition store.Partition
	// ticket is kept when the commit queues again, so that it does not lose its place.
	ticket uint64
	held   []string
	since  time.Time
	riders int
}

// Begin returns a turn that holds nothing yet.
func (ts *Turns) Begin(p store.Partition) Turn { return Turn{turns: ts, partition: p} }

func (t *Turn) queue(key string) *queue {
	return t.turns.held[layout.RowRef{Partition: t.partition, Key: key}]
}

// take holds a row if it is free.
func (t *Turn) take(key string) bool {
	if t.queue(key) != nil {
		return false
	}
	if t.turns.held == nil {
		t.turns.held = map[layout.RowRef]*queue{}
	}
	t.turns.held[layout.RowRef{Partition: t.partition, Key: key}] = &queue{}
	t.held = append(t.held, key)
	t.since = time.Now()
	return true
}

// Try takes the rows that are free, and reports whether the turn now holds them all.
func (t *Turn) Try(keys []string) (all bool) {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	all = true
	for _, key := range keys {
		all = (slices.Contains(t.held, key) || t.take(key)) && all
	}
	return all
}

// Wait gives up what the turn holds, and queues for the rows in key order, which rules
// out deadlock. It returns nil when it holds them all or, if it rides, may return a ride.
func (t *Turn) Wait(ctx context.Context, keys []string, rides bool) (*Ride, error) {
	t.since = time.Time{} // It has not held them for long enough to say anything.
	t.Release(0)
	deadline, ok := ctx.Deadline()
	if ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Until(deadline)*3/4, errBusy) // The rest is for its own batch.
		defer cancel()
	}
	admitted := t.ticket != 0
	for _, key := range slices.Sorted(slices.Values(keys)) {
		// Whoever waits for a receipt is a duplicate of its holder, and cannot share a batch with it.
		w, err := t.join(key, rides && !strings.HasPrefix(key, layout.ReceiptPrefix), admitted)
		if err != nil {
			return nil, err
		} else if w == nil {
			continue
		}
		var ride *Ride
		select {
		case ride = <-w.called:
		case <-ctx.Done():
			left := t.leave(key, w)
			if left {
				return nil, context.Cause(ctx)
			}
			ride = <-w.called
		}
		if ride != nil {
			return ride, nil
		}
		t.held = append(t.held, key)
		t.since = time.Now()
	}
	return nil, nil
}

// join takes a row and returns nil, or returns the turn's place in its queue.
func (t *Turn) join(key string, rides, admitted bool) (*waiter, error) {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	taken := t.take(key)
	if taken {
		return nil, nil
	}
	q := t.queue(key)
	if !admitted && time.Duration(len(q.waiting))*q.perCommit > longestQueue {
		return nil, errBusy
	}
	if t.ticket == 0 {
		t.turns.tickets++
		t.ticket = t.turns.tickets
	}
	w := &waiter{ticket: t.ticket, rides: rides, called: make(chan *Ride, 1)}
	at, _ := slices.BinarySearchFunc(q.waiting, w, func(a, b *waiter) int { return cmp.Compare(a.ticket, b.ticket) })
	q.waiting = slices.Insert(q.waiting, at, w)
	return w, nil
}

// leave takes a waiter out of its queue, unless it has been called.
func (t *Turn) leave(key string, w *waiter) bool {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	if len(w.called) > 0 {
		return false
	}
	q := t.queue(key)
	q.waiting = slices.DeleteFunc(q.waiting, func(other *waiter) bool { return other == w })
	return true
}

// Recruit lets the commits that wait for the turn's rows join its batch, while there
// is room and time. It reports whether it called on any.
func (t *Turn) Recruit(b *Batch) (called bool) {
	start := time.Now()
	for time.Since(start) < GatherFor {
		ride := t.callNext(b)
		if ride == nil {
			break
		}
		called = true
		offered := ride.await(nil)
		if offered == nil {
			continue
		}
		admitted := b.admit(offered, ride)
		if !admitted {
			break
		}
	}
	return called
}

// callNext offers a ride to the first commit that waits for one of the turn's rows and can take it.
func (t *Turn) callNext(b *Batch) *Ride {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	for _, key := range t.held {
		q := t.queue(key)
		i := slices.IndexFunc(q.waiting, func(w *waiter) bool { return w.rides })
		if i >= 0 {
			ride := b.NewRide()
			q.waiting[i].called <- ride
			q.waiting = slices.Delete(q.waiting, i, i+1)
			t.riders++
			return ride
		}
	}
	return nil
}

// Release hands the turn's rows on, after a pause in which other processes can have them.
func (t *Turn) Release(pause time.Duration) {
	ended := *t
	t.held = nil
	t.riders = 0
	if pause > 0 {
		time.AfterFunc(pause, ended.handOn)
	} else if len(ended.held) > 0 {
		ended.handOn()
	}
}

func (t *Turn) handOn() {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	for _, key := range t.held {
		q := t.queue(key)
		if len(q.waiting) == 0 {
			delete(t.turns.held, layout.RowRef{Partition: t.partition, Key: key})
			continue
		}
		if !t.since.IsZero() {
			q.perCommit += (time.Since(t.since)/time.Duration(1+t.riders) - q.perCommit) / 4
		}
		q.waiting[0].called <- nil
		q.waiting = slices.Delete(q.waiting, 0, 1)
	}
}
