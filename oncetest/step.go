package oncetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/store"
)

// ErrUnreachable is how a step fails when nothing has happened. Like a refused
// connection, it is a *net.OpError whose Op is "dial".
var ErrUnreachable error = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused by oncetest")}

var (
	errLostReply error = &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	errDead            = errors.New("oncetest: the process has died")
)

// fault is what goes wrong at a step. Its value is part of the subtest's name.
type fault string

const (
	noFault       fault = ""
	errorBefore   fault = "error-before"
	lostReply     fault = "lost-reply"
	deathBefore   fault = "death-before"
	deathAfter    fault = "death-after"
	duplicate     fault = "duplicate"
	lateDuplicate fault = "late-duplicate"
	rerun         fault = "rerun"
	race          fault = "race"
	reorder       fault = "reorder"
	resume        fault = "resume"
	cancel        fault = "cancel"
)

// fails reports whether a fault can leave a request partly done.
func (f fault) fails() bool { return f != rerun && f != race && f != reorder }

// replyStep is a call's last step, in which the app answers the host.
const replyStep = "reply"

// The ranks of steps that are ready together. The lowest goes first.
const (
	rankWork = iota
	rankNextWakeup
	rankChore // no reply waits for it
)

// step is one piece of I/O that waits for its turn.
type step struct {
	what      string // describes it in words that are the same in every run; empty if the I/O is not a step
	detail    string // orders steps that are otherwise alike
	rank      int
	parts     int             // how many callers' writes share the request, if it is not one's
	harmless  bool            // it only waits for its turn, so it is not counted and gets no fault
	yields    bool            // while a SQL transaction is open, every other step goes first
	on        string          // the app's own data that it touches, if any: a partition, a container or a host
	reads     bool            // it changes nothing
	outside   bool            // it reaches one of the scenario's fakes
	commits   bool            // it is a commit's batch
	partition store.Partition // where a commit's batch goes
	rows      store.Range     // the rows that it reads, if any

	call     *call
	commit   string // the name of the commit that it is part of, if any
	function string
	item     string
	inTail   bool
	id       stepID
	number   int    // in its run, from 1
	after    moment // what had happened when its turn came
	turn     chan fault
}

// stepID finds a step again in another run.
type stepID struct {
	function, what string
	nth            int
}

// do waits for a step's turn, and then calls io. A fault may skip the call, or hide its result.
func (p *process) do(ctx context.Context, s step, io func() error) error {
	if p.dead() {
		return errDead
	}
	at := placeOf(ctx)
	w := p.world
	if s.what == "" || at.call == nil {
		return io()
	}
	if at.tail != "" && s.what != broadcastStep {
		s.what += fmt.Sprintf(" in tail step %q", at.tail)
	}
	s.item = handlingOf(ctx).item
	s.call = at.call
	s.commit = at.commit
	s.inTail = w.promiseAt(ctx).mayLose
	s.turn = make(chan fault, 1)
	w.locked(func() {
		s.function = at.call.function
		w.waiting = append(w.waiting, &s)
	})
	select {
	case w.arrived <- struct{}{}:
	default:
	}
	var f fault
	select {
	case f = <-s.turn:
	case <-p.life.Done():
		return errDead
	}
	switch f {
	case errorBefore:
		return ErrUnreachable
	case rerun:
		return &store.ConflictError{}
	case deathBefore:
		p.kill()
		return errDead
	}
	err := io()
	switch f {
	case lostReply:
		return errLostReply
	case deathAfter:
		p.kill()
		return errDead
	}
	return err
}

// drive lets a process take its steps, one at a time, until the call has ended
// and nothing is left to do, or the process is dead.
func (w *World) drive(c *call) {
	for ended := false; ; {
		synctest.Wait()
		w.progress.Add(1)
		if c.process.dead() {
			return
		}
		s := w.nextStep(c.process)
		if s != nil {
			s.turn <- w.admit(s)
			continue
		}
		if ended {
			return
		}
		select { // the clock moves here, if the handler is waiting for it
		case <-c.done:
			ended = true
		case <-w.arrived:
		}
	}
}

