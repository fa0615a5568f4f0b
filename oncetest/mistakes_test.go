package oncetest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// These mistakes are ones that only a handler's own code can make. Explore must name the cause and the fix of each.

// mistake is a wrong app, what its failure must say, and the corrected app.
type mistake struct {
	wrong, right func() *runtime.App
	scenario     oncetest.Scenario
	options      []oncetest.ExploreOption
	says         []string
}

func (m mistake) check(t *testing.T) {
	t.Helper()
	t.Run("wrong", func(t *testing.T) {
		wantText(t, oncetest.Examine(t, m.wrong, m.scenario, m.options...).Failure, m.says...)
	})
	t.Run("corrected", func(t *testing.T) { oncetest.Explore(t, m.right, withNothingHeld(m.scenario), m.options...) })
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

// onPost is an app that answers POST /api/orders with a handler's result.
func onPost(handler func(ctx context.Context) (int, error)) func() *runtime.App {
	return onRequest("POST /api/orders", receipt, func(w http.ResponseWriter, r *http.Request) {
		n, err := handler(r.Context())
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintf(w, `{"n":%d,"at":%q}`, n, time.Now())
	})
}

func onePost(_ testing.TB, w *oncetest.World) { w.Call("POST", "/api/orders", nil).Want(http.StatusOK) }

func nextNumber(ctx context.Context) (int, error) {
	n, _, err := onceward.CommitResult(ctx, totals, "write", func(tx *onceward.Tx) (int, error) { return add(tx, "orders") })
	return n, err
}

func TestAClosureThatAddsToACapturedVariable(t *testing.T) {
	mistake{
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			total := 0
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				total += e.Data.Count
				tx.Put("total", counter{total})
				return nil
			})
		}),
		right: onPlaced(receipt, countOrders), scenario: oneOrder,
		says: []string{"its closure ran again; row stats/totals/total has n=2, want n=1", "must not add to a variable declared outside it", "CommitResult"},
	}.check(t)
}

func TestAnAnswerFromACapturedVariable(t *testing.T) {
	t.Run("that a retry's discarded run sets", mistake{
		wrong: onPost(func(ctx context.Context) (n int, err error) {
			err = commit(ctx, totals, func(tx *onceward.Tx) (err error) {
				n, err = add(tx, "orders")
				return err
			})
			return n, err
		}),
		right: onPost(nextNumber), scenario: onePost,
		says: []string{"the client retried; answer to the request has n=2, want n=1", `a variable that the closure of commit "write" sets`, "CommitResult"},
	}.check)
	t.Run("that each run adds to", mistake{
		wrong: onPost(func(ctx context.Context) (written int, err error) {
			err = commit(ctx, totals, func(tx *onceward.Tx) error {
				tx.Put("order", order{})
				written++
				return nil
			})
			return written, err
		}),
		right: onPost(nextNumber), scenario: onePost,
		says: []string{"its closure ran again; answer to the request has n=2, want n=1", "CommitResult"},
	}.check)
}

func TestARetryMaySayThatItChangedNothing(t *testing.T) {
	oncetest.Explore(t, onPost(func(ctx context.Context) (int, error) {
		tail, err := save(ctx, "o1", order{})
		if tail.Changed() {
			return 1, err
		}
		return 0, err
	}), onePost)
}

func TestAnAnswerMaySayHowLongItTook(t *testing.T) {
	oncetest.Explore(t, onPost(func(ctx context.Context) (int, error) {
		began := time.Now()
		_, err := nextNumber(ctx)
		return int(time.Since(began)), err
	}), onePost)
}

// A run that stops early must not hide damage that only a later action shows.
func TestARandomIDThatTheRetryDoesNotStore(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnHTTP(app, "Order", "POST /api/orders", receipt, func(w http.ResponseWriter, r *http.Request) {
			id := rand.Text()
			if err := orZero(totals.Get(r.Context(), "settings", new(counter))); err != nil { // a death here does no harm
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			if err := put(r.Context(), totals, "save", "order "+id, counter{}); err != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, id)
		})
		runtime.OnEvent(app, "Count", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return count(ctx, "order "+e.Data.ID)
		})
	})
	report := oncetest.Examine(t, newApp, func(_ testing.TB, w *oncetest.World) {
		oncetest.Send(w, placed, order{ID: w.Call("POST", "/api/orders", nil).Body})
	})
	wantText(t, strings.Join(report.Stories, "\n"), `commit "save"; the client retried; 2 rows in stats, want 1`)
}

