package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// linksPerEvent is how much of the room an erased event takes. Those are stored with the progress, which must fit one batch.
const linksPerEvent = 20

// Why something is left for a person.
const (
	whyShared   = "it is unfinished work for another partition too"
	whyHalfDone = "it is unfinished work that has committed here, so the rest may be for another partition"
	whyUntried  = "it is unfinished work that has come to no partition yet, so it may be for another"
	whyNew      = "it is unfinished work that was stored after the erasure was asked for"
	whyHinted   = "it is unfinished work, and names the partition's key"
	whyChained  = "it was scheduled after the partition's jobs were stopped, so they may have stored more: pause its function"
	whyRunning  = "it belongs to another partition, and needs what it got from this one until it has ended"
)

// searchEvents erases the stored and unsent events that hold the partition's data.
func (e *Erasure) searchEvents(ctx context.Context) (bool, error) {
	err := e.readLinks(ctx)
	if err != nil {
		return false, err
	}
	last, err := e.nextPage(ctx, e.config.DB.Table.Shards(layout.OwnTasks), layout.TaskPrefix, eachTask(func(t layout.Task) error {
		if !t.Traits().HoldsEvent || e.spared[t.EventID] {
			return nil
		}
		return e.considerEvent(ctx, t)
	}))
	if err == nil && !last && len(e.progress.Events)*linksPerEvent >= e.config.Room {
		e.progress.MoreEvents = e.progress.At
		return true, nil
	}
	return last, err
}

// storedEvent is a task that holds an event, and what ties it to the partition.
type storedEvent struct {
	layout.Task
	mark eventMark

	handled   bool // A receipt of this round is of the event, or of its business key.
	linked    bool // It was handled, tried or published here.
	hinted    bool
	mentioned bool
}

func (e *Erasure) considerEvent(ctx context.Context, t layout.Task) error {
	if t.Erased {
		return e.finishEvent(ctx, t)
	}
	s, err := e.examine(ctx, t)
	if err != nil || !s.linked && !s.hinted && !s.mentioned {
		return err
	}
	err = e.awaitClaim(t)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s %s of %s", t.Traits().Name, t.Ref.ID, t.Function)
	why := e.whyLeave(s)
	switch {
	case s.mentioned && why != whyNew:
	case why != "":
		e.leave(name, why)
		e.owe(t.EventOrigin())
		return nil
	case t.Watched() && !e.lastRound(): // A later round may find its receipt.
		return nil
	}
	t.Source = s.mark.Source
	t.TriedIn(e.clues.digest) // This is how a second erasure knows it.
	err = e.blank(ctx, t)
	if err != nil {
		return err
	}
	e.noteErased(s.mark)
	e.note(func(p *progress) {
		delete(p.Left, name)
		p.Erased.Events++
		if t.Watched() {
			p.Erased.UnfinishedEvents++
		}
	})
	return nil
}

// examine reads a stored event's data, and looks for each kind of clue.
func (e *Erasure) examine(ctx context.Context, t layout.Task) (storedEvent, error) {
	raw, err := e.config.Tasks.Payload(ctx, t)
	if errors.Is(err, store.ErrNotFound) { // It has just expired.
		return storedEvent{}, &store.ConflictError{Key: t.Ref.Key()}
	}
	if err != nil {
		return storedEvent{}, err
	}
	ev, _ := event.Parse(raw) // What is not an event can still hold a mention.
	s := storedEvent{Task: t, mark: markOfEvent(ev, t.Function)}
	s.handled = e.clues.handled.has(s.mark) || e.clues.linked(t.Key, t.Function, "")
	s.linked = s.handled || e.clues.published(t.EventID) || slices.Contains(t.Partitions, e.clues.digest)
	if e.firstRound() {
		s.hinted = e.clues.hints(ev)
		s.mentioned = e.clues.inEvent(raw, ev) || e.clues.inTask(t)
	}
	return s, nil
}

// finishEvent does what follows the blanking of one of the partition's events, in case an earlier erasure died in between.
func (e *Erasure) finishEvent(ctx context.Context, blank layout.Task) error {
	if !e.firstRound() || !slices.Contains(blank.Partitions, e.clues.digest) {
		return nil
	}
	e.noteErased(markOfTask(blank))
	return e.finishBlanking(ctx, blank)
}

// noteErased has the later stages look for an event's effects and dead letters.
func (e *Erasure) noteErased(m eventMark) {
	if m.Origin != "" && !e.clues.handled.has(m) {
		e.note(func(p *progress) { p.Events = append(p.Events, m) })
	}
}