func (w *World) nextStep(p *process) *step {
	w.mu.Lock()
	defer w.mu.Unlock()
	var next *step
	for _, s := range w.waiting {
		if s.call.process == p && (next == nil || w.compareSteps(s, next) < 0) {
			next = s
		}
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(s *step) bool { return s == next || s.call.process.dead() })
	return next
}

func (w *World) compareSteps(a, b *step) int {
	if a.yields != b.yields && w.db.open.Load() != nil {
		if a.yields {
			return 1
		}
		return -1
	}
	free := cmp.Or(cmp.Compare(a.item, b.item), cmp.Compare(a.what, b.what), cmp.Compare(a.detail, b.detail))
	if w.plan.reverseSteps && a.rank == rankWork {
		free = -free
	}
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.call.number, b.call.number), free)
}

// admit gives an id to a step whose turn has come, and returns the fault that it gets.
func (w *World) admit(s *step) fault {
	if s.harmless {
		return noFault
	}
	s.id = stepID{function: s.function, what: s.what}
	w.seen[s.id]++
	s.id.nth = w.seen[s.id]
	s.after = moment{call: s.call.number, changes: w.changes, tails: w.tailsEnded(), inTail: s.inTail, clock: time.Since(w.began)}
	if !s.reads {
		w.changes++
	}
	if w.plan.settles {
		w.steps = append(w.steps, s)
		s.number = len(w.steps)
	}
	f := noFault
	if w.plan.fault != noFault && s.id == w.plan.at {
		f = w.strike(s)
	}
	if s.outside {
		w.reached = append(w.reached, s.what+s.detail+string(f))
	}
	broken := w.broken(s)
	switch {
	case broken && (f == deathBefore || f == deathAfter):
		return deathBefore
	case broken, s.what == replyStep && f == lostReply: // a reply that is lost never arrives
		return errorBefore
	}
	return f
}

func (w *World) broken(s *step) bool {
	for text := range w.breaks {
		if s.what != replyStep && strings.Contains(s.what, *text) {
			return true
		}
	}
	return false
}

// strike makes the planned fault happen.
func (w *World) strike(s *step) fault {
	w.struck = s
	w.struckIn = len(w.spans)
	if w.plan.fault == race || w.plan.fault == reorder {
		w.goAhead()
		return noFault
	}
	if w.plan.stall > 0 {
		time.Sleep(w.plan.stall)
		return noFault
	}
	w.recovering = true
	if w.plan.rewind {
		w.past = w.copyOf(s.partition)
	}
	switch w.plan.fault {
	case rerun:
		w.tell("its closure ran again")
	case duplicate:
		began := time.Now()
		w.invokeElsewhere(s.call.errand)
		// A duplicate that waits does so for a random time. Rounding that up lets such runs be compared.
		time.Sleep((time.Second - time.Since(began)%time.Second) % time.Second)
		w.story = append(w.story, "it ran to its end", "the first went on")
	case lateDuplicate:
		w.late = &delivery{function: s.call.delivery.function, Message: s.call.delivery.Message}
		w.late.Deliveries = 0
	}
	return w.plan.fault
}

// faultsAt returns what can go wrong at a step of a function with that declaration.
func faultsAt(s *step, declared declaration.Kind) []fault {
	switch {
	case s.call.once || declared == declaration.Unsafe:
		return nil
	case s.commits:
		return []fault{deathAfter, deathBefore, errorBefore, lostReply, duplicate, rerun}
	case s.what != replyStep:
		return []fault{deathAfter, deathBefore, errorBefore, lostReply, duplicate}
	case declared == declaration.Converges && s.call.delivery != nil:
		return []fault{deathAfter, deathBefore, lostReply, duplicate, lateDuplicate}
	}
	return []fault{deathAfter, deathBefore, lostReply, duplicate}
}

// Break makes every step whose description contains text fail with
// [ErrUnreachable], until mend is called. Descriptions read like these:
//
//	commit "reserve"    read from stock    publish shop.order.placed    broadcast
//	effect "email"      POST api.example.com    write a blob in photos    SQL "UPDATE stock
//
// and end with `in tail step "name"` where that applies.
func (w *World) Break(text string) (mend func()) {
	w.breaks[&text] = true
	return func() { delete(w.breaks, &text) }
}
