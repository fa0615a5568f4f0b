package outbox_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

var account = store.Partition{Table: "accounts", Key: "a"}

// topic is a backbone that notes the ids of the events that it has taken.
type topic struct {
	mu    sync.Mutex
	down  bool
	takes time.Duration
	ids   []string
}

func (t *topic) Publish(_ context.Context, events []event.Event) error {
	time.Sleep(t.takes)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.down {
		return errors.New("the topic is down")
	}
	for _, ev := range events {
		t.ids = append(t.ids, ev.ID)
	}
	return nil
}

// rig is an outbox that has two backbones.
type rig struct {
	*parttest.Process
	outbox       *outbox.Outbox
	main, mirror topic
	setAside     []string
}

func withOutbox(t *testing.T, test func(*rig)) {
	parttest.Run(t, func(p *parttest.Process) {
		r := &rig{Process: p}
		r.outbox = outbox.New(p.DB, p.Wakeups, p.Clock, p.Background, work.Unobserved, map[string]event.Publisher{"main": &r.main, "mirror": &r.mirror}, nil)
		test(r)
	})
}

func (r *rig) entryOf(id string) *outbox.Entry {
	r.Helper()
	ev := event.Event{ID: id, Source: work.Source, Type: "paid", Time: time.Now(), Data: []byte("{}")}
	encoded, err := ev.MarshalJSON()
	r.Must(err)
	e := &outbox.Entry{}
	e.AddEvent(ev, encoded)
	return e
}

func (r *rig) seal(e *outbox.Entry) db.Change {
	change, _ := r.outbox.Seal(r.Context(), e, outbox.Run{Partition: account, Function: "Pay", Token: rand.Text()})
	return change
}

// commit stores an entry of one event, and does not relay it.
func (r *rig) commit(id string) *outbox.Entry {
	r.Helper()
	e := r.entryOf(id)
	change := r.seal(e)
	versions, err := r.DB.Commit(r.Context(), change)
	r.Must(err)
	e.Stored(change.Ops, versions)
	return e
}

func (r *rig) relay(e *outbox.Entry) {
	wait := r.outbox.RelayNow(r.Context(), e, zap.NewNop)
	wait()
	r.Pass(time.Second)
}

func (r *rig) pending() []layout.Wakeup {
	r.Helper()
	var all []layout.Wakeup
	for w, err := range r.outbox.Pending(r.Context(), r.DB.Table.Shards(layout.OutboxLane), 0) {
		r.Must(err)
		all = append(all, w)
	}
	return all
}

// sweep recovers every entry that is pending.
func (r *rig) sweep() {
	r.Helper()
	for _, w := range r.pending() {
		r.Must(r.outbox.Recover(r.Context(), w, func(id string, _ []byte, _ time.Time, sentTo []string) error {
			r.setAside = append(append(r.setAside, id), sentTo...)
			return nil
		}))
	}
}

// wantDone checks what each backbone has taken, and that nothing is left to send.
func (r *rig) wantDone(main, mirror []string) {
	r.Helper()
	if !slices.Equal(r.main.ids, main) || !slices.Equal(r.mirror.ids, mirror) {
		r.Errorf("the backbones took %q and %q, want %q and %q", r.main.ids, r.mirror.ids, main, mirror)
	}
	if len(r.pending()) > 0 {
		r.Errorf("still pending: %+v", r.pending())
	}
}

var once = []string{"a"}

func TestRelayedEntryLeavesNothingBehind(t *testing.T) {
	withOutbox(t, func(r *rig) {
		e := r.commit("a")
		r.relay(e)
		r.wantDone(once, once)
		_, err := r.DB.Get(r.Context(), account, e.Key())
		if !errors.Is(err, store.ErrNotFound) {
			r.Errorf("reading the entry gave %v", err)
		}
	})
}

func TestRecoverySendsOnlyToTheBackboneThatFailed(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.mirror.down = true
		r.relay(r.commit("a"))
		r.mirror.down = false
		r.sweep()
		r.wantDone(once, once)
	})
}

func TestRecoveryLeavesARelayOfThisProcessToFinish(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.mirror.takes = 15 * time.Second
		r.relay(r.commit("a"))
		r.sweep()
		r.Pass(time.Minute)
		r.wantDone(once, once)
	})
}

func TestEventThatIsTooOldIsSetAsideInsteadOfSent(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.mirror.down = true
		r.relay(r.commit("a"))
		r.mirror.down = false
		r.Pass(pace.DefaultRetention)
		r.sweep()
		r.wantDone(once, nil)
		if !slices.Equal(r.setAside, []string{"a", "main"}) {
			r.Errorf("set aside %q, want a, which main has confirmed", r.setAside)
		}
	})
}

func TestCommitFailsOnceItsWakeupHasBeenSwept(t *testing.T) {
	withOutbox(t, func(r *rig) {
		change := r.seal(r.entryOf("a"))
		for _, wakeup := range change.Wakeups {
			r.Must(r.DB.Writes.Write(r.Context(), wakeup.Partition, wakeup.Ops...))
		}
		r.sweep()
		r.wantDone(nil, nil)
		_, err := r.DB.Apply(r.Context(), account, change.Ops)
		if !db.IsConflict(err) {
			r.Errorf("the late commit gave %v, so nothing would send its event", err)
		}
	})
}

func TestPartitionThatPublishesOftenHasItsWakeupsStoredInAdvance(t *testing.T) {
	withOutbox(t, func(r *rig) {
		for range 4 {
			r.relay(r.commit("early"))
		}
		e := r.entryOf("a")
		change := r.seal(e)
		if len(change.Wakeups) > 0 {
			r.Fatal("the commit has to wait for a wake-up")
		}
		_, err := r.DB.Commit(r.Context(), change)
		r.Must(err)

		// The process never relays the entry, so its spare must outlast the rest of the block.
		r.Pass(time.Minute)
		r.sweep()
		all := []string{"early", "early", "early", "early", "a"}
		r.wantDone(all, all)
	})
}

func TestEntryOfOneJobIsOnlyThatJobsWatchdog(t *testing.T) {
	withOutbox(t, func(r *rig) {
		watchdog := layout.Wakeup{Lane: layout.JobLane.Name, ID: "generation", TaskID: "job", Due: time.Now().Add(time.Hour)}
		e := &outbox.Entry{}
		e.Watch(watchdog)
		change := r.seal(e)
		if len(change.Ops) > 0 || len(change.Wakeups) != 1 || change.Wakeups[0].Ops[0].Key != watchdog.Key() {
			r.Errorf("the commit is to store %+v", change)
		}
	})
}
