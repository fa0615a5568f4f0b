package oncetest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// The handlers here are right, in ways that a plain comparison with the clean run would take for wrong.

func TestClocksAndRandomValuesInsideACommit(t *testing.T) {
	oncetest.Explore(t, onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
		return commit(ctx, orders.Partition("all"), func(tx *onceward.Tx) error {
			now := time.Now()
			tx.Put(fmt.Sprint(now.UnixNano(), e.ID), struct{ At time.Time }{now})
			tx.Put(rand.Text(), struct {
				Text string
				Seen map[string]int64
			}{now.Format(time.Kitchen), map[string]int64{rand.Text(): now.UnixMilli()}})
			accepted.Publish(tx, order{ID: rand.Text()}, onceward.Subject(now.String()))
			return nil
		})
	}), func(t testing.TB, w *oncetest.World) {
		twoOrders(t, w)
		want(t, "rows and events", []int{len(w.Keys(orders.Partition("all"))), len(oncetest.Published(w, accepted))}, 4, 2)
	})
}

func TestABlobWrittenTwiceChangesNoLaterIDOrETag(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Export", placed, converges, func(ctx context.Context, e onceward.Event[order]) error {
			store, _ := onceward.Blobs(ctx)
			return store.Put(ctx, "exports", e.ID, strings.NewReader(e.Data.ID))
		})
		runtime.OnEvent(app, "Index", onceward.BlobCreated, receipt, func(ctx context.Context, e onceward.Event[onceward.Blob]) error {
			return put(ctx, totals, "write", e.ID, e.Data)
		}, runtime.Subject("/blobServices/default/containers/uploads/", ""))
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		twoOrders(t, w)
		w.PutBlob("uploads", "a", nil)
		want(t, "exports and indexed blobs", []int{len(w.Blobs("exports")), len(w.Keys(totals))}, 2, 1)
	})
}

func TestWhatATailDoesMayBeLost(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Accept", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			tail, err := save(ctx, e.Data.ID, e.Data)
			tail.Do("count", "a count is low", func(ctx context.Context) error { return count(ctx, "orders") })
			tail.Detach("trim", "an old row stays", func(ctx context.Context) error {
				return commit(ctx, orders.Partition("o1"), func(tx *onceward.Tx) error {
					tx.Delete("draft")
					accepted.Publish(tx, e.Data)
					return nil
				})
			})
			return err
		})
		runtime.OnEvent(app, "Thank", accepted, receipt, func(ctx context.Context, _ onceward.Event[order]) error {
			return count(ctx, "thanks")
		})
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Put(orders.Partition("o1"), "draft", order{})
		oneOrder(t, w)
		if first := oncetest.Published(w, accepted)[0]; first.Data.ID != "o1" { // panics when the tail is lost
			t.Errorf("accepted %v", first)
		}
		oncetest.Send(w, placed, order{ID: "o2"})
	})
}

var errTooSoon = errors.New("too soon")

// limited counts a post, unless the last was under five seconds ago.
func limited(tx *onceward.Tx) error {
	var last struct{ At time.Time }
	if err := orZero(tx.Get("last", &last)); err != nil {
		return err
	}
	if time.Since(last.At) < 5*time.Second {
		return errTooSoon
	}
	last.At = time.Now()
	tx.Put("last", last)
	_, err := add(tx, "posts")
	return err
}

func TestARateLimitThatLapsesDuringRecovery(t *testing.T) {
	newApp := onRequest("POST /api/posts", receipt, func(w http.ResponseWriter, r *http.Request) {
		if err := commit(r.Context(), totals, limited); errors.Is(err, errTooSoon) {
			w.WriteHeader(http.StatusTooManyRequests)
		} else if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	oncetest.Explore(t, newApp, func(_ testing.TB, w *oncetest.World) {
		w.Call("POST", "/api/posts", nil).Want(http.StatusOK)
		w.Call("POST", "/api/posts", nil).Want(http.StatusTooManyRequests)
		w.Advance(5 * time.Second)
		w.Call("POST", "/api/posts", nil).Want(http.StatusOK)
	})
}

func scheduleFollowUp(ctx context.Context, e onceward.Event[order]) error {
	return commit(ctx, totals, func(tx *onceward.Tx) error {
		followUp.Schedule(tx, time.Now().Add(time.Hour), e.Data)
		return nil
	})
}

func withJob(declared idempotency.Declaration, run func(context.Context, onceward.Job[order]) error) func() *runtime.App {
	return appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Accept", placed, receipt, scheduleFollowUp)
		runtime.OnJob(app, "FollowUp", followUp, declared, run)
	})
}

