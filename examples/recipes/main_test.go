package main

import (
	"fmt"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
)

func want[T any](t testing.TB, got T, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func published[T any](w *oncetest.World, eventType onceward.EventType[T]) (data []T) {
	for _, e := range oncetest.Published(w, eventType) {
		data = append(data, e.Data)
	}
	return data
}

func TestScanPagesThroughEveryAccount(t *testing.T) {
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		for i := range 150 {
			oncetest.Send(w, Credited, Credit{Account: fmt.Sprint("a/", i), Cents: i})
		}
		all, sizes := map[string]int{}, []int{}
		for after, more := "", true; more; more = after != "" {
			page := oncetest.Decode[BalancePage](w.Call("GET", "/api/balances?after="+after, nil).Want(http.StatusOK))
			maps.Copy(all, page.Cents)
			after, sizes = page.Next, append(sizes, len(page.Cents))
		}
		want(t, []any{sizes, len(all), all["a/149"]}, "[[100 50 0] 150 149]")
	})
}

func TestNewestCommentComesFirst(t *testing.T) {
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		for _, minutes := range []time.Duration{2, 1, 3} {
			oncetest.Send(w, Commented, Comment{"p", fmt.Sprint(int(minutes))}, oncetest.Time(time.Now().Add(-minutes*time.Minute)))
		}
		want(t, oncetest.Decode[[]Comment](w.Call("GET", "/api/posts/p/comments", nil)), "[{p 1} {p 2} {p 3}]")
	})
}

func TestMessageIsForwardedOnce(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("scans", Parcel{"1"})
		want(t, published(w, ParcelScanned), "[{1}]")
	}, oncetest.Parallel())
}

func TestOldAndNewCreditsBothCount(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, onceward.EventType[oldCredit](Credited), oldCredit{Account: "a", Euros: 7})
		oncetest.Send(w, Credited, Credit{Account: "a", Cents: 5})
		want(t, oncetest.Decode[BalancePage](w.Call("GET", "/api/balances", nil)).Cents, "map[a:705]")
	}, oncetest.Parallel())
}

func TestBurstOfEditsIsAnnouncedOnce(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, Edited, Edit{"d", 1, "first"})
		oncetest.Send(w, Edited, Edit{"d", 2, "last"})
		w.Advance(time.Hour)
		want(t, published(w, Settled), "[{d 2 last}]")
	}, oncetest.Parallel())
}

func TestDigestComesEachLocalMorningUntilTheReaderLeaves(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, Subscribed, Subscription{Reader: "r", Schedule: "30 7 * * *", Zone: "Asia/Tokyo"})
		w.Advance(48 * time.Hour)
		oncetest.Send(w, Left, "r")
		w.Advance(48 * time.Hour)
		want(t, published(w, DigestDue), "[{r 2000-01-02} {r 2000-01-03}]")
	}, oncetest.Parallel())
}

func TestTrialStartsOnce(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		for _, started := range []string{"true", "false"} {
			want(t, oncetest.Decode[bool](w.Call("POST", "/api/customers/c/trial", nil)), started)
		}
		w.Advance(15 * 24 * time.Hour)
		want(t, published(w, TrialEnded), "[c]")
	}, oncetest.Parallel())
}

func TestBusyHostWaitsAndDelaysNoOther(t *testing.T) {
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		for _, page := range []Page{{"a", "1"}, {"a", "2"}, {"a", "3"}, {"b", "1"}} {
			oncetest.Send(w, PageFound, page)
		}
		w.Advance(50 * time.Second)
		want(t, published(w, PageCrawled), "[{a 1} {a 2} {b 1}]")
		w.Advance(time.Minute)
		want(t, published(w, PageCrawled), "[{a 1} {a 2} {b 1} {a 3}]")
	})
}

func TestMiddlewareWrapsEveryFunction(t *testing.T) {
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		want(t, w.Call("GET", "/api/balances", nil).Header.Get("Cache-Control"), "no-store")
	})
}
