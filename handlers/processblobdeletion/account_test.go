package processblobdeletion_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/apptest"
	"github.com/onceward/onceward/internal/config/services"
)

// account is a container with versioning on, which Azurite does not implement.
type account struct {
	blobs.Store
	pageSize  int
	failures  map[string]error // by name
	afterList func()

	mu      sync.Mutex
	entries map[string]blobs.Info // by place
	writes  int
}

// place sorts a blob's versions before the blob, and both before any longer name.
func place(name, versionID string) string { return name + "\x00" + versionID + "~" }

func startAccount(t testing.TB, pageSize int) (*apptest.Host, *account) {
	a := &account{pageSize: pageSize, entries: map[string]blobs.Info{}, failures: map[string]error{}, afterList: func() {}}
	return apptest.Start(t, func(s *services.Services) { s.Blobs = a }, apptest.SQLite(t)), a
}

func (a *account) write(at time.Time, names ...string) (etag string) {
	for _, name := range names {
		a.demote(name)
		a.writes++
		etag = fmt.Sprintf("%06d", a.writes)
		a.entries[place(name, "")] = blobs.Info{Name: name, ETag: etag, Modified: at.Truncate(time.Second)}
	}
	return etag
}

func (a *account) demote(name string) {
	if blob, ok := a.entries[place(name, "")]; ok {
		delete(a.entries, place(name, ""))
		blob.VersionID = blob.ETag
		a.entries[place(name, blob.VersionID)] = blob
	}
}

// left returns the name of everything that can still be downloaded.
func (a *account) left() (names []string) {
	for _, blob := range a.entries {
		names = append(names, blob.Name)
	}
	slices.Sort(names)
	return names
}

func (a *account) List(_ context.Context, _ string, q blobs.Query) (page blobs.Page, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.afterList()
	var places []string
	for at, blob := range a.entries {
		if at >= q.Marker && strings.HasPrefix(blob.Name, q.Prefix) && (q.Versions || blob.VersionID == "") {
			places = append(places, at)
		}
	}
	slices.Sort(places)
	if size := min(q.PageSize(), a.pageSize); len(places) > size {
		places, page.Next = places[:size], places[size]
	}
	for _, at := range places {
		page.Blobs = append(page.Blobs, a.entries[at])
	}
	return page, nil
}

func (a *account) Delete(_ context.Context, _ string, targets []blobs.Target) ([]error, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	outcomes := make([]error, len(targets))
	for i, t := range targets {
		switch blob, ok := a.entries[place(t.Name, t.VersionID)]; {
		case !ok:
		case a.failures[t.Name] != nil:
			outcomes[i] = a.failures[t.Name]
		case !t.Matches(blob):
			outcomes[i] = blobs.ErrChanged
		case t.VersionID == "":
			a.demote(t.Name)
		default:
			delete(a.entries, place(t.Name, t.VersionID))
		}
	}
	return outcomes, nil
}

func request(t testing.TB, d chat.BlobDeletion) event.Event {
	d.Container = container
	return apptest.Event(t, chat.BlobDeletionRequested, d)
}

func reported(t testing.TB, events []event.Event) (names []string) {
	for _, ev := range events {
		if ev.Type == string(chat.BlobsKept) {
			var report chat.KeptBlobs
			apptest.Must(t, json.Unmarshal(ev.Data, &report))
			for _, kept := range report.Blobs {
				names = append(names, kept.Name)
			}
		}
	}
	return names
}

var hourAgo = time.Now().Add(-time.Hour).Truncate(time.Second)

func TestVersionsGoToo(t *testing.T) {
	names := append(apptest.Names("r1/é", 5), "r1/è", "r1/leased", "r1/rewritten")
	for mode, d := range map[string]chat.BlobDeletion{"names": {Names: names}, "prefix": {Prefix: "r1/"}} {
		for _, pageSize := range []int{2, blobs.MaxPage} {
			t.Run(fmt.Sprint(mode, pageSize), func(t *testing.T) {
				h, a := startAccount(t, pageSize)
				a.write(hourAgo, "r1/leased", "r2/other", "r2/other")
				for range 3 {
					a.write(hourAgo, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "r1/leased" })...)
				}
				a.write(hourAgo.Add(2*time.Minute), "r1/rewritten", "r1/rewritten")
				a.failures["r1/leased"] = blobs.ErrProtected

				ev := request(t, d)
				ev.Time = hourAgo.Add(time.Minute)
				h.Deliver(ev)
				apptest.Equal(t, "the lease is reported", slices.Contains(reported(t, h.Drain()), "r1/leased"), true)
				apptest.Equal(t, "left", a.left(), []string{"r1/leased", "r1/rewritten", "r1/rewritten", "r2/other", "r2/other"})
			})
		}
	}
}

