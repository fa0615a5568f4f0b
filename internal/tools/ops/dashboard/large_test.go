package dashboard_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

var quarantineSize = flag.Int("events", 100_000, "how many events BenchmarkPages quarantines")

var stockApp = manifest.Manifest{Functions: []manifest.Function{{Name: "ReserveStock", Trigger: manifest.Event, Declaration: "Receipt"}}}

const counting = `id="counting"`

// site is the dashboard of a store that no app is running on.
type site struct {
	t testing.TB
	http.Handler
}

// quarantined returns a site with that many events in quarantine, a tenth of them for a second cause.
func quarantined(t testing.TB, rows store.Store, n int) site {
	on := &services.Services{Store: rows}
	o := operator.New(on, stockApp)
	var seeding errgroup.Group
	seeding.SetLimit(256)
	for i, order := range optest.Orders("order", n) {
		seeding.Go(func() error {
			cause := fmt.Errorf("order %s has no known warehouse", order)
			if i%10 == 0 {
				cause = fmt.Errorf("reserve %s: status 503", order)
			}
			raw := fmt.Appendf(nil, `{"id":%[1]q,"source":"/shop","type":"order.placed","data":{"order":%[1]q}}`, order)
			return o.Engine.Tasks.Quarantine(t.Context(), work.Call{ID: order, Log: zap.NewNop()}, "ReserveStock", raw, cause)
		})
	}
	must(t, seeding.Wait())
	must(t, o.Close())
	return site{t, dashboard.New(on, "a test", func(context.Context) (manifest.Manifest, error) { return stockApp, nil })}
}

func (s site) get(path string) string {
	w := httptest.NewRecorder()
	if s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://127.0.0.1"+path, nil)); w.Code != http.StatusOK {
		s.t.Fatalf("%s: %d: %s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

// post sends a form, and returns the address that it leads to.
func (s site) post(path string, form url.Values) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://127.0.0.1"+path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	s.ServeHTTP(w, r)
	return w.Header().Get("Location")
}

func (s site) shows(path string, words ...string) string {
	s.t.Helper()
	page := s.get(path)
	for _, want := range words {
		if !strings.Contains(page, want) {
			s.t.Fatalf("%s has no %q:\n%.3000s", path, want, page)
		}
	}
	return page
}

func field(page, name string) string {
	return regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(page)[1]
}

// slow takes a millisecond for each row of a range.
type slow struct{ store.Store }

func (s slow) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for row, err := range s.Store.Range(ctx, p, r) {
			if time.Sleep(time.Millisecond); !yield(row, err) {
				return
			}
		}
	}
}

func TestALargeQuarantineIsCountedInTheBackground(t *testing.T) {
	testenv.Bulk(t)
	synctest.Test(t, func(t *testing.T) {
		s := quarantined(t, slow{memory.New()}, 2500)
		s.shows("/quarantine", counting, `http-equiv="refresh"`)
		s.shows("/jobs?id=order-3499", counting) // a search that has not ended must not give up
		time.Sleep(5 * time.Second)

		began := time.Now()
		page := s.shows("/quarantine", "Counted at", "2,250", "250", "status 503")
		s.shows("/jobs?page=50", "2,451–2,500 of 2,500", `rel="prev"`)
		s.shows("/jobs?id=order-3499", "1–1 of 1<")
		s.shows("/jobs?id=STATUS+503", "1–50 of 250")
		s.shows("/job?id=order-3499", "Payload")
		if read := time.Since(began) / time.Millisecond; read > 0 || strings.Contains(page, counting) {
			t.Errorf("the pages waited for %d rows", read)
		}

		// A double click sends the form twice. Another tab has a form of its own.
		form := url.Values{"token": {field(page, "token")}, "group": {field(page, "group")}, "asof": {field(page, "asof")}}
		go s.post("/discard", form)
		s.shows(s.post("/discard", form), "Done: 2250 cancelled")
		form.Set("token", "another")
		s.shows(s.post("/discard", form), "already been replayed or discarded")
		time.Sleep(5 * time.Second)
		if page := s.shows("/quarantine", "status 503"); strings.Contains(page, "warehouse") {
			t.Error("what was discarded is still counted")
		}
		time.Sleep(time.Minute)
	})
}

// quarantine stores an event with an id and a note, as the app would.
func quarantine(t *testing.T, o *operator.Operator, id, note string) {
	raw := fmt.Appendf(nil, `{"id":%q,"source":"/shop","type":"order.placed","data":{"note":%q}}`, id, note)
	must(t, o.Engine.Tasks.Quarantine(t.Context(), work.Call{ID: id, Log: zap.NewNop()}, "ReserveStock", raw, errors.New("it is bad")))
}

func TestEachPageOfASearchMarksOnlyItsLooseMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := memory.New()
		o := operator.New(&services.Services{Store: rows}, stockApp)
		quarantine(t, o, "tea", "")
		for i := range 55 {
			quarantine(t, o, fmt.Sprint("whole-", i), "tea")
			quarantine(t, o, fmt.Sprint("part-", i), "teapot")
		}
		must(t, o.Close())
		s := quarantined(t, rows, 0)
		for page, want := range map[string]int{"1": 0, "2": 44, "3": 11} {
			text := textOf(s.settled("/jobs?id=tea&page=" + page))
			loose := regexp.MustCompile(`part-\d+ stored event; only part`).FindAllString(text, -1)
			if len(loose) != want || strings.Count(text, "only part") != want {
				t.Errorf("page %s should mark %d:\n%s", page, want, text)
			}
		}
	})
}

