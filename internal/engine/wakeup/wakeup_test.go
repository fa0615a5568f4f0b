package wakeup_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// starter notes the ids of the wake-ups that it is told of.
type starter struct{ soon, now []string }

func (s *starter) Soon(_ context.Context, w layout.Wakeup) { s.soon = append(s.soon, w.ID) }

func (s *starter) Now(_ context.Context, w layout.Wakeup) { s.now = append(s.now, w.ID) }

func withWakeups(t *testing.T, test func(*testing.T, *wakeup.Wakeups, *starter)) {
	synctest.Test(t, func(t *testing.T) {
		background := pace.NewBackground()
		told := &starter{}
		ws := wakeup.New(db.New(memory.New(), "onceward", background), pace.Clock{Scale: 1}, background, told)
		test(t, ws, told)
		must(t, background.Close(t.Context()))
		if ws.StartsTasks() {
			t.Error("a process that is closing still starts tasks")
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheMoveThatFindsAWakeupAnnouncesIt(t *testing.T) {
	withWakeups(t, func(t *testing.T, ws *wakeup.Wakeups, told *starter) {
		from := layout.Wakeup{Lane: layout.JobLane.Name, ID: "a", Due: time.Now()}
		to := from
		to.Due = from.Due.Add(time.Minute)
		must(t, ws.Set(t.Context(), from))
		must(t, ws.Move(t.Context(), from, to))
		must(t, ws.Move(t.Context(), from, to))
		if !slices.Equal(told.soon, []string{"a"}) {
			t.Errorf("announced %q, want a once", told.soon)
		}
	})
}

func TestCallerThatRunsItsOwnTaskAnnouncesNothing(t *testing.T) {
	withWakeups(t, func(t *testing.T, ws *wakeup.Wakeups, told *starter) {
		ws.Announce(wakeup.Unannounced(t.Context()), layout.Wakeup{ID: "own"})
		ws.AnnounceStarted(wakeup.Unannounced(t.Context()), layout.Wakeup{ID: "own"})
		ws.AnnounceStarted(t.Context(), layout.Wakeup{ID: "other"})
		if len(told.soon) > 0 || !slices.Equal(told.now, []string{"other"}) {
			t.Errorf("announced %q and started %q, want only other to be started", told.soon, told.now)
		}
	})
}

func TestFailedWorkBacksOffNoFurtherThanItsLimit(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		cause := errors.New("the topic is down")
		p.Must(p.Wakeups.Set(p.Context(), layout.Wakeup{Lane: layout.JobLane.Name, ID: "a", Due: time.Now()}))
		for _, want := range []time.Duration{10 * time.Second, 30 * time.Second, 30 * time.Second} {
			err := p.Wakeups.BackOff(p.Context(), p.Watchdogs()[0], 2, cause)
			stored := p.Watchdogs()
			if !errors.Is(err, cause) || len(stored) != 1 || stored[0].Error != cause.Error() {
				p.Fatalf("got %v, and stored %+v", err, stored)
			}
			wait := time.Until(stored[0].Due)
			if wait < want-time.Millisecond || wait > want*11/10 {
				p.Errorf("waits for %s, want about %s", wait, want)
			}
		}
	})
}

func TestExpiryIsNotedOnceADayAndOutlastsAnOutage(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		account := store.Partition{Table: "accounts", Key: "a"}
		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.Dropped })
		p.Wakeups.NoteExpiry(p.Context(), account)
		p.Pass(time.Minute)
		p.Link.Break(nil)
		p.Pass(time.Hour)
		w := p.Wakeups.ExpiryOf(account, time.Now())
		_, err := p.DB.Get(p.Context(), p.DB.Table.Home(w), w.Key())
		p.Must(err)

		before := p.Link.Requests()
		for range 48 {
			p.Wakeups.NoteExpiry(p.Context(), account)
			p.Pass(30 * time.Minute)
		}
		if p.Link.Requests() != before+1 {
			p.Errorf("made %d requests in the next day, want 1", p.Link.Requests()-before)
		}
	})
}
