package pace

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxInFlight is how many requests one queue may have under way. A lone caller
	// never waits; under load, callers pile up behind these and share the next.
	maxInFlight = 4
	// maxStagger keeps one slow request from delaying those after it.
	maxStagger = 10 * time.Millisecond
	// maxQueueing is the longest wait for which a queue takes on a caller.
	maxQueueing = RequestTimeout / 2
)

// errOverloaded reports that nothing was sent, because too much is waiting already.
var errOverloaded = errors.New("overloaded: more requests are waiting than can be sent in time")

// Batcher lets concurrent callers share requests. Items with one key may travel together.
type Batcher[K comparable, T any] struct {
	Background *Background
	// Linger is how long a request that is not full waits for company.
	Linger time.Duration
	// Full is the most items in a request.
	Full int
	// Fits returns a test that admits items to one request, in turn.
	Fits func() func(T) bool
	// Send makes the request, and returns each item's outcome.
	Send func(context.Context, []T) []error

	// roundTrip is how long the last request took.
	roundTrip atomic.Int64

	mu     sync.Mutex
	queues map[K]*queue[T]
}

type queue[T any] struct {
	waiting []*ticket[T]
	senders int
	// filled wakes a lingering sender.
	filled chan struct{}
	// next is the soonest that another request should leave.
	next time.Time
	// perItem is how much each item adds to the wait, by the last request that had no room to spare.
	perItem time.Duration
}

type ticket[T any] struct {
	ctx  context.Context
	item T
	err  error
	done chan struct{}
}

// Submit queues the items and returns their outcomes. If ctx ends first, an
// item that is already on its way may still arrive.
func (b *Batcher[K, T]) Submit(ctx context.Context, key K, items ...T) []error {
	tickets := make([]*ticket[T], len(items))
	for i, item := range items {
		tickets[i] = &ticket[T]{ctx: ctx, item: item, done: make(chan struct{})}
	}
	queued := b.enqueue(ctx, key, tickets)
	if !queued {
		return slices.Repeat([]error{errOverloaded}, len(items))
	}
	errs := make([]error, len(items))
	for i, t := range tickets {
		errs[i] = Await(ctx, t.done)
		if errs[i] == nil {
			errs[i] = t.err
		}
	}
	return errs
}

// enqueue refuses a caller that would spend more than half of its time in the queue.
// Otherwise, under overload, each turn would go to one that is about to give up.
func (b *Batcher[K, T]) enqueue(ctx context.Context, key K, tickets []*ticket[T]) (admitted bool) {
	bearable := maxQueueing
	deadline, ok := ctx.Deadline()
	if ok {
		bearable = min(bearable, max(time.Until(deadline)/2, 0))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues == nil {
		b.queues = map[K]*queue[T]{}
	}
	q := b.queues[key]
	if q == nil {
		q = &queue[T]{filled: make(chan struct{}, 1)}
		b.queues[key] = q
	}
	if time.Duration(len(q.waiting))*q.perItem > bearable {
		return false
	}
	q.waiting = append(q.waiting, tickets...)
	full := len(q.waiting) >= b.Full
	if q.senders == 0 || q.senders < maxInFlight && (b.Linger == 0 || full) {
		q.senders++
		b.Background.Go(func() { b.drain(key, q) })
	} else if full {
		select {
		case q.filled <- struct{}{}:
		default:
		}
	}
	return true
}

func (b *Batcher[K, T]) drain(key K, q *queue[T]) {
	for {
		b.awaitCompany(q)
		tickets, more := b.take(key, q)
		if len(tickets) == 0 {
			return
		}
		items := make([]T, len(tickets))
		for i, t := range tickets {
			items[i] = t.item
		}
		// One caller giving up must not fail the others.
		ctx, cancel := Aside(tickets[0].ctx)
		left := time.Now()
		errs := b.Send(ctx, items)
		b.roundTrip.Store(int64(time.Since(left)))
		cancel()
		if more {
			b.mu.Lock()
			q.perItem = time.Since(left) / time.Duration(len(items)*maxInFlight)
			b.mu.Unlock()
		}
		for i, t := range tickets {
			t.err = errs[i]
			close(t.done)
		}
	}
}

func (b *Batcher[K, T]) awaitCompany(q *queue[T]) {
	wait := b.patience(q)
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-q.filled:
		case <-b.Background.Closing():
		}
	}
}

// patience returns how long a sender lets its request fill. Requests are spread
// over a round trip: if they left together, the first few of a burst would each
// travel alone, and all the rest wait for their return.
func (b *Batcher[K, T]) patience(q *queue[T]) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(q.waiting) == 0 || len(q.waiting) >= b.Full {
		return 0
	}
	if b.Linger > 0 {
		return b.Linger
	}
	leave := time.Now()
	if q.senders > 1 && q.next.After(leave) {
		leave = q.next
	}
	q.next = leave.Add(min(time.Duration(b.roundTrip.Load())/maxInFlight, maxStagger))
	return time.Until(leave)
}

// take removes the next request's items from the queue, and reports whether more
// are waiting. With none to take, the sender retires.
func (b *Batcher[K, T]) take(key K, q *queue[T]) (tickets []*ticket[T], more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := b.Fits()
	n := 0
	for _, t := range q.waiting {
		if t.ctx.Err() == nil {
			if len(tickets) == b.Full || !fits(t.item) && len(tickets) > 0 {
				break
			}
			tickets = append(tickets, t)
		}
		n++
	}
	q.waiting = slices.Delete(q.waiting, 0, n)
	if len(tickets) == 0 {
		q.senders--
		if q.senders == 0 {
			delete(b.queues, key)
		}
	}
	return tickets, len(q.waiting) > 0
}