var racingJobs = withJob(leased, func(ctx context.Context, job onceward.Job[order]) error {
	err := commit(ctx, job.Partition, func(tx *onceward.Tx) error {
		if err := limited(tx); err != nil {
			return err
		}
		tx.Put("latest", job.Data)
		job.Finish(tx, "posted")
		return nil
	})
	if errors.Is(err, errTooSoon) {
		return onceward.Snooze(5 * time.Second)
	}
	return err
})

func twoJobs(t testing.TB, w *oncetest.World) {
	twoOrders(t, w)
	w.Advance(time.Hour + 5*time.Second)
	want(t, "posts", oncetest.Rows[counter](w, totals, "posts"), counter{2})
}

func TestJobsThatSnoozeAndOvertakeEachOther(t *testing.T) { oncetest.Explore(t, racingJobs, twoJobs) }

func TestAJobThatSchedulesTheNext(t *testing.T) {
	newApp := withJob(leased, func(ctx context.Context, job onceward.Job[order]) error {
		return commit(ctx, job.Partition, func(tx *onceward.Tx) error {
			followUp.Schedule(tx, time.Now().Add(time.Minute), job.Data)
			job.Finish(tx, "ticked")
			_, err := add(tx, "ticks")
			return err
		})
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oneOrder(t, w)
		w.Advance(time.Hour + time.Minute)
		want(t, "ticks", oncetest.Rows[counter](w, totals, "ticks"), counter{2})
	})
}

func fanOut(ctx context.Context, users ...string) error {
	return onceward.Each(ctx, users, func(user string) string { return user }, func(ctx context.Context, user string) error {
		return commit(ctx, orders.Partition(user), func(tx *onceward.Tx) error {
			accepted.Publish(tx, order{ID: user})
			_, err := add(tx, "bell")
			return err
		})
	})
}

func TestSequenceNumbersThatAFaultDealsOutDifferently(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Accept", placed, receipt, func(ctx context.Context, _ onceward.Event[order]) error {
			return fanOut(ctx, "a", "b", "c")
		})
		runtime.OnEvent(app, "Number", accepted, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				n, err := add(tx, "sequence")
				tx.Put(e.Data.ID, counter{n})
				return err
			})
		})
	})
	oncetest.Explore(t, newApp, thenWant(oneOrder, "sequence", counter{3}))
}

func TestAnAnswerThatListsEachItem(t *testing.T) {
	newApp := onRequest("POST /api/forwards", receipt, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, fanOut(r.Context(), "a", "b"))
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Call("POST", "/api/forwards", nil).Want(http.StatusOK)
		want(t, "events", []int{len(oncetest.Published(w, accepted))}, 2)
	})
}

func TestEachDeclarationGetsItsOwnPromise(t *testing.T) {
	justEmail := func(ctx context.Context, e onceward.Event[order]) error { return email(ctx, e.Data) }
	for _, declared := range []idempotency.Declaration{converges, leased, singleShot} {
		t.Run(declared.String(), func(t *testing.T) {
			report := oncetest.Examine(t, onPlaced(declared, justEmail), oneOrder)
			if report.Failure != "" || (report.Stranded > 0) != (declared == singleShot) {
				t.Errorf("%d runs left it stranded; %s", report.Stranded, report.Failure)
			}
		})
	}
	t.Run("Unsafe", func(t *testing.T) {
		oncetest.Explore(t, appOf(func(app *runtime.App) {
			runtime.OnEvent(app, "Accept", placed, receipt, saveAndAccept)
			runtime.OnEvent(app, "Email", accepted, idempotency.Unsafe("under test"), justEmail)
		}), oneOrder)
	})
}