// whyLeave returns why someone else may be owed a stored event, or nothing. An unfinished one is
// nobody else's only if its handler came to this partition alone, and has applied none of it.
func (e *Erasure) whyLeave(s storedEvent) string {
	switch {
	case !s.Watched():
		return ""
	case e.request.precedes(s.Created):
		return whyNew
	case !s.linked:
		return whyHinted
	case slices.ContainsFunc(s.Partitions, func(digest string) bool { return digest != e.clues.digest }):
		return whyShared
	case len(s.Partitions) == 0: // It may be the second half of a transfer, even if a bug has rejected it.
		return whyUntried
	case s.handled || e.owes(s.mark.Origin):
		return whyHalfDone
	}
	return ""
}

// awaitClaim waits for a task that is running, which would store its outcome afterwards.
func (e *Erasure) awaitClaim(t layout.Task) error {
	if t.State != layout.Claimed {
		return nil
	}
	return e.busyUntil(t.Deadline, "a run of "+t.Function+" to end")
}

// cameFromHere returns a test for whether an event is one of the partition's.
func (e *Erasure) cameFromHere() func(id string, m eventMark) bool {
	c := &e.clues
	if c.erased == nil {
		c.erased = marks{}
		for _, m := range e.progress.Events {
			c.erased.add(m)
		}
		c.erased.sort()
	}
	return func(id string, m eventMark) bool { return c.published(id) || c.handled.has(m) || c.erased.has(m) }
}

// searchEffects erases the results of the Once calls that the partition's events, requests and jobs made.
func (e *Erasure) searchEffects(ctx context.Context) (bool, error) {
	err := e.readLinks(ctx)
	if err != nil {
		return false, err
	}
	cameFromHere := e.cameFromHere()
	return e.nextPage(ctx, e.config.DB.Table.Shards(layout.OwnTasks), layout.TaskPrefix, eachTask(func(t layout.Task) error {
		if t.Kind != layout.Effect || t.Outcome == work.Erased || e.spared[t.EventID] || e.owes(t.EventOrigin()) {
			return nil
		}
		belongs, err := e.ownsEffect(ctx, t, cameFromHere)
		if !belongs {
			return err
		}
		err = e.awaitClaim(t)
		if err == nil {
			err = e.blank(ctx, t)
		}
		if err == nil {
			e.note(func(p *progress) { p.Erased.Effects++ })
		}
		return err
	}))
}

func (e *Erasure) ownsEffect(ctx context.Context, t layout.Task, cameFromHere func(string, eventMark) bool) (bool, error) {
	ranHere := func(attempt layout.Attempt) bool { return e.clues.linked(attempt.Invocation, t.Function) }
	if cameFromHere(t.EventID, markOfTask(t)) || e.clues.linked(t.Key, t.Function, t.Fingerprint) || slices.ContainsFunc(t.History, ranHere) {
		return true, nil
	}
	if !e.firstRound() {
		return false, nil
	}
	if t.Parent != "" && e.ownsJob(t.Parent) || e.clues.inTask(t) || e.clues.inData(t.Result) {
		return true, nil
	}
	if !t.ResultIsPayload || len(e.clues.mentions) == 0 {
		return false, nil
	}
	large, err := e.config.Tasks.Payload(ctx, t)
	return e.clues.inData(large), err
}

// searchAnswers erases the answers to the requests that committed in the partition. The key stays
// its caller's. A retry runs the handler again, which meets an erased receipt.
func (e *Erasure) searchAnswers(ctx context.Context) (bool, error) {
	err := e.readLinks(ctx)
	if err != nil {
		return false, err
	}
	return e.nextPage(ctx, e.config.DB.Table.Shards(layout.Requests), layout.RequestPrefix, eachRow(func(p store.Partition, row store.Row) error {
		r, err := layout.Decode[layout.Request](row)
		if err != nil || !e.clues.linked(r.Key, r.Function, r.Fingerprint) {
			return err
		}
		err = e.busyUntil(r.Until, "a request to "+r.Function+" to be answered")
		if err != nil || r.Parts == 0 {
			return err
		}
		return e.eraseAnswer(ctx, p, row, r)
	}))
}

func (e *Erasure) eraseAnswer(ctx context.Context, p store.Partition, row store.Row, r layout.Request) error {
	var parts []store.Op
	for n := 1; n < r.Parts; n++ {
		part, err := e.config.DB.Get(ctx, p, layout.AnswerPartKey(row.Key, r.Run, n))
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		parts = append(parts, layout.BodyOf(part).Deletes(part.Key, "")...)
	}
	r.Parts = 0
	r.Sealed = false
	r.Until = time.Time{}
	err := e.write(ctx, p, append(withoutBody(row, layout.Encode(&r)), parts...)...)
	if err == nil {
		e.note(func(p *progress) { p.Erased.Answers++ })
	}
	return err
}
