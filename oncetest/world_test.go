package oncetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

func want[T comparable](t testing.TB, what string, got []T, wanted ...T) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Errorf("%s: %v, want %v", what, got, wanted)
	}
}

func TestEventsAreRoutedByFilterAndDeduplicatedByID(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Europe", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				tx.Put(e.ID, e.Data)
				tx.Broadcast("europe", e.DataVersion+e.Time.Format(" 2006"))
				accepted.Publish(tx, e.Data, onceward.Subject(e.Subject))
				return nil
			})
		}, runtime.Subject("/eu/", ""))
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		start := time.Now()
		for range 2 {
			oncetest.Send(w, placed, order{ID: "o1"}, oncetest.ID("e1"), oncetest.Subject("/EU/fr"),
				oncetest.DataVersion("2"), oncetest.Time(start.AddDate(-1, 0, 0)))
		}
		oncetest.Send(w, placed, order{ID: "o2"}, oncetest.Subject("/us/ny"))
		w.SendRaw(`{"id":"e3","eventType":"order.placed","subject":"/eu/de","dataVersion":"1","eventTime":"2020-01-01T00:00:00Z","data":{"id":"o3"}}`)

		want(t, "rows", oncetest.Rows[order](w, totals, "e"), order{ID: "o1"}, order{ID: "o3"})
		want(t, "broadcasts", oncetest.Broadcasts[string](w, "europe"), "2 1999", "1 2020")
		if events := oncetest.Published(w, accepted); len(events) != 2 || events[1].Subject != "/eu/de" {
			t.Errorf("published %v", events)
		}
		if !slices.ContainsFunc(w.Logs(), func(l oncetest.Log) bool {
			return strings.HasPrefix(l.Message, "duplicate") && l.Fields["event"] == "e1" && l.Level == "info"
		}) {
			t.Errorf("no duplicate in the log: %v", w.Logs())
		}
		if took := time.Since(start); took != 0 {
			t.Errorf("the actions took %s", took)
		}
	})
}

func TestAFailingEventIsRetriedDeadLetteredReplayedAndQuarantined(t *testing.T) {
	var tries []time.Time
	newApp := onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
		tries = append(tries, time.Now())
		return stablePartition(ctx, e)
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		mend := w.Break(`commit "save"`)
		oneOrder(t, w)
		w.Settle()
		if len(tries) != 5+8 || tries[1].Sub(tries[0]) != 10*time.Second {
			t.Fatalf("tried at %v, want 5 deliveries and 8 replays", tries)
		}
		held := w.Quarantined()
		if len(held) != 1 || held[0].Function != "Accept" || held[0].Type != string(placed) || held[0].Attempts != 8 {
			t.Fatalf("quarantined %+v", held)
		}
		mend()
		w.Retry(held[0])
		if len(tries) != 14 || len(w.Quarantined()) != 0 {
			t.Errorf("after a retry: %d tries, and quarantined %+v", len(tries), w.Quarantined())
		}
	})
}

func TestPoisonIsQuarantinedAtOnce(t *testing.T) {
	oncetest.Run(t, onPlaced(receipt, stablePartition), func(t testing.TB, w *oncetest.World) {
		w.Deliver("Accept", `{"id":"e1","type":"order.placed","data":{"count":"many"}}`)
		if held := w.Quarantined(); len(held) != 1 || held[0].EventID != "e1" || !strings.Contains(held[0].Reason, "undecodable") {
			t.Errorf("quarantined %+v", held)
		}
	})
}

func TestAJobRunsAtItsTimeAndReceiptsExpire(t *testing.T) {
	newApp := withJob(leased, func(ctx context.Context, _ onceward.Job[order]) error { return count(ctx, "runs") })
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		runs := func() []counter { return oncetest.Rows[counter](w, totals, "") }
		oncetest.Send(w, placed, order{}, oncetest.ID("e1"))
		w.Settle()
		w.Advance(time.Hour - time.Millisecond)
		want(t, "just before", runs())
		w.Advance(time.Millisecond)
		want(t, "on time", runs(), counter{1})

		for _, after := range []struct{ days, runs int }{{30, 1}, {365, 2}} {
			w.Advance(time.Duration(after.days) * 24 * time.Hour)
			oncetest.Send(w, placed, order{}, oncetest.ID("e1"))
			w.Advance(time.Hour)
			want(t, fmt.Sprint("the same id after ", after.days, " days"), runs(), counter{after.runs})
		}
	})
}

