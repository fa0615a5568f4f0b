package db_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

var (
	orders  = store.Partition{Table: "orders", Key: "a"}
	errDown = errors.New("the store is down")
)

func open(s store.Store) *db.DB { return db.New(s, "onceward", pace.NewBackground()) }

func insert(key string) store.Op { return store.Op{Action: store.Insert, Key: key} }

// failing is a store whose writes all return an error. If lands is set, they are applied first.
type failing struct {
	store.Store
	lands bool
}

func (f failing) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if !f.lands {
		return nil, errDown
	}
	_, err := f.Store.Apply(ctx, p, ops)
	return nil, errors.Join(err, errDown)
}

func TestSecondInsertGetsTheFirstRow(t *testing.T) {
	d := open(memory.New())
	first, err := d.InsertOrRead(t.Context(), orders, insert("key"))
	if err != nil || first.Refused != nil {
		t.Fatal(err, first.Refused)
	}
	second, err := d.InsertOrRead(t.Context(), orders, insert("key"), insert("chunk"))
	if err != nil || !db.IsConflict(second.Refused) || second.Version != first.Version {
		t.Errorf("got %+v and %v, want a conflict with version %q", second, err, first.Version)
	}
	_, err = d.Get(t.Context(), orders, "chunk")
	if !errors.Is(err, store.ErrNotFound) {
		t.Errorf("reading the loser's chunk gave %v, want it absent", err)
	}
}

func TestInsertThatLosesItsReplyFindsItsRow(t *testing.T) {
	d := open(failing{Store: memory.New(), lands: true})
	winner, err := d.InsertOrRead(t.Context(), orders, insert("key"))
	if err != nil || winner.Version == "" || !errors.Is(winner.Refused, errDown) {
		t.Errorf("got %+v and %v, want the stored row", winner, err)
	}
}

func TestFailedInsertIsNotTakenForAnAbsentRow(t *testing.T) {
	d := open(failing{Store: memory.New()})
	_, err := d.InsertOrRead(t.Context(), orders, insert("key"))
	if !errors.Is(err, errDown) || errors.Is(err, store.ErrNotFound) {
		t.Errorf("got %v, want only the insert's error", err)
	}
}

func TestWritesThatShareARequestGetTheirOwnVersions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(memory.New())
		var writers sync.WaitGroup
		for i := range 8 {
			writers.Go(func() {
				key := fmt.Sprint("row", i)
				ops := []store.Op{insert(key + " before"), insert(key)}
				versions, err := d.Chores.Apply(t.Context(), orders, ops...)
				if err != nil {
					t.Error(err)
					return
				}
				got := db.VersionOf(key, ops, versions)
				row, err := d.Get(t.Context(), orders, key)
				if err != nil || got != row.Version {
					t.Errorf("%s was given version %q, and has %q (%v)", key, got, row.Version, err)
				}
			})
		}
		writers.Wait()
	})
}

func TestChangeIsNotStoredWithoutItsWakeup(t *testing.T) {
	d := open(memory.New())
	wakeup := store.Batch{Partition: d.Table.Control(), Ops: []store.Op{insert("wake-up")}}
	change := func(key string) db.Change {
		return db.Change{Batch: store.Batch{Partition: orders, Ops: []store.Op{insert(key)}}, Wakeups: []store.Batch{wakeup}}
	}
	_, err := d.Commit(t.Context(), change("first"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = d.Commit(t.Context(), change("second"))
	if !db.IsConflict(err) {
		t.Errorf("a wake-up whose key is taken gave %v, want a conflict", err)
	}
	_, err = d.Get(t.Context(), orders, "second")
	if !errors.Is(err, store.ErrNotFound) {
		t.Errorf("reading the second change's row gave %v, want it absent", err)
	}
}
