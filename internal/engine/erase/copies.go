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

// linksPerOrigin is how much of the room an origin takes. Origins are stored with the progress, which must fit one batch.
const linksPerOrigin = 10

// Why something is left for a person.
const (
	whyShared  = "it is unfinished work for another partition too"
	whyUntried = "it is unfinished work that has come to no partition yet, so it may be for another"
	whyHinted  = "it is unfinished work, and names the partition's key"
	whyRunning = "it belongs to another partition, and needs the outcome of a commit here until it has ended"
)

// searchEvents erases the stored and unsent events that hold the partition's data.
func (e *Erasure) searchEvents(ctx context.Context) (bool, error) {
	err := e.readLinks(ctx)
	if err != nil {
		return false, err
	}
	last, err := e.nextPage(ctx, e.config.DB.Table.Shards(layout.OwnTasks), layout.TaskPrefix, eachTask(func(t layout.Task) error {
		if !t.Traits().HoldsEvent || e.spares(t.EventID) {
			return nil
		}
		return e.considerEvent(ctx, t)
	}))
	if err == nil && !last && len(e.progress.Origins)*linksPerOrigin >= e.config.Room {
		e.progress.MoreEvents = e.progress.At
		return true, nil
	}
	return last, err
}

func (e *Erasure) considerEvent(ctx context.Context, t layout.Task) error {
	origin := t.EventOrigin()
	byReceipt := e.clues.linked(origin) || e.clues.linked(t.Key, t.Function, "")
	triedHere := e.firstRound() && slices.Contains(t.Partitions, e.clues.digest)
	var erased bool
	var err error
	if !t.Erased {
		erased, err = e.eraseEvent(ctx, t, byReceipt || triedHere)
	} else if triedHere {
		erased = true
		err = e.finishBlanking(ctx, t)
	}
	if !erased || err != nil {
		return err
	}
	if origin != "" && !e.clues.linked(origin) {
		e.note(func(p *layout.ErasureProgress) { p.Origins = append(p.Origins, origin) })
	}
	return nil
}

// eraseEvent drops unfinished work only if it is certain that nobody else is owed it, or the caller has said to.
func (e *Erasure) eraseEvent(ctx context.Context, t layout.Task, linked bool) (erased bool, err error) {
	if !linked && !e.firstRound() {
		return false, nil
	}
	raw, err := e.config.Tasks.Payload(ctx, t)
	if errors.Is(err, store.ErrNotFound) { // it has just expired
		return false, &store.ConflictError{Key: t.Ref.Key()}
	}
	if err != nil {
		return false, err
	}
	ev, _ := event.Parse(raw) // what is not an event can still hold a mention
	mentioned := e.clues.inEvent(raw, ev) || e.clues.inTask(t)
	if !mentioned && !linked && !e.clues.hints(ev) {
		return false, nil
	}
	err = e.awaitClaim(t)
	if err != nil {
		return false, err
	}
	name := fmt.Sprintf("%s %s of %s", t.Traits().Name, t.Ref.ID, t.Function)
	why := e.whyLeave(t, linked)
	if why != "" && !mentioned {
		e.leave(name, why)
		e.owe(t.EventOrigin())
		return false, nil
	}
	t.TriedIn(e.clues.digest) // so that a second erasure knows it
	err = e.blank(ctx, t)
	if err != nil {
		return false, err
	}
	e.note(func(p *layout.ErasureProgress) {
		delete(p.Left, name)
		p.Erased.Events++
		if t.Watched() {
			p.Erased.UnfinishedEvents++
		}
	})
	return true, nil
}

// whyLeave returns why someone else may be owed a stored event, or nothing.
func (e *Erasure) whyLeave(t layout.Task, linked bool) string {
	switch {
	case !t.Watched():
		return ""
	case !linked:
		return whyHinted
	case slices.ContainsFunc(t.Partitions, func(digest string) bool { return digest != e.clues.digest }):
		return whyShared
	case len(t.Partitions) == 0 && t.Outcome != work.Refused: // It may be the second half of a transfer, for a function that is paused.
		return whyUntried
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

// cameFromHere returns a test for whether an origin is that of one of the partition's events.
func (e *Erasure) cameFromHere() func(origin string) bool {
	slices.Sort(e.progress.Origins)
	e.progress.Origins = slices.Compact(e.progress.Origins)
	origins := e.progress.Origins
	return func(origin string) bool {
		_, found := slices.BinarySearch(origins, origin)
		return found || e.clues.linked(origin)
	}
}

// searchEffects erases the results of the Once calls that the partition's events, requests and jobs made.
func (e *Erasure) searchEffects(ctx context.Context) (bool, error) {
	err := e.readLinks(ctx)
	if err != nil {
		return false, err
	}
	cameFromHere := e.cameFromHere()
	return e.nextPage(ctx, e.config.DB.Table.Shards(layout.OwnTasks), layout.TaskPrefix, eachTask(func(t layout.Task) error {
		if t.Kind != layout.Effect || t.Outcome == work.Erased || e.spares(t.EventID) || e.owes(t.EventOrigin()) {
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
			e.note(func(p *layout.ErasureProgress) { p.Erased.Effects++ })
		}
		return err
	}))
}

func (e *Erasure) ownsEffect(ctx context.Context, t layout.Task, cameFromHere func(string) bool) (bool, error) {
	ranHere := func(attempt layout.Attempt) bool { return e.clues.linked(attempt.Invocation, t.Function) }
	if cameFromHere(t.EventOrigin()) || e.clues.linked(t.Key, t.Function, t.Fingerprint) || slices.ContainsFunc(t.History, ranHere) {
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
	return e.nextPage(ctx, e.config.DB.Table.RequestShards(), layout.RequestPrefix, eachRow(func(p store.Partition, row store.Row) error {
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
	ops := layout.BodyOf(row).Deletes(row.Key, row.Version)
	for n := 1; n < r.Parts; n++ {
		part, err := e.config.DB.Get(ctx, p, layout.AnswerPartKey(row.Key, r.Run, n))
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		ops = append(ops, layout.BodyOf(part).Deletes(part.Key, "")...)
	}
	r.Parts = 0
	r.Sealed = false
	r.Until = time.Time{}
	ops[0].Action = store.Replace
	ops[0].Columns = layout.Encode(&r)
	err := e.write(ctx, p, ops...)
	if err == nil {
		e.note(func(p *layout.ErasureProgress) { p.Erased.Answers++ })
	}
	return err
}
