package simulation

import (
	"context"
	"errors"
	"sync"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// sqlClient is a client that the engine takes for a SQL database.
type sqlClient struct {
	client
	database
}

// database puts the real methods one level down, so that the client's own come first.
type database struct{ store.SQL }

func (c sqlClient) ApplyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	return c.applyAll(ctx, batches)
}

// Begin starts a transaction that takes no time, and holds up every other write meanwhile, as SQLite does.
func (c sqlClient) Begin(ctx context.Context) (store.Transaction, error) {
	_, err := roundTrip(ctx, c.client, request{verb: "begin"}, func() (bool, error) { return true, nil })
	if err != nil {
		return nil, err
	}
	c.w.storage.turn <- struct{}{}
	leave := sync.OnceFunc(func() { <-c.w.storage.turn })
	begun, err := c.SQL.Begin(context.Background())
	if err != nil {
		leave()
		return nil, err
	}
	return &transaction{Transaction: begun, client: c.client, leave: leave}, nil
}

// transaction meets its fate as it commits.
type transaction struct {
	store.Transaction
	client  client
	leave   func()
	batches []store.Batch
}

func (t *transaction) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	row, err := t.Transaction.Get(ctx, p, key)
	return (-t.client.skew).row(row), err
}

func (t *transaction) ApplyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	t.batches = t.client.skew.batches(batches)
	return t.Transaction.ApplyAll(ctx, t.batches)
}

func (t *transaction) Rollback() error {
	defer t.leave()
	return t.Transaction.Rollback()
}

func (t *transaction) Commit() error {
	w, p := t.client.w, t.client.p
	r := request{verb: write, batches: t.batches}
	d := w.luck.roll("commit")
	f := p.fateOf(r, d)
	if f.lost {
		w.story.request(p.name, r, f, w.now(), nil)
		return errors.Join(errUnavailable, t.Rollback())
	}
	err := t.Transaction.Commit()
	if err == nil {
		w.storage.copy(p, t.batches)
	}
	w.story.request(p.name, r, f, w.now(), err)
	t.leave()
	p.risk(d)
	if !p.awake() || f.fails {
		return errUnavailable
	}
	return err
}

// entries adds lines to a table of the app's own, in the commit's transaction. Only a seed with a SQL store has it.
type entries struct {
	w    *world
	sent []string
}

const (
	journal onceward.Table = "journal"

	entryAsked onceward.EventType[string] = "entry.asked"
	entryMade  onceward.EventType[string] = "entry.made"
)

func newEntries(w *world) feature {
	_, err := w.storage.store.(store.SQL).DB().Exec(`CREATE TABLE entries (id TEXT)`)
	if err != nil {
		w.t.Fatal(err)
	}
	return &entries{w: w}
}

func (f *entries) register(app *runtime.App, _ *process) {
	runtime.OnEvent(app, "Enter", entryAsked, receipt, onData(func(ctx context.Context, id string) error {
		_, err := onceward.Commit(ctx, journal.Partition("asked"), "enter", func(tx *onceward.Tx) error {
			statements, err := tx.SQL()
			if err != nil {
				return err
			}
			entryMade.Publish(tx, id)
			_, err = statements.ExecContext(ctx, `INSERT INTO entries VALUES (?)`, id)
			return err
		})
		return err
	}))
	runtime.OnEvent(app, "Audit", entryMade, receipt, onData(func(ctx context.Context, id string) error {
		return count(ctx, journal.Partition("made"), "audit", id)
	}))
}

func (f *entries) plan(d dice) {
	for _, a := range arrivals(d, "entry", 6) {
		f.sent = append(f.sent, a.id)
		send(f.w, a.at, entryAsked, a.id, a.id)
	}
}

func (f *entries) check() {
	for _, id := range f.sent {
		var lines int
		err := f.w.storage.store.(store.SQL).DB().QueryRow(`SELECT count(*) FROM entries WHERE id = ?`, id).Scan(&lines)
		if err != nil {
			f.w.t.Fatal(err)
		}
		f.w.expect(id, "lines", lines, 1)
		f.w.expect(id, "events", f.w.stored(journal.Partition("made"), id), 1)
	}
}