func orderWithAPI(t testing.TB, w *oncetest.World) {
	w.Fake("api.test", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	oneOrder(t, w)
	w.Advance(2 * time.Hour)
}

// oneName and nameOfTurn are the wrong and the right way to name what a loop does in each turn.
func oneName(string) string         { return "line" }
func nameOfTurn(turn string) string { return "line " + turn }

func eachLine(turn func(ctx context.Context, line string) error) func() *runtime.App {
	return onPlaced(receipt, func(ctx context.Context, _ onceward.Event[order]) error {
		for _, line := range []string{"a", "b"} {
			if err := turn(ctx, line); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachMinute is an app whose job takes a turn, snoozes for a minute, and takes another.
func eachMinute(turn func(ctx context.Context, minute string) error) func() *runtime.App {
	return withJob(leased, func(ctx context.Context, job onceward.Job[order]) error {
		var done counter
		if err := orZero(stats.Partition("cursor").Get(ctx, "done", &done)); err != nil || done.N == 2 {
			return err
		}
		if err := turn(ctx, strconv.Itoa(done.N)); err != nil {
			return err
		}
		err := put(ctx, stats.Partition("cursor"), fmt.Sprint("past ", done.N), "done", counter{done.N + 1})
		if err != nil {
			return err
		}
		return onceward.Snooze(time.Minute)
	})
}

func shipAs(name func(string) string) func(context.Context, string) error {
	return func(ctx context.Context, turn string) error {
		_, err := callAPI(ctx, http.MethodPost, onceward.StableID(ctx, name(turn)), fmt.Sprintf(`{"parcel":%q,"at":%q}`, turn, time.Now()))
		return err
	}
}

func commitAs(name func(string) string) func(context.Context, string) error {
	return func(ctx context.Context, turn string) error {
		return put(ctx, orders.Partition("o1"), name(turn), turn, order{})
	}
}

func wantTwoLines(t testing.TB, w *oncetest.World) {
	orderWithAPI(t, w)
	if keys := w.Keys(orders.Partition("o1")); len(keys) != 2 {
		t.Errorf("the lines are %q, want two", keys)
	}
}

func TestOneNameForEveryTurn(t *testing.T) {
	reusedKey := []string{"two different requests to POST api.test with one Idempotency-Key", "One StableID name", "Put the turn in the name"}
	t.Run("a StableID in a loop", mistake{
		wrong: eachLine(shipAs(oneName)), right: eachLine(shipAs(nameOfTurn)), scenario: orderWithAPI, says: reusedKey,
	}.check)
	t.Run("a StableID around a Snooze", mistake{
		wrong: eachMinute(shipAs(oneName)), right: eachMinute(shipAs(nameOfTurn)), scenario: orderWithAPI, says: reusedKey,
	}.check)
	t.Run("a commit in a loop", mistake{
		wrong: eachLine(commitAs(oneName)), right: eachLine(commitAs(nameOfTurn)), scenario: oneOrder,
		says: []string{"Accept uses one name for two steps", `commit "line"`, "give each its own, or use Each"},
	}.check)
	t.Run("a commit around a Snooze", func(t *testing.T) {
		wantText(t, failing(t, "snooze", "^TestMeantToFail$/^$"), `FollowUp made commit "line" before a Snooze and again after it`, "put the turn")
		t.Run("corrected", func(t *testing.T) { oncetest.Explore(t, eachMinute(commitAs(nameOfTurn)), wantTwoLines) })
	})
	t.Run("but one request may be sent twice", func(t *testing.T) {
		oncetest.Explore(t, eachMinute(func(ctx context.Context, _ string) error { return shipAs(oneName)(ctx, "a") }), orderWithAPI)
	})
}

func TestAPartitionFromAnOutsideRead(t *testing.T) {
	mistake{
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			name, err := callAPI(ctx, http.MethodGet, "", "")
			if err == nil {
				_, err = save(ctx, name, e.Data)
			}
			return err
		}),
		right: onPlaced(receipt, stablePartition),
		scenario: func(t testing.TB, w *oncetest.World) {
			opened := time.Now()
			w.Fake("api.test", http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(answer, map[bool]string{true: "north", false: "south"}[time.Now().Equal(opened)])
			}))
			oneOrder(t, w)
		},
		says: []string{"2 rows in orders, want 1", "was applied in orders/north and again in orders/south", "an outside read", "Take the partition from the event"},
	}.check(t)
}

func countFromOutside(ctx context.Context) (int, error) {
	var c counter
	if err := orZero(totals.Get(ctx, "orders", &c)); err != nil {
		return 0, err
	}
	return 0, commit(ctx, totals, func(tx *onceward.Tx) error {
		tx.Put("orders", counter{c.N + 1})
		return nil
	})
}

func TestAWriteOnTheStrengthOfAReadOutsideTheCommit(t *testing.T) {
	says := []string{"row stats/totals/orders has n=1, want n=2", "outside any commit (read from stats)", "Read it inside the closure"}
	wrong := func(ctx context.Context, _ onceward.Event[order]) error {
		_, err := countFromOutside(ctx)
		return err
	}
	t.Run("two events", mistake{wrong: onPlaced(receipt, wrong), right: onPlaced(receipt, countOrders), scenario: twoOrders, says: says}.check)
	t.Run("two requests", mistake{
		wrong: onPost(countFromOutside), right: onPost(nextNumber), says: says,
		scenario: func(t testing.TB, w *oncetest.World) {
			for n := range 2 {
				onePost(t, w)
				w.Call("GET", "/api/absent", nil)
				if got := oncetest.Get[counter](w, totals, "orders").N; got != n+1 {
					t.Fatalf("counted %d", got)
				}
			}
		},
	}.check)
	afterFanOut := func(subscriber orderHandler) func() *runtime.App {
		return appOf(func(app *runtime.App) {
			runtime.OnEvent(app, "Accept", placed, receipt, func(ctx context.Context, _ onceward.Event[order]) error { return fanOut(ctx, "a", "b") })
			runtime.OnEvent(app, "Count", accepted, receipt, subscriber)
		})
	}
	t.Run("two events that the app published", mistake{wrong: afterFanOut(wrong), right: afterFanOut(countOrders), scenario: oneOrder, says: says}.check)
}

func TestAReadInOneCommitAndAWriteInTheNext(t *testing.T) {
	mistake{
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			seen, _, err := onceward.CommitResult(ctx, totals, "read", func(tx *onceward.Tx) (c counter, err error) {
				tx.Put(e.Data.ID, e.Data)
				return c, orZero(tx.Get("orders", &c))
			})
			if err != nil {
				return err
			}
			return put(ctx, totals, "write", "orders", counter{seen.N + 1})
		}),
		right: onPlaced(receipt, countOrders), scenario: thenWant(twoOrders, "orders", counter{2}),
		says: []string{"has n=1, want n=2", "they pass in either order", "in one commit"},
	}.check(t)
}

