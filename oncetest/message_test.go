package oncetest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

type change struct {
	ID     string `json:"id"`
	Letter string `json:"letter"`
}

type spelling struct{ Word string }

// spell adds each letter to its item's word, so any other order gives another word.
func spell(ctx context.Context, e onceward.Event[change]) error {
	_, err := onceward.Commit(ctx, tallies, "spell", func(tx *onceward.Tx) error {
		return onceward.Update(tx, e.Data.ID, func(s *spelling) error {
			s.Word += e.Data.Letter
			return nil
		})
	})
	return err
}

var spellers = appOf(func(app *runtime.App) {
	runtime.OnCosmos(app, "Feed", "shop/words", receipt, spell)
	runtime.OnEventHub(app, "Hub", "hub", receipt, spell)
	runtime.OnServiceBus(app, "Bus", "bus", receipt, spell, runtime.Sessions())
})

func wantWord(t testing.TB, w *oncetest.World, id, want string) {
	t.Helper()
	got := oncetest.Get[spelling](w, tallies, id).Word
	if got != want {
		t.Errorf("the word of %s is %q, want %q", id, got, want)
	}
}

func TestAKeyKeepsItsOrderThroughAFailureOrAnOutage(t *testing.T) {
	for source, options := range map[string][]oncetest.EventOption{"shop/words": nil, "hub": {oncetest.PartitionKey("k")}, "bus": {oncetest.Session("k")}} {
		for _, broken := range []string{`commit "spell"`, ""} {
			oncetest.Run(t, spellers, func(t testing.TB, w *oncetest.World) {
				mend := w.Break(broken)
				w.Enqueue(source, change{"k", "t"}, options...)
				mend()
				w.Enqueue(source, change{"k", "e"}, options...)
				w.Enqueue(source, change{"k", "a"}, options...)
				w.Settle()
				wantWord(t, w, "k", "tea")
			})
		}
	}
}

func TestExploreNeverReordersAKey(t *testing.T) {
	oncetest.Explore(t, spellers, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("bus", change{"k", "o"}, oncetest.Session("k"))
		w.Enqueue("bus", change{"k", "k"}, oncetest.Session("k"))
		w.Settle()
		wantWord(t, w, "k", "ok")
	}, oncetest.AnyOrder())
}

func TestAReplayHasTheHeadersThatATestGave(t *testing.T) {
	var seen []string
	newApp := appOf(func(app *runtime.App) {
		runtime.OnServiceBus(app, "Bus", "bus", receipt, func(ctx context.Context, _ onceward.Event[string]) error {
			m := onceward.MessageOf(ctx)
			seen = append(seen, m.Session+" "+m.CorrelationID+" "+m.ContentType+" "+m.Properties["tenant"])
			if len(seen) == 1 {
				return errors.New("not yet")
			}
			return nil
		})
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("bus", "hi", oncetest.Session("s"), oncetest.CorrelationID("c"), oncetest.ContentType("text/plain"), oncetest.Property("tenant", "ann"))
		w.Settle()
		if len(seen) != 2 || seen[0] != "s c text/plain ann" || seen[1] != seen[0] {
			t.Errorf("the handler saw %q", seen)
		}
	})
}