func TestHTTPKeys(t *testing.T) {
	newApp := onRequest("POST /api/count", receipt, func(w http.ResponseWriter, r *http.Request) {
		n, _, _ := onceward.CommitResult(r.Context(), totals, "count", func(tx *onceward.Tx) (int, error) { return add(tx, "n") })
		fmt.Fprintf(w, `{"n":%d}`, n)
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		var got []counter
		for _, key := range []string{"k", "k", "", ""} {
			got = append(got, oncetest.Decode[counter](w.CallWithKey(key, "POST", "/api/count", nil).Want(http.StatusOK)))
		}
		want(t, "answers", got, counter{1}, counter{1}, counter{2}, counter{3})
		w.CallWithKey("k", "POST", "/api/count", order{}).Want(http.StatusUnprocessableEntity)
		w.Call("GET", "/api/absent", nil).Want(http.StatusNotFound)
	})
}

func TestACallTakesHeaders(t *testing.T) {
	newApp := onRequest("POST /api/echo", converges, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"), ", ", r.Header.Get("Content-Type"))
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		got := w.Call("POST", "/api/echo", "a=1", oncetest.Header("authorization", "Bearer ann"), oncetest.Header("Content-Type", "text/plain"))
		want(t, "the headers", []string{got.Body}, "Bearer ann, text/plain")
	})
}

func TestAHandlerThatHangsRunsOutOfTime(t *testing.T) {
	newApp := onRequest("GET /api/hang", converges, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
	oncetest.Run(t, newApp, func(_ testing.TB, w *oncetest.World) {
		w.Call("GET", "/api/hang", nil).Want(http.StatusServiceUnavailable)
	})
}

func TestBlobsRaiseEvents(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Mirror", onceward.BlobCreated, converges, func(ctx context.Context, e onceward.Event[onceward.Blob]) error {
			store, _ := onceward.Blobs(ctx)
			_, name, _ := onceward.BlobPath(e.Subject)
			content, _, err := store.Open(ctx, "files", name)
			if errors.Is(err, blobs.ErrNotFound) {
				_, err = store.Delete(ctx, "copies", []blobs.Target{{Name: name}})
				return err
			} else if err != nil {
				return err
			}
			defer content.Close()
			return store.Put(ctx, "copies", name, content)
		}, runtime.Also(onceward.BlobDeleted), runtime.Subject("/blobServices/default/containers/files/", ""))
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.PutBlob("files", "a", []byte("first"))
		w.PutBlob("files", "b", []byte("second"))
		w.DeleteBlob("files", "a")
		want(t, "copies", w.Blobs("copies"), "b")
		if content, _ := w.Blob("copies", "b"); string(content) != "second" {
			t.Errorf("the copy holds %q", content)
		}
	})
}

func TestFakeAPI(t *testing.T) {
	post := func(withKey bool) func() *runtime.App {
		return onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
			key := ""
			if withKey {
				key = onceward.StableID(ctx, "ship")
			}
			_, err := callAPI(ctx, http.MethodPost, key, e.Data.ID)
			return err
		})
	}
	scenario := func(t testing.TB, w *oncetest.World) {
		var shipped []string
		w.Fake("api.test", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			body, _ := io.ReadAll(r.Body)
			shipped = append(shipped, string(body))
		}))
		oneOrder(t, w)
		want(t, "shipped", shipped, "o1")
	}
	oncetest.Explore(t, post(true), scenario)
	wantStory(t, post(false), scenario, `died after step 1, POST api.test; redelivered; 2 "POST api.test" requests, want 1`)
}

func TestEffectsNeedAHandlersContext(t *testing.T) {
	if err := oncetest.Effect(t.Context(), "email", nil); err == nil || !strings.Contains(err.Error(), "handler's own") {
		t.Errorf("got %v", err)
	}
}

func TestTheExample(t *testing.T) {
	oncetest.Explore(t, testApp, signUpTwice)
}