// secondNeedsFirst counts order o1, and gives o2 to tooEarly unless o1 has been counted.
func secondNeedsFirst(tooEarly error) func() *runtime.App {
	return onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
		return commit(ctx, totals, func(tx *onceward.Tx) error {
			if e.Data.ID == "o2" && errors.Is(tx.Get("orders", new(counter)), onceward.ErrNotFound) {
				return tooEarly
			}
			_, err := add(tx, "orders")
			return err
		})
	})
}

func TestAHandlerThatDependsOnTheOrderOfEvents(t *testing.T) {
	t.Run("the older overwrites the newer", mistake{
		wrong: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return put(ctx, totals, "write", "latest", e.Data)
		}),
		right: onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				var last struct{ At time.Time }
				err := orZero(tx.Get("time", &last))
				if !e.Time.Before(last.At) {
					last.At = e.Time
					tx.Put("time", last)
					tx.Put("latest", e.Data)
				}
				return err
			})
		}),
		scenario: thenWant(twoOrders, "latest", order{"o2", 2}),
		says:     []string{"ran first; row stats/totals/latest has count=1 id=o1, want count=2 id=o2", "depends on the order of events", "time or version"},
	}.check)
	counted := thenWant(twoOrders, "orders", counter{2})
	t.Run("an early one is rejected", mistake{
		wrong: secondNeedsFirst(onceward.Reject(errTooSoon)), right: secondNeedsFirst(errTooSoon), scenario: counted,
		says: []string{"1 quarantined item in Accept, want 0", "depends on the order of events", "Return a plain error"},
	}.check)
	t.Run("an early one is ignored, under AnyOrder", mistake{
		wrong: secondNeedsFirst(nil), right: onPlaced(receipt, countOrders), scenario: counted,
		options: []oncetest.ExploreOption{oncetest.AnyOrder()}, says: []string{"has n=1, want n=2", "depends on the order of events"},
	}.check)
}

func TestOrdersThatRightlyEndDifferently(t *testing.T) {
	t.Run("the first takes the last seat", func(t *testing.T) {
		oncetest.Explore(t, onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if err := totals.Get(ctx, "seat", new(order)); !errors.Is(err, onceward.ErrNotFound) {
				return err // only a short cut, since the closure looks again
			}
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				if errors.Is(tx.Get("seat", new(order)), onceward.ErrNotFound) {
					tx.Put("seat", e.Data)
				}
				return nil
			})
		}), thenWant(twoOrders, "seat", order{"o1", 1}))
	})
	t.Run("two commits take numbers that no serial order gives", func(t *testing.T) {
		oncetest.Explore(t, onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			for _, name := range []string{"begun", "ended"} {
				_, err := onceward.Commit(ctx, totals, name, func(tx *onceward.Tx) error {
					n, err := add(tx, "sequence")
					tx.Put(e.Data.ID+name, counter{n})
					return err
				})
				if err != nil {
					return err
				}
			}
			return nil
		}), thenWant(twoOrders, "o1ended", counter{2}))
	})
}

func TestExploreRetriesAWebhookWhoseKeyIsElsewhere(t *testing.T) {
	examine := func(partition func() string) string {
		newApp := onRequest("POST /api/paid", receipt, func(w http.ResponseWriter, r *http.Request) {
			if put(r.Context(), orders.Partition(partition()), "write", "paid", counter{1}) != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}, runtime.IdempotencyKey(func(r *http.Request) string { return r.Header.Get("Webhook-Id") }))
		return oncetest.Examine(t, newApp, func(_ testing.TB, w *oncetest.World) {
			w.CallWithKey("", "POST", "/api/paid", nil, oncetest.Header("Webhook-Id", "w1")).Want(http.StatusOK)
		}).Failure
	}
	if failure := examine(func() string { return "o1" }); failure != "" {
		t.Errorf("the right handler failed: %s", failure)
	}
	if examine(rand.Text) == "" {
		t.Error("a random partition was not caught")
	}
}
