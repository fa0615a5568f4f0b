package datatest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap/zapcore"

	blobmemory "github.com/onceward/onceward/blobs/memory"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/logs"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
	_ "github.com/onceward/onceward/store/postgres"
	_ "github.com/onceward/onceward/store/sqlite"
)

var must = testenv.Must

// stores gives the settings of a new, empty store of each kind.
var stores = map[string]func(testing.TB) map[string]string{
	"SQLite": func(t testing.TB) map[string]string {
		return map[string]string{settings.Store: "sqlite:" + filepath.Join(t.TempDir(), "rows.db")}
	},
	"PostgreSQL": func(t testing.TB) map[string]string { return map[string]string{settings.Store: testenv.Postgres(t)} },
	"Azurite": func(t testing.TB) map[string]string {
		return map[string]string{settings.Storage: testenv.EmptyAzurite(t)}
	},
}

func openStore(t testing.TB, kind string) store.Store {
	on, err := services.OpenStorage(settings.From(stores[kind](t)))
	must(t, err)
	t.Cleanup(func() { must(t, on.Close()) })
	return on.Store
}

// site is an app on a store, with the host's timer.
type site struct {
	testing.TB
	*inprocess.Instance
	on    *services.Services
	began time.Time
	room  int // of its erasures
	stop  func()
}

func servicesOn(rows store.Store) *services.Services {
	return &services.Services{Store: rows, Blobs: blobmemory.New(), Table: settings.DefaultTable, Native: true, TimeScale: 1}
}

// operatorOf returns an engine on a store where no app runs.
func operatorOf(t testing.TB, rows store.Store) *engine.Engine {
	e := inprocess.Operator(manifest.Manifest{}, servicesOn(rows), logs.NewConsole(io.Discard, io.Discard, zapcore.ErrorLevel))
	t.Cleanup(func() { must(t, e.Close(context.Background())) })
	return e
}

// start runs an app until stop is called or the test ends.
func start(t testing.TB, app *runtime.App, on *services.Services) *site {
	in, err := inprocess.Start(app, on, io.Discard, io.Discard, zapcore.ErrorLevel)
	must(t, err)
	s := &site{TB: t, Instance: in, on: on, began: time.Now()}
	ctx, cancel := context.WithCancel(context.Background())
	every := time.Second
	_, timed := t.(*testing.B)
	if timed {
		every = manifest.LocalSweepInterval // each sweep counts the backlog, which would slow what is timed
	}
	var timer sync.WaitGroup
	timer.Go(func() {
		for ctx.Err() == nil {
			s.post(ctx, manifest.SweepFunction, "{}")
			select {
			case <-time.After(every):
			case <-ctx.Done():
			}
		}
	})
	s.stop = sync.OnceFunc(func() {
		cancel()
		timer.Wait()
		must(t, in.Close(context.Background()))
	})
	t.Cleanup(s.stop)
	return s
}

// onFakeClock runs a test against an app on a store in memory.
func onFakeClock(t *testing.T, app *runtime.App, test func(s *site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(start(t, app, servicesOn(memory.New()))) })
}

func (s *site) post(ctx context.Context, function, value string) int {
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+function, strings.NewReader(`{"Data":{"event":`+value+`}}`)))
	return reply.Code
}

func cloudEvent[Type ~string, T any](id string, eventType Type, data T) string {
	text, err := json.Marshal(data)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/test","type":%q,"data":%s}`, id, eventType, text)
}

// dated gives an event a time.
func dated(at time.Time, event string) string {
	return fmt.Sprintf(`{"time":%q,%s`, at.Format(time.RFC3339), event[1:])
}

// deliver fails the test unless the event is acknowledged.
func (s *site) deliver(function, event string) {
	s.Helper()
	status := s.post(s.Context(), function, event)
	if status != http.StatusOK {
		s.Fatalf("%s answered %d to %.200s", function, status, event)
	}
}

// call sends a request with an idempotency key.
func (s *site) call(method, path, key, body string) *httptest.ResponseRecorder {
	router, err := front.For(s.Manifest.Functions)
	must(s, err)
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.Header.Set("Idempotency-Key", key)
	reply := httptest.NewRecorder()
	router.Before(s.Instance).ServeHTTP(reply, request)
	return reply
}

// columns returns a user's row, or nil.
func (s *site) columns(table, partition, key string) store.Columns {
	row, err := s.on.Store.Get(s.Context(), layout.UserPartition(table, partition), key)
	if !errors.Is(err, store.ErrNotFound) {
		must(s, err)
	}
	return row.Columns
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	testenv.Eventually(s, what, holds)
}

// everyRow yields all that a store holds in the tables.
func everyRow(t testing.TB, rows store.Store, tables ...string) iter.Seq2[string, store.Row] {
	return func(yield func(string, store.Row) bool) {
		for _, table := range tables {
			for row, err := range rows.(store.Scanner).ScanTable(t.Context(), store.TableRange{Table: table, Keys: []store.Range{{}}}) {
				must(t, err)
				if !yield(table+"/"+row.Partition+"/"+row.Key, row.Row) {
					return
				}
			}
		}
	}
}

var errKilled = errors.New("the process was killed")

// mortal is a store whose process is killed just after a number of writes.
type mortal struct {
	*memory.Store
	writes atomic.Int64 // that are left
}

func mortalAfter(rows *memory.Store, writes int) *mortal {
	m := &mortal{Store: rows}
	m.writes.Store(int64(writes))
	return m
}

func (m *mortal) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	left := m.writes.Add(-1)
	if left < 0 {
		return nil, errKilled
	}
	versions, err := m.Store.Apply(ctx, p, ops)
	if left == 0 {
		return nil, errKilled
	}
	return versions, err
}

func (m *mortal) died() bool { return m.writes.Load() <= 0 }

func wantText(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}
