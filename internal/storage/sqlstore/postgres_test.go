package sqlstore_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

// meet holds the first two runs that reach it until both have, and counts all.
func meet(runs *atomic.Int64) work {
	var both sync.WaitGroup
	both.Add(2)
	return call(func() error {
		if runs.Add(1) <= 2 {
			both.Done()
			both.Wait()
		}
		return nil
	})
}

func TestDeadlockRunsTheClosureAgain(t *testing.T) {
	r := newRig(t, testenv.Postgres(t)+"&deadlock_timeout=20ms")
	var runs atomic.Int64
	met, skus := meet(&runs), []string{"tea", "jam"}
	together(2, func(i int) {
		r.wantCommit(skus[i], true, inTurn(statement(takeOne, skus[i]), met, statement(takeOne, skus[1-i])))
	})
	if r.taken() != 4 || runs.Load() < 3 {
		t.Errorf("%d taken in %d runs, want 4 and a rerun", r.taken(), runs.Load())
	}
}

func TestSerialisationFailureRunsTheClosureAgain(t *testing.T) {
	r := newRig(t, testenv.Postgres(t))
	var runs atomic.Int64
	met := meet(&runs)
	together(2, func(i int) { // each takes the only place, if it finds that free
		_, err := r.commit(fmt.Sprint(i), inTurn(
			statement(`INSERT INTO orders SELECT $1 WHERE NOT EXISTS (SELECT FROM orders)`, fmt.Sprint(i)), met))
		if err != nil {
			t.Error(err)
		}
	})
	if r.orders() != 1 || runs.Load() < 3 {
		t.Errorf("%d orders in %d runs, want 1 and a rerun", r.orders(), runs.Load())
	}
}

func TestSelectThenUpdateLosesNothing(t *testing.T) {
	r := newRig(t, testenv.Postgres(t))
	var runs atomic.Int64
	met := meet(&runs)
	together(2, func(i int) {
		r.wantCommit(fmt.Sprint(i), true, func(ctx context.Context, tx *onceward.Tx, db store.Querier) error {
			var free int
			if err := db.QueryRowContext(ctx, `SELECT free FROM stock WHERE sku = 'tea'`).Scan(&free); err != nil {
				return err
			}
			return inTurn(met, ignoring(statement(`UPDATE stock SET free = $1 WHERE sku = 'tea'`, free-1)))(ctx, tx, db)
		})
	})
	if r.taken() != 2 {
		t.Errorf("%d taken, want 2", r.taken())
	}
}

func TestCommitsThroughPgBouncer(t *testing.T) {
	const orders = 200
	r := newRig(t, testenv.PgBouncer(t, testenv.Postgres(t)))
	together(20, func(client int) {
		for i := client; i < orders; i += 20 {
			id := fmt.Sprint(i)
			r.wantCommit(id, true, statement(insertOrder, id))
			r.wantCommit(id, false, statement(insertOrder, id))
		}
	})
	if r.orders() != orders || r.own("r") != orders {
		t.Errorf("%d orders and %d receipts, want %d of each", r.orders(), r.own("r"), orders)
	}
}

// cutter is a proxy that counts round trips, and can break a connection at its next COMMIT.
type cutter struct {
	before, after atomic.Bool
	trips         atomic.Int64 // how often a client has begun to send after a reply
}

func (c *cutter) start(t *testing.T, database string) string {
	target, err := url.Parse(database)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go c.carry(client, target.Host)
		}
	}()
	return strings.Replace(database, target.Host, l.Addr().String(), 1)
}

func (c *cutter) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var loseReply, answered atomic.Bool
	go func() {
		defer client.Close()
		pump(client, server, func([]byte) bool {
			answered.Store(true)
			return loseReply.Load()
		})
	}()
	pump(server, client, func(message []byte) bool {
		if answered.Swap(false) {
			c.trips.Add(1)
		}
		isCommit := bytes.Contains(message, []byte(layout.ReceiptPrefix)) // COMMIT travels with the receipt.
		loseReply.Store(isCommit && c.after.Swap(false))
		return isCommit && c.before.Swap(false)
	})
}

func pump(to io.Writer, from io.Reader, cut func([]byte) bool) {
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil || cut(buffer[:n]) {
			return
		}
		_, _ = to.Write(buffer[:n]) // the other direction's read fails too
	}
}

func TestConnectionBreaksAtCommit(t *testing.T) {
	direct, proxy := testenv.Postgres(t), new(cutter)
	r := (&rig{database: newDatabase(t, direct)}).start(proxy.start(t, direct))
	r.wantCommit("a", true, place("a"))

	proxy.after.Store(true)
	r.wantCommit("b", true, place("b")) // it recognises its own receipt
	if proxy.after.Load() {
		t.Error("no reply was lost")
	}
	r.wantPlaced(2)

	proxy.before.Store(true)
	if _, err := r.commit("c", place("c")); err == nil {
		t.Error("a COMMIT that never arrived succeeded")
	}
	r.wantPlaced(2)
	r.wantCommit("c", true, place("c"))
	r.wantPlaced(3)
}

func TestDatabaseRestartsDuringACommit(t *testing.T) {
	address, server := testenv.OwnPostgres(t)
	r := newRig(t, address)
	r.db.SetMaxIdleConns(0) // so that the test's own reads meet no dead connection
	r.wantCommit("a", true, place("a"))
	r.wantPlaced(1)

	_, err := r.commit("b", inTurn(place("b"), func(ctx context.Context, _ *onceward.Tx, _ store.Querier) error {
		return server.Restart(context.WithoutCancel(ctx))
	}))
	if err == nil {
		t.Error("a commit succeeded although the database crashed under it")
	}
	r.wantPlaced(1)
	for _, id := range []string{"a", "b"} {
		eventually(t, "a redelivery to succeed", func() bool {
			_, err := r.commit(id, place(id))
			return err == nil
		})
	}
	if got := [...]int{r.orders(), r.taken(), r.own("r"), r.own("j")}; got != [...]int{2, 2, 2, 2} {
		t.Errorf("orders, stock taken, receipts and jobs are %v, want 2 of each", got)
	}
}
