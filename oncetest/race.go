package oncetest

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/store"
)

// This file brings a call forward, into the middle of an earlier call or ahead of it.
// The call is taken from the clean run, and made on another instance. When the
// scenario comes to that call, it gets the answer that was given then.

// rival returns the call that could come at the same time as c, or nil. That is
// the delivery that was waiting behind c, or else the scenario's next event or write request.
func (x *explorer) rival(c *call) *call {
	action := c.action
	for _, next := range x.clean.calls[c.number:] {
		waiting := next.waited && next.number == c.number+1
		switch {
		case !waiting && next.action == action:
			continue
		case next.action > action+1 || !next.began.Equal(c.began) || c.broken || next.broken || !waiting && !next.sent:
			return nil
		case next.delivery == nil && isRead(next.request()):
			action++
			continue
		case c.delivery.keepsAheadOf(next.delivery):
			return nil
		case next.once || x.clean.outcome.declared[next.function] == declaration.Unsafe:
			return nil
		}
		return next
	}
	return nil
}

func (run transcript) stepsOf(c *call) (steps []*step) {
	for _, s := range run.steps {
		if s.call == c {
			steps = append(steps, s)
		}
	}
	return steps
}

// racesAt returns the trials that bring a rival forward to a step.
//
// A commit behaves as if it ran alone, so a race can only matter between two parts
// of a call that both touch what the rival touches. Only those points are tried.
func (x *explorer) racesAt(s *step) []trial {
	rival := x.rival(s.call)
	if rival == nil {
		return nil
	}
	own := x.clean.stepsOf(s.call)
	theirs := x.clean.stepsOf(rival)
	shared := func(s *step) bool {
		return s.on != "" && slices.ContainsFunc(theirs, func(their *step) bool { return their.on == s.on })
	}
	before := own[:slices.Index(own, s)]
	inOneCommit := func(earlier *step) bool {
		return s.commit != "" && earlier.commit == s.commit && earlier.item == s.item && earlier.on != ""
	}
	switch {
	case len(before) == 0 && isMessage(s.call) && isMessage(rival) && (x.anyOrder || slices.ContainsFunc(own, shared)):
		return []trial{{reorder, s, rival}}
	case slices.ContainsFunc(before, shared) && slices.ContainsFunc(own[len(before):], shared) &&
		s.on != "" && !slices.ContainsFunc(before, inOneCommit):
		return []trial{{race, s, rival}}
	}
	return nil
}

// isMessage reports whether a call delivers an event or a queue message, whose order nobody promises.
func isMessage(c *call) bool { return c.delivery != nil && c.delivery.function.Trigger != manifest.Job }

// identity finds an errand again in another run. It leaves out an event's time, which a race may move.
func (e errand) identity() string {
	if e.delivery == nil {
		return e.content
	}
	ev, err := event.Parse(e.delivery.Body)
	if err == nil {
		return fmt.Sprint(e.delivery.function.Name, " ", ev.ID, " ", string(ev.Data))
	}
	return fmt.Sprint(e.delivery.function.Name, " ", e.delivery.ID, " ", string(e.delivery.Body))
}

// peek returns the first delivery that is due, or nil.
func (w *World) peek() *delivery {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.queue {
		if !d.due.After(time.Now()) && !w.heldBack(d) {
			return d
		}
	}
	return nil
}

// goAhead makes the call that the plan brings forward.
func (w *World) goAhead() {
	e := w.plan.ahead.errand
	if e.delivery != nil {
		d := *e.delivery
		if w.plan.ahead.action == len(w.spans) {
			d = *cmp.Or(w.peek(), &d) // this run's own, whose ids may be other ones
		} else if w.plan.fault == reorder {
			d.Body = happenedLater(d.Body, w.struck.call.delivery.Body)
		}
		d.Deliveries = 1
		e = d.errand()
	}
	w.early = w.invokeElsewhere(e)
	w.tell(fmt.Sprintf("the next invocation, of %s, ran first", w.early.function))
}

// happenedLater moves an event's time on if it equals an earlier event's. A scenario's
// actions take no time, so a handler could not otherwise tell which event is the newer.
func happenedLater(body, earlierBody []byte) []byte {
	ev, err := event.Parse(body)
	earlier, earlierErr := event.Parse(earlierBody)
	if err != nil || earlierErr != nil || !ev.Time.Equal(earlier.Time) {
		return body
	}
	ev.Time = ev.Time.Add(time.Second)
	later, err := ev.MarshalJSON()
	if err == nil {
		return later
	}
	return body
}

// madeAhead returns the call that has already run an errand, or nil.
func (w *World) madeAhead(e errand) *call {
	if w.early == nil || w.caughtUp || len(w.spans) != w.plan.ahead.action || e.identity() != w.early.identity() {
		return nil
	}
	w.caughtUp = true
	w.recovering = !w.early.succeeded() // so that its retries are waited for
	return w.early
}

// faithful reports whether the call that went ahead was the scenario's own, and was seen to its end.
func (run transcript) faithful(ahead *call) bool {
	stoppedFirst := run.stopAt != 0 && run.stopAt <= ahead.action
	return run.early != nil && run.stuck == "" && (run.caughtUp || stoppedFirst && run.early.succeeded())
}