func TestASearchOfAnOldCountIsCorrectedByNewerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := slow{memory.New()}
		s := quarantined(t, rows, 2100)
		s.says("/jobs?id=order-1007", "1–1 of 1 ", "ReserveStock quarantined")

		o := operator.New(&services.Services{Store: rows}, stockApp) // It stands for a command, of which the dashboard hears nothing.
		for _, err := range o.Apply(t.Context(), operator.Filter{IDs: []string{"order-1007"}}, operator.Action{}) {
			must(t, err)
		}
		quarantine(t, o, "latecomer", "from Zanzibar")
		must(t, o.Close())
		s.says("/jobs?id=order-1007", "Counted at", "1–1 of 1 ", "ReserveStock pending")
		s.says("/jobs?id=zanzibar&page=2", "latecomer stored event")
	})
}

// stuttering gives each row of a range twice, as a listing may give a task that changes meanwhile.
type stuttering struct{ store.Store }

func (s stuttering) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for row, err := range s.Store.Range(ctx, p, r) {
			for range 2 {
				if !yield(row, err) {
					return
				}
			}
		}
	}
}

func TestATaskThatIsListedTwiceIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quarantined(t, stuttering{memory.New()}, 3).says("/jobs", "quarantined 3", "1–3 of 3")
	})
}

func TestAPageThatReloadsHasNoSearchBoxToWipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quarantined(t, slow{memory.New()}, 2100)
		reloading := s.shows("/jobs", counting, `http-equiv="refresh"`, `class="reloads"`)
		still := s.shows(s.linkOn(reloading, "Stop reloading, to type"), counting, `type="search"`)
		if strings.Contains(reloading, `type="search"`) || strings.Contains(still, `http-equiv="refresh"`) {
			t.Error("a page both reloads and takes text")
		}
		time.Sleep(5 * time.Second)
		list := s.shows(s.linkOn(still, "Reload the page"), "of 2,100")
		if strings.Index(list, `rel="next"`) > strings.Index(list, `id="jobs"`) {
			t.Error("the keyboard must pass the whole list to reach the pager")
		}
	})
}

func TestTheOutboxIsListedWholeWithItsOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := memory.New()
		s := quarantined(t, rows, 0)
		table := operator.New(&services.Services{Store: rows}, stockApp).Engine.DB.Table
		for i := range 601 { // the longer one has failed, the later its next try
			age := time.Duration(i) * time.Second
			w := layout.Wakeup{
				Lane: layout.OutboxLane.Name, ID: fmt.Sprint(i), Table: "orders", Partition: fmt.Sprint("age-", i),
				Since: time.Now().Add(-age), Due: time.Now().Add(age),
			}
			_, err := rows.Apply(t.Context(), table.Home(w), []store.Op{w.Upsert()})
			must(t, err)
		}
		s.says("/outbox", "1–50 of 601 Next", "orders/age-600 ")
		s.says("/", "601 in the outbox", "Something needs a person")
	})
}

func TestAStoreThatNoAppHasUsedIsNotCalledHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quarantined(t, memory.New(), 0).says("/", "No app has swept this store", "not:Nothing needs a person")
	})
}

func TestANoticeOfAPauseEndsWithThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quarantined(t, memory.New(), 0)
		function := url.Values{"function": {"ReserveStock"}}
		paused := s.post("/pause", function)
		s.says(paused, "is paused on every instance")
		resumed := s.post("/resume", function) // as in another tab
		s.says(paused, "not:is paused")
		s.says(resumed, "is running again")
		s.post("/pause", function)
		s.says(resumed, "not:is running again")
	})
}

// BenchmarkPages times each page over a large quarantine. It reports the slowest
// answer too, since a page may coincide with a new count. "first count" is the time
// from the dashboard's start until a search has read everything, which no page waits for.
func BenchmarkPages(b *testing.B) {
	for name, address := range map[string]func(testing.TB) string{
		"SQLite":     func(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "rows.db") },
		"PostgreSQL": testenv.Postgres,
	} {
		b.Run(name, func(b *testing.B) {
			rows, err := store.Open(address(b))
			must(b, err)
			defer rows.(io.Closer).Close()
			s, began := quarantined(b, rows, *quarantineSize), time.Now()
			var slowest time.Duration
			timed := func(path string) string {
				start := time.Now()
				defer func() { slowest = max(slowest, time.Since(start)) }()
				return s.get(path)
			}
			tick := time.Tick(10 * time.Millisecond) // Eventually would ask too seldom to meet the slowest page.
			for strings.Contains(timed("/jobs?id=order-1000"), counting) {
				<-tick
			}
			b.Logf("first count: %s, and the slowest page meanwhile: %s", time.Since(began), slowest)
			group := field(s.get("/quarantine"), "group")
			for _, path := range []string{
				"/", "/quarantine", "/jobs", "/jobs?page=1000", "/jobs?group=" + group, "/jobs?state=pending", "/jobs?state=done",
				"/jobs?id=order-1000", "/jobs?id=warehouse", "/job?id=order-1000", "/workflows", "/outbox", "/rows",
			} {
				b.Run(path, func(b *testing.B) {
					for slowest = 0; b.Loop(); {
						timed(path)
					}
					b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
				})
			}
		})
	}
}