// From the commit that schedules the job to the one that finishes it, a fault
// leaves the effect done once, or listed as stranded and done at most once.
func TestOnceInAJobIsDoneOrStranded(t *testing.T) {
	newApp := withJob(leased, func(ctx context.Context, job onceward.Job[order]) error {
		if err := emailOnce(ctx, job.Data); err != nil {
			return err
		}
		return commit(ctx, job.Partition, func(tx *onceward.Tx) error {
			tx.Put("sent", job.Data)
			job.Finish(tx, "sent")
			return nil
		})
	})
	ends := map[string]int{}
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oneOrder(t, w)
		w.Advance(time.Hour)
		sent, stranded := len(oncetest.Effects[order](w, "email")), w.Stranded()
		if len(stranded) > 0 && sent > 0 {
			w.ResolveHappened(stranded[0], true)
		} else if len(stranded) > 0 {
			w.ResolveNotHappened(stranded[0])
		}
		w.Settle()
		ends[fmt.Sprintf("sent %d, stranded %d; in the end sent %d, rows %v", sent, len(stranded), len(oncetest.Effects[order](w, "email")), w.Keys(totals))]++
	})
	for _, want := range []string{"sent 1, stranded 0", "sent 1, stranded 1", "sent 0, stranded 1"} {
		if want += "; in the end sent 1, rows [sent]"; ends[want] == 0 {
			t.Errorf("no run ended with: %s", want)
		}
	}
	if len(ends) != 3 {
		t.Errorf("the runs ended in other ways too: %v", ends)
	}
}

func TestAnOutageInTheScenario(t *testing.T) {
	oncetest.Explore(t, onPlaced(receipt, saveAndAccept), func(t testing.TB, w *oncetest.World) {
		mend := w.Break("publish")
		oneOrder(t, w)
		w.Advance(time.Minute)
		during := len(oncetest.Published(w, accepted))
		mend()
		w.Settle()
		want(t, "events during the outage and after it", []int{during, len(oncetest.Published(w, accepted))}, 0, 1)
	})
}

func TestQueuesAndTimers(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnQueue(app, "Count", "orders", receipt, func(ctx context.Context, o order) error { return count(ctx, o.ID) })
		runtime.OnTimer(app, "Purge", "0 0 * * * *", converges, func(ctx context.Context) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				tx.Delete("o1")
				return nil
			})
		})
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("orders", order{ID: "o1"})
		w.Enqueue("orders", `{"id":"o2"}`)
		w.Tick("Purge")
		want(t, "rows", w.Keys(totals), "o2")
	})
}

func TestIgnore(t *testing.T) {
	newApp := withJob(leased, func(ctx context.Context, job onceward.Job[order]) error {
		return put(ctx, job.Partition, "write", "attempt", counter{job.Attempt})
	})
	scenario := func(t testing.TB, w *oncetest.World) {
		oneOrder(t, w)
		w.Advance(time.Hour)
	}
	if story := oncetest.Examine(t, newApp, scenario).Shortest; !strings.HasSuffix(story, "has n=2, want n=1") {
		t.Errorf("without Ignore the story is %q", story)
	}
	oncetest.Explore(t, newApp, scenario, oncetest.Ignore("stats.n"))
}

func TestStepsAndStoriesAreTheSameEveryTime(t *testing.T) {
	wrong := onPlaced(converges, func(ctx context.Context, _ onceward.Event[order]) error { return fanOut(ctx, "b", "a") })
	first := oncetest.Examine(t, wrong, twoOrders)
	if len(first.Stories) == 0 {
		t.Fatal("no story")
	}
	for _, options := range [][]oncetest.ExploreOption{nil, {oncetest.Parallel()}} {
		again := oncetest.Examine(t, wrong, twoOrders, options...)
		want(t, "steps", again.Steps, first.Steps...)
		want(t, "stories", again.Stories, first.Stories...)
	}
}
