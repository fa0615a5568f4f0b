package hold_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/parttest"
)

// rig is the holds of the function "Book", and the tasks that have been stored for its messages.
type rig struct {
	*parttest.Process
	holds hold.Holds
	tasks map[string]layout.Task
}

func withHolds(t *testing.T, test func(*rig)) {
	parttest.Run(t, func(p *parttest.Process) {
		test(&rig{Process: p, holds: hold.In(p.DB), tasks: map[string]layout.Task{}})
	}, manifest.Function{Name: "Book"})
}

func idOf(key string) string { return hold.ID("Book", key) }

func (r *rig) append(key string, taskIDs ...string) {
	r.Helper()
	r.Must(r.holds.Append(r.Context(), r.Call, r.Functions.ByName["Book"], key, taskIDs))
}

func (r *rig) store(id string, state layout.State) {
	t := layout.Task{Kind: layout.Replay, State: state}
	t.History = []layout.Attempt{{Invocation: r.Call.ID}}
	r.tasks[id] = t
}

// wantFirst checks which message the key waits for. The empty id stands for a key that is not held.
func (r *rig) wantFirst(key, want string) {
	r.Helper()
	first, err := r.holds.First(r.Context(), idOf(key), func(_ context.Context, ref layout.TaskRef) (layout.Task, error) {
		t := r.tasks[ref.ID]
		t.Ref = ref
		return t, nil
	})
	r.Must(err)
	got := ""
	if first != nil {
		got = first.Ref.ID
	}
	if got != want {
		r.Errorf("the key waits for %q, want %q", got, want)
	}
}

func (r *rig) wantNone(want bool) {
	r.Helper()
	_, none, err := r.holds.Survey(r.Context(), []string{idOf("some other key")})
	r.Must(err)
	if none != want {
		r.Errorf("that the function has no hold is %t, want %t", none, want)
	}
}

func TestKeyIsHeldUntilItsLastMessageHasEnded(t *testing.T) {
	withHolds(t, func(r *rig) {
		r.wantNone(true)
		r.append("key", "one")
		r.append("key", "two")
		r.store("one", layout.Quarantined)
		r.store("two", layout.Pending)
		r.wantFirst("key", "one")

		r.store("one", layout.Done)
		r.wantFirst("key", "two")
		r.wantNone(false)

		r.store("two", layout.Done)
		r.wantFirst("key", "")
		r.wantNone(true)
	})
}

func TestPlaceWhoseMessageIsNotStoredWaitsLongerIfOneBehindItIs(t *testing.T) {
	withHolds(t, func(r *rig) {
		r.append("alone", "lost")
		r.append("followed", "to come again", "stored")
		r.store("stored", layout.Pending)
		r.wantFirst("alone", "lost")

		r.Pass(time.Hour)
		r.wantFirst("alone", "")
		r.wantFirst("followed", "to come again")

		r.Pass(pace.Day)
		r.wantFirst("followed", "stored")
	})
}

func TestHeldKeyIsFoundPastTheFirstPage(t *testing.T) {
	withHolds(t, func(r *rig) {
		var ids []string
		for n := range 1300 {
			key := strconv.Itoa(n)
			ids = append(ids, idOf(key))
			if n%10 > 0 {
				r.append(key, "task")
			}
		}
		before := r.Link.Requests()
		held, err := r.holds.Among(r.Context(), ids)
		r.Must(err)
		for n, id := range ids {
			if held[id] != (n%10 > 0) {
				r.Fatalf("that key %d is held is %t", n, held[id])
			}
		}
		if r.Link.Requests() != before+2 {
			r.Errorf("made %d requests, want 2", r.Link.Requests()-before)
		}
	})
}
