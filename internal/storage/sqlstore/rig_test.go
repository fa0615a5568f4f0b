package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	enginework "github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	_ "github.com/onceward/onceward/store/postgres"
)

const (
	shops  onceward.Table             = "shops"
	placed onceward.EventType[string] = "order.placed"
	remind onceward.JobType[string]   = "order.remind"

	insertOrder = `INSERT INTO orders VALUES ($1)`
	takeOne     = `UPDATE stock SET free = free - 1 WHERE sku = $1`
)

var (
	shop       = shops.Partition("main")
	errRefused = errors.New("out of stock")
)

// onBoth runs a test with the URL of a new database of each kind.
func onBoth(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("SQLite", func(t *testing.T) { test(t, "sqlite:"+filepath.Join(t.TempDir(), "app.db")) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, testenv.Postgres(t)) })
}

// database is a view of the user's tables, and Onceward's, from outside the app.
type database struct {
	*testing.T
	db *sql.DB
}

func openServices(t *testing.T, url string) *services.Services {
	on, err := services.Open(func(name string) string { return map[string]string{settings.Store: url}[name] })
	must(t, err)
	t.Cleanup(func() { must(t, on.Close()) })
	return on
}

func newDatabase(t *testing.T, url string) database {
	d := database{t, openServices(t, url).Store.(store.SQL).DB()}
	_, err := d.db.Exec(`
		CREATE TABLE orders (id text PRIMARY KEY);
		CREATE TABLE stock (sku text PRIMARY KEY, free integer NOT NULL);
		INSERT INTO stock VALUES ('tea', 0), ('jam', 0)`)
	must(t, err)
	return d
}

func (d database) count(query string) (n int) {
	d.Helper()
	must(d.T, d.db.QueryRow(query).Scan(&n))
	return n
}

func (d database) orders() int { return d.count(`SELECT count(*) FROM orders`) }
func (d database) taken() int  { return d.count(`SELECT -sum(free) FROM stock`) }

// own counts Onceward's rows of a kind: "r" for receipts, "j" for jobs, "o" for outbox entries.
func (d database) own(kind string) int {
	return d.count(`SELECT count(*) FROM onceward_rows WHERE row_key LIKE '` + layout.ReservedPrefix + kind + `:%'`)
}

// rig is an instance of an app, with a backbone that counts events.
type rig struct {
	database
	in     *inprocess.Instance
	events sync.Map // by id
}

func newRig(t *testing.T, url string) *rig { return (&rig{database: newDatabase(t, url)}).start(url) }

func (r *rig) start(url string) *rig {
	a := runtime.New()
	runtime.OnJob(a, "Remind", remind, idempotency.Leased("does nothing"), func(context.Context, onceward.Job[string]) error { return nil })
	on := openServices(r.T, url)
	on.Publishers["counter"] = r
	in, err := inprocess.Start(a, on, r.Output(), r.Output(), zapcore.FatalLevel)
	must(r.T, err)
	r.Cleanup(func() { must(r.T, in.Close(context.Background())) })
	r.in = in
	return r
}

func (r *rig) Publish(_ context.Context, events []event.Event) error {
	for _, ev := range events {
		r.events.Store(ev.ID, true)
	}
	return nil
}

// work is the body of a commit's closure.
type work func(ctx context.Context, tx *onceward.Tx, db store.Querier) error

// commit is one delivery of the do with that id. It reports whether the tail was live.
func (r *rig) commit(id string, do work) (changed bool, err error) {
	fn := &enginework.Function{Function: manifest.Function{Name: "Place", Declaration: string(declaration.Receipt)}}
	err = r.in.Engine.Invoke(r.Context(), r.in.Engine.NewCall(), fn, invocation.Request{Identity: []string{id}}, func(ctx context.Context) error {
		tail, err := onceward.Commit(ctx, shop, "place", func(tx *onceward.Tx) error {
			db, err := tx.SQL()
			if err != nil {
				return err
			}
			return do(ctx, tx, db)
		})
		changed = tail.Changed()
		return err
	})
	return changed, err
}

func (r *rig) wantCommit(id string, wantChanged bool, do work) {
	r.Helper()
	if changed, err := r.commit(id, do); err != nil || changed != wantChanged {
		r.Errorf("commit %q: changed = %t, %v, want %t", id, changed, err, wantChanged)
	}
}

// place writes two of the user's tables, an event and a job.
func place(id string) work {
	return func(ctx context.Context, tx *onceward.Tx, db store.Querier) error {
		placed.Publish(tx, id)
		remind.Schedule(tx, time.Now().Add(time.Hour), id)
		if _, err := db.ExecContext(ctx, takeOne, "tea"); err != nil {
			return err
		}
		_, err := db.ExecContext(ctx, insertOrder, id)
		return err
	}
}

func statement(query string, args ...any) work {
	return func(ctx context.Context, _ *onceward.Tx, db store.Querier) error {
		_, err := db.ExecContext(ctx, query, args...)
		return err
	}
}

func inTurn(steps ...work) work {
	return func(ctx context.Context, tx *onceward.Tx, db store.Querier) error {
		for _, step := range steps {
			if err := step(ctx, tx, db); err != nil {
				return err
			}
		}
		return nil
	}
}

func ignoring(step work) work {
	return func(ctx context.Context, tx *onceward.Tx, db store.Querier) error {
		_ = step(ctx, tx, db)
		return nil
	}
}

func call(f func() error) work {
	return func(context.Context, *onceward.Tx, store.Querier) error { return f() }
}

// wantPlaced checks that every part of place happened n times.
func (r *rig) wantPlaced(n int) {
	r.Helper()
	eventually(r.T, "an empty outbox", func() bool { return r.own("o") == 0 })
	events := 0
	for range r.events.Range {
		events++
	}
	if got := [...]int{r.orders(), r.taken(), r.own("r"), r.own("j"), events}; got != [...]int{n, n, n, n, n} {
		r.Errorf("orders, stock taken, receipts, jobs and events are %v, want %d of each", got, n)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = testenv.Eventually

func together(n int, work func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}