func TestOverwriteAfterTheListingSurvives(t *testing.T) {
	for name, c := range map[string]struct{ written, cutOff, rewritten time.Time }{
		"past cut-off":   {hourAgo, hourAgo.Add(time.Minute), time.Now()},
		"future cut-off": {hourAgo, time.Now().Add(time.Hour), hourAgo},
	} {
		h, a := startAccount(t, blobs.MaxPage)
		a.write(c.written, "r1/a")
		a.afterList = sync.OnceFunc(func() { a.write(c.rewritten, "r1/a") })
		h.Deliver(request(t, chat.BlobDeletion{Prefix: "r1/", CreatedBefore: c.cutOff}))
		_, survives := a.entries[place("r1/a", "")]
		apptest.Equal(t, name, survives, true)
	}
}

func TestETagMakesTheCutOffsSecondExact(t *testing.T) {
	h, a := startAccount(t, blobs.MaxPage)
	etags := map[string]string{"r1/same": a.write(hourAgo, "r1/same"), "r1/rewritten": a.write(hourAgo, "r1/rewritten")}
	a.write(hourAgo, "r1/rewritten")
	h.Deliver(request(t, chat.BlobDeletion{Names: []string{"r1/same", "r1/rewritten"}, ETags: etags, CreatedBefore: hourAgo}))
	apptest.Equal(t, "left", a.left(), []string{"r1/rewritten"})
}

func TestFailingBlobHoldsUpNoPage(t *testing.T) {
	h, a := startAccount(t, 2)
	a.write(hourAgo, apptest.Names("r1/", 6)...)
	a.failures["r1/00000"] = errors.New("the server is busy")
	h.Deliver(request(t, chat.BlobDeletion{Prefix: "r1/"}))
	var retried []event.Event
	for events := h.Take(); len(events) > 0; events = h.Take() {
		for _, ev := range events {
			if h.Invoke("ProcessBlobDeletion", &ev) != http.StatusOK {
				retried = append(retried, ev)
			}
		}
	}
	apptest.Equal(t, "left", a.left(), []string{"r1/00000"})
	clear(a.failures)
	h.Deliver(retried[0])
	apptest.Equal(t, "left after the retry", a.left(), nil)
}

// slowAccount takes its time over each blob, and gives up when its context ends.
type slowAccount struct {
	*account
	perBlob time.Duration
}

func (a slowAccount) Delete(ctx context.Context, container string, targets []blobs.Target) ([]error, error) {
	if time.Sleep(time.Duration(len(targets)) * a.perBlob); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return a.account.Delete(ctx, container, targets)
}

func TestSlowStorageContinuesInJobsBeforeTheDeadline(t *testing.T) {
	for perBlob, jobs := range map[time.Duration]int{time.Millisecond: 0, 6 * time.Millisecond: 1, 32 * time.Millisecond: 2} {
		synctest.Test(t, func(t *testing.T) {
			a := &account{pageSize: blobs.MaxPage, entries: map[string]blobs.Info{}, afterList: func() {}}
			a.write(time.Now().Add(-time.Hour), apptest.Names("r1/", blobs.MaxPage+1)...)
			a.write(time.Now().Add(time.Second), "r1/newer") // which each job has to spare
			h := apptest.Start(t, func(s *services.Services) { s.Blobs = slowAccount{a, perBlob} }, apptest.SQLite(t))
			h.Deliver(request(t, chat.BlobDeletion{Prefix: "r1/"}))
			apptest.Equal(t, fmt.Sprint("jobs at ", perBlob), len(h.Drain()), jobs)
			apptest.Equal(t, "left", a.left(), []string{"r1/newer"})
		})
	}
}

func TestLongListsAreChunked(t *testing.T) {
	for prefix, n := range map[string]int{"r1/": 10_001, strings.Repeat("n", 250): 5_001} {
		h, a := startAccount(t, blobs.MaxPage)
		names := apptest.Names(prefix, n)
		a.write(hourAgo, names...)
		listings := 0
		a.afterList = func() { listings++ }
		h.Deliver(request(t, chat.BlobDeletion{Names: names}))
		if events := h.Drain(); len(events) < 2 || listings > 10 || len(a.entries) > 0 {
			t.Errorf("%d names made %d events and %d listings, and %d blobs are left", n, len(events), listings, len(a.entries))
		}
	}
}
