// Package convoy runs the messages of one key in order, and lets their commits share a batch.
//
// As a rule each handler ends before the next begins, so a key manages one message for each round trip.
// Nothing that a process has seen of a handler shows that it will not take another step for the next
// message. But a function may promise that its commit is its last step. Then a message whose commit is
// ready to be sent starts the next one's handler, and invites that handler's commit to join its
// batch. That one runs on the rows as the first left them, and so on down the line. The store
// then applies them all or none.
//
// A handler that was started early gets no further than that. Its Commit returns, and any other
// step begins, only once the message ahead has ended, and fails if that one has. So nothing is
// reported before it is stored, and the only thing that can happen early is a first commit.
package convoy

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// briefly is how soon after its commit a handler must end. A batch's worth of such waits fits in any usual deadline.
const briefly = 50 * time.Millisecond

// ErrBehind reports that a message must wait, because an earlier one of its key has not succeeded.
var ErrBehind = errors.New("an earlier message with the same key has not been handled yet")

// Habit is what a process has seen of a function whose commit is its last step. A handler that is
// started early spends its own time on the tails of those ahead, so they must be short.
// The zero value has seen nothing, and shares nothing.
type Habit struct {
	// brief means that the last one to commit ended soon afterwards.
	brief atomic.Bool
}

func (h *Habit) shares() bool { return h != nil && h.brief.Load() }

// convoy is the messages of one key in one delivery.
type convoy struct {
	places []Place
	habit  *Habit
	handle func(int, *Place) error

	mu      sync.Mutex
	started int
	stopped bool
}

// Place is one message's place in a convoy. A nil Place is that of work which keeps no order.
type Place struct {
	convoy *convoy
	index  int

	// invited takes a send only while the message's commit is waiting for a ride.
	invited chan *rowset.Ride
	// declined is closed when the message wants no invitation, and waits for the message ahead.
	declined chan struct{}
	// returned is closed when err is set.
	returned chan struct{}
	// ended is closed when this message and all before it have returned, and failed is set.
	ended chan struct{}
	err   error
	// failed means that this message, or one before it, has failed.
	failed bool

	decline   sync.Once
	stepped   atomic.Bool
	committed atomic.Pointer[time.Time]
}

// Run calls handle for n messages in order, until one fails. It returns how many succeeded,
// and the error of the next. With a nil habit, no handler is started early.
func Run(n int, habit *Habit, handle func(i int, p *Place) error) (succeeded int, err error) {
	c := &convoy{places: make([]Place, n), habit: habit, handle: handle}
	defer c.stop()
	for i := range n {
		p := c.start(i)
		<-p.ended
		if p.err != nil {
			return i, p.err
		}
	}
	return n, nil
}

// start returns the place of message i, whose handler it starts if nobody has. It returns nil if there is none to run.
func (c *convoy) start(i int) *Place {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped || i == len(c.places) {
		return nil
	}
	p := &c.places[i]
	if i == c.started {
		c.started++
		p.convoy = c
		p.index = i
		p.invited = make(chan *rowset.Ride)
		p.declined = make(chan struct{})
		p.returned = make(chan struct{})
		p.ended = make(chan struct{})
		go p.run()
	}
	return p
}

// stop waits for the handlers that were started early, and lets no more start.
func (c *convoy) stop() {
	c.mu.Lock()
	c.stopped = true
	started := c.started
	c.mu.Unlock()
	if started > 0 {
		<-c.places[started-1].ended
	}
}

func (p *Place) run() {
	p.err = p.convoy.handle(p.index, p)
	committed := p.committed.Load()
	if p.convoy.habit != nil && committed != nil {
		p.convoy.habit.brief.Store(p.err == nil && time.Since(*committed) < briefly)
	}
	close(p.returned)
	p.failed = p.err != nil
	if p.index > 0 {
		<-p.ahead().ended
		p.failed = p.failed || p.ahead().failed
	}
	close(p.ended)
}

func (p *Place) ahead() *Place { return &p.convoy.places[p.index-1] }

func (p *Place) isFirst() bool {
	if p.index == 0 {
		return true
	}
	select {
	case <-p.ahead().ended:
		return true
	default:
		return false
	}
}

// await returns once every message ahead has succeeded.
func (p *Place) await(ctx context.Context) error {
	if p.index == 0 {
		return nil
	}
	if !p.isFirst() {
		p.decline.Do(func() { close(p.declined) })
		select {
		case <-p.ahead().ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if p.ahead().failed {
		return work.WaitFor(time.Now(), ErrBehind)
	}
	return nil
}

// Step is called before a handler reads or acts in any way that cannot join a batch. It waits for the messages ahead.
func (p *Place) Step(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.stepped.Store(true)
	return p.await(ctx)
}

// BeginCommit returns the place if the commit is its handler's first step, and so may share a batch.
// The caller must then call Board before each run, and EndCommit. For any other commit it is Step, and returns nil.
func (p *Place) BeginCommit(ctx context.Context) (*Place, error) {
	if p == nil {
		return nil, nil
	}
	steppedBefore := p.stepped.Swap(true)
	if !steppedBefore {
		return p, nil
	}
	return nil, p.Step(ctx)
}

// Board returns a ride in the batch of a message ahead, if the commit can take one in its
// partition. Otherwise it returns nil, once the commit may go by itself.
func (p *Place) Board(ctx context.Context, partition store.Partition, sociable bool) (*rowset.Ride, error) {
	if p == nil {
		return nil, nil
	}
	if sociable && !p.isFirst() {
		select {
		case ride := <-p.invited:
			if ride.Partition() == partition {
				return ride, nil
			}
			ride.Decline()
		case <-p.ahead().ended:
		case <-ctx.Done():
		}
	}
	return nil, p.await(ctx)
}

// EndCommit waits for the messages ahead, so that what follows the commit is in order.
func (p *Place) EndCommit(ctx context.Context) error {
	if p == nil {
		return nil
	}
	err := p.await(ctx)
	p.committed.Store(new(time.Now()))
	return err
}

// Leads reports whether the message's commit should invite those behind it.
func (p *Place) Leads() bool {
	return p != nil && p.index+1 < len(p.convoy.places) && p.convoy.habit.shares() && p.isFirst()
}

// Lead lets the commits of the messages behind p join its batch, in their order. It reports whether any came.
func (p *Place) Lead(b *rowset.Batch) (came bool) {
	timeUp := time.NewTimer(rowset.GatherFor)
	defer timeUp.Stop()
	last := p
	for {
		ride := b.NewRide()
		last = last.invite(ride, timeUp.C)
		if last == nil {
			return came
		}
		came = true
		taken := b.TakeInOrder(ride, last.declined)
		if !taken {
			return true
		}
	}
}

// invite offers a ride to the next message behind p that makes a commit. It returns
// that message's place, or nil if it cannot come or does not before timeUp.
func (p *Place) invite(ride *rowset.Ride, timeUp <-chan time.Time) *Place {
	for next := p.convoy.start(p.index + 1); next != nil; next = p.convoy.start(next.index + 1) {
		select {
		case next.invited <- ride:
			return next
		case <-next.returned:
			if next.err != nil {
				return nil
			}
		case <-next.declined:
			return nil
		case <-timeUp:
			return nil
		}
	}
	return nil
}