// tryRace runs the rival in the middle of a call. The run passes if it ends as
// the two calls would in either order. Calls of several parts need not, so
// it also passes unless an update is lost, or checks fail that pass in both orders.
func (x *explorer) tryRace(t *testing.T, tr trial) (transcript, verdict) {
	t.Helper()
	raced := plan{fault: race, at: tr.step.id, ahead: tr.ahead, keepsWrites: true}
	whole := x.play(t, raced)
	if !whole.faithful(tr.ahead) || whole.stopAt == 0 && x.standard.judge(whole) == "" {
		return whole, verdict{}
	}
	swapped := raced
	swapped.at = x.clean.stepsOf(tr.step.call)[0].id
	other := x.play(t, swapped)
	if !other.faithful(tr.ahead) {
		return whole, verdict{}
	}
	stale := whole.staleRead()
	failsAlone := whole.failedIn >= tr.ahead.action && other.failedIn < tr.ahead.action && other.stopAt == 0
	if stale == nil && !failsAlone {
		return whole, verdict{}
	}

	// The scenario's checks may stop it at different points, so all three runs stop after the two calls.
	end := tr.ahead.action + 1
	raced.stopAt = end
	swapped.stopAt = end
	run := x.play(t, raced)
	problem := ""
	for _, s := range slices.Concat(x.reference(t, plan{stopAt: end}), x.reference(t, swapped)) {
		found := s.judge(run)
		if found != "" && !failsAlone {
			found = s.differs(rowsOf(run.outcome, stale), rowsOf(s.outcome, stale))
		}
		if found == "" {
			return run, verdict{}
		}
		problem = cmp.Or(problem, found)
	}
	if stale != nil {
		return run, verdict{problem: problem + ", and the other order does not explain it", advice: fmt.Sprintf(lostUpdate, stale.what, tr.step.commit)}
	}
	return run, verdict{problem: problem + ", and the scenario's checks fail, though they pass in either order", advice: interleaved}
}

// staleRead returns a read that the struck call made outside any commit, of something
// that the rival then changed, and that the commit which follows could have read itself.
func (run transcript) staleRead() *step {
	steps := run.stepsOf(run.struck.call)
	before := steps[:slices.Index(steps, run.struck)]
	if run.struck.commit == "" || slices.ContainsFunc(before, func(s *step) bool { return s.commits && s.on == run.struck.on }) {
		return nil
	}
	for _, read := range before {
		changed := func(f fact) bool {
			return f.partition.String() == read.on && store.CompareKeys(f.key, read.rows.From) >= 0 &&
				(read.rows.To == "" || store.CompareKeys(f.key, read.rows.To) < 0)
		}
		if read.commit == "" && read.on == run.struck.on && (read.on == onSQL || slices.ContainsFunc(run.early.writes, changed)) {
			return read
		}
	}
	return nil
}

// rowsOf returns the rows that lie where a step read.
func rowsOf(o outcome, read *step) []fact {
	return slices.DeleteFunc(slices.Clone(o.facts), func(f fact) bool {
		inSQL := f.partition.Key == ""
		return f.group.kind != row || f.partition.String() != read.on && (!inSQL || read.on != onSQL)
	})
}

// tryReorder delivers two events in the opposite order. That may rightly end
// differently, so unless the scenario asks for any order, only a lost event fails.
func (x *explorer) tryReorder(t *testing.T, tr trial) (transcript, verdict) {
	t.Helper()
	run := x.play(t, plan{fault: reorder, at: tr.step.id, ahead: tr.ahead, keepsWrites: true})
	if !run.faithful(tr.ahead) {
		return run, verdict{}
	}
	rejected := run.outcome.rejections()
	if len(rejected) > len(x.clean.outcome.rejections()) {
		return run, verdict{problem: x.standard.differs(rejected, x.clean.outcome.rejections()), advice: rejectedEarly}
	}
	if run.failedIn < tr.ahead.action || !x.anyOrder && !x.overwritten(tr, run) {
		return run, verdict{}
	}
	problem := "the scenario's checks fail"
	difference := x.standard.judge(run)
	if difference != "" && run.stopAt == 0 {
		problem = difference + ", and " + problem
	}
	return run, verdict{problem: problem, advice: dependsOnOrder}
}

func (o outcome) rejections() []fact {
	return slices.DeleteFunc(slices.Clone(o.facts), func(f fact) bool { return f.group.kind != rejection })
}

// overwritten reports whether the late event wiped out every row that the early one
// had written, by writing just what it writes when it comes first.
func (x *explorer) overwritten(tr trial, run transcript) bool {
	early := run.early.writes
	late := run.struck.call.writes
	survives := func(f fact) bool {
		return !slices.ContainsFunc(late, func(over fact) bool { return over.label == f.label })
	}
	exact := standard{ignored: x.ignored}
	return len(early) > 0 && !slices.ContainsFunc(early, survives) &&
		x.standard.differs(late, tr.step.call.writes) == "" && exact.differs(late, early) != ""
}
