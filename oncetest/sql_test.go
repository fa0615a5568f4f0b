package oncetest_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const (
	shopSchema = `
		CREATE TABLE stock (sku text PRIMARY KEY, free integer);
		CREATE TABLE sales (id text, at timestamp DEFAULT CURRENT_TIMESTAMP);
		INSERT INTO stock VALUES ('tea', 10)`
	takeOne = `UPDATE stock SET free = free - 1`
	addSale = `INSERT INTO sales (id) VALUES ('o1')`
)

func oneSale(t testing.TB, w *oncetest.World) {
	w.SQL(shopSchema)
	oneOrder(t, w)
}

func execIn(ctx context.Context, tx *onceward.Tx, statement string) error {
	db, err := tx.SQL()
	if err == nil {
		_, err = db.ExecContext(ctx, statement)
	}
	return err
}

func execInCommit(ctx context.Context, statement string) error {
	return commit(ctx, totals, func(tx *onceward.Tx) error { return execIn(ctx, tx, statement) })
}

func execOnPool(ctx context.Context, statement string) error {
	db, err := onceward.DB(ctx)
	if err == nil {
		_, err = db.ExecContext(ctx, statement)
	}
	return err
}

func takeInCommit(ctx context.Context, _ onceward.Event[order]) error {
	return execInCommit(ctx, takeOne)
}

func TestWrongSQLHandlersAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		app   func() *runtime.App
		story string
	}{
		"a write through DB, outside the commit": {
			onPlaced(receipt, func(ctx context.Context, _ onceward.Event[order]) error {
				if err := execOnPool(ctx, takeOne); err != nil {
					return err
				}
				return execInCommit(ctx, addSale)
			}),
			`died after step 1, SQL "UPDATE stock SET free = free - 1"; redelivered; row stock/tea has free=8, want free=9`,
		},
		"a transaction of the handler's own": {
			onPlaced(receipt, func(ctx context.Context, _ onceward.Event[order]) error {
				db, err := onceward.DB(ctx)
				if err != nil {
					return err
				}
				own, err := db.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				if _, err := own.ExecContext(ctx, addSale); err != nil {
					return errors.Join(err, own.Rollback())
				}
				return own.Commit()
			}),
			`died after step 2, commit the handler's own transaction; redelivered; 2 rows in sales, want 1`,
		},
		"a counter under Converges": {
			onPlaced(converges, takeInCommit),
			`died after step 2, commit "write"; redelivered; row stock/tea has free=8, want free=9`,
		},
		"a check outside the commit": {
			onPlaced(converges, func(ctx context.Context, e onceward.Event[order]) error {
				db, err := onceward.DB(ctx)
				if err != nil {
					return err
				}
				var sold bool
				if err := db.QueryRowContext(ctx, `SELECT count(*) FROM sales WHERE id = $1`, e.Data.ID).Scan(&sold); err != nil || sold {
					return err
				}
				return execInCommit(ctx, addSale)
			}),
			`a duplicate came before step 2, begin the SQL of "write"; it ran to its end; the first went on; 2 rows in sales, want 1`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantStory(t, c.app, oneSale, c.story)
		})
	}
}

func TestRightSQLHandlersPass(t *testing.T) {
	for name, c := range map[string]struct {
		handler     orderHandler
		free, sales int
	}{
		"SQL beside rows and an event": {func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, totals, func(tx *onceward.Tx) error {
				if err := execIn(ctx, tx, takeOne+";"+addSale); err != nil {
					return err
				}
				accepted.Publish(tx, e.Data)
				_, err := add(tx, "orders")
				return err
			})
		}, 9, 1},
		"a commit for each item": {func(ctx context.Context, e onceward.Event[order]) error {
			return onceward.Each(ctx, []string{"a", "b", "c"}, strings.ToLower, func(ctx context.Context, _ string) error {
				return takeInCommit(ctx, e)
			})
		}, 7, 0},
		"writes that a tail step may lose": {func(ctx context.Context, _ onceward.Event[order]) error {
			tail, err := onceward.Commit(ctx, totals, "sell", func(tx *onceward.Tx) error { return execIn(ctx, tx, addSale) })
			tail.Do("recount", "stale figures", func(ctx context.Context) error { return execOnPool(ctx, takeOne+";"+addSale) })
			return err
		}, 9, 2},
	} {
		t.Run(name, func(t *testing.T) {
			oncetest.Explore(t, onPlaced(receipt, c.handler), func(t testing.TB, w *oncetest.World) {
				oneSale(t, w)
				want(t, "free and sold", oncetest.Select[int](w, `SELECT free FROM stock UNION ALL SELECT count(*) FROM sales`), c.free, c.sales)
			})
		})
	}
}

func TestFaultsFallOnASQLCommit(t *testing.T) {
	// Each of these runs the closure again. A lost reply does not: the commit finds its receipt.
	report := oncetest.Examine(t, onPlaced(receipt, func(ctx context.Context, e onceward.Event[order]) error {
		return commit(ctx, totals, func(tx *onceward.Tx) error {
			return errors.Join(execIn(ctx, tx, takeOne), email(ctx, e.Data))
		})
	}), oneSale)
	for _, fault := range []string{"failed at", "died before", "died after", "a duplicate came before"} {
		if !slices.ContainsFunc(report.Stories, func(s string) bool { return strings.HasPrefix(s, fault+` step 3, commit "write"`) }) {
			t.Errorf("no story begins %q at the commit:\n%s", fault, strings.Join(report.Stories, "\n"))
		}
	}
}

func TestTheDatabasesOwnClockIsNotCompared(t *testing.T) {
	for _, now := range []string{"datetime('now', ?)", "unixepoch('now', ?)"} {
		plays := 0
		oncetest.Explore(t, onPlaced(receipt, stablePartition), func(t testing.TB, w *oncetest.World) {
			passed := "0 seconds"
			if plays++; plays > 2 { // the real clock has moved on since the two clean runs
				passed = strconv.Itoa(plays) + " seconds"
			}
			w.SQL(`CREATE TABLE visits AS SELECT `+now+` AS at`, passed)
			oneOrder(t, w)
		})
	}
}

func TestASecondWriterInACommitFailsAtOnce(t *testing.T) {
	for want, write := range map[string]func(context.Context, string) error{
		"database is locked": execOnPool,
		"another SQL transaction is open": func(ctx context.Context, statement string) error {
			return commit(ctx, orders.Partition("o1"), func(tx *onceward.Tx) error { return execIn(ctx, tx, statement) })
		},
	} {
		var got error
		oncetest.Run(t, onPlaced(receipt, func(ctx context.Context, _ onceward.Event[order]) error {
			got = commit(ctx, totals, func(tx *onceward.Tx) error { return errors.Join(execIn(ctx, tx, takeOne), write(ctx, addSale)) })
			return nil
		}), func(t testing.TB, w *oncetest.World) {
			oneSale(t, w)
			if free := oncetest.Select[int](w, `SELECT free FROM stock`); got == nil || !strings.Contains(got.Error(), want) || free[0] != 10 {
				t.Errorf("the commit returned %v and left %d free, want %q and 10", got, free, want)
			}
		})
	}
}
