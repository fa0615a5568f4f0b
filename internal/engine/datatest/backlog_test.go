package datatest_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// countedWatchdogs is a store that counts how many watchdogs of stored events are read.
type countedWatchdogs struct {
	*memory.Store
	read atomic.Int64
}

func (c *countedWatchdogs) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for row, err := range c.Store.Range(ctx, p, r) {
			if strings.HasPrefix(p.Key, "replays-") {
				c.read.Add(1)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func TestLargeBacklogIsNotReadAgainByEverySweep(t *testing.T) {
	const backlog = 5000
	var approvals atomic.Int64
	app := runtime.New()
	runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("nothing"), func(context.Context, onceward.Event[deposit]) error {
		time.Sleep(20 * time.Second)
		return nil
	})
	runtime.OnEvent(app, "Approve", approved, idempotency.Receipt("nothing"), func(context.Context, onceward.Event[string]) error {
		approvals.Add(1)
		return nil
	})
	synctest.Test(t, func(t *testing.T) {
		rows := &countedWatchdogs{Store: memory.New()}
		s := start(t, app, servicesOn(rows))
		s.stop()
		command := &operator.Operator{Engine: operatorOf(t, rows), App: s.Manifest}
		queue := func(function string, events ...operator.Original) {
			must(t, command.Reprocess(t.Context(), operator.Reprocessing{Function: function, Label: "fix", Force: true}, seq.Of(events, nil), func(operator.Reprocessed) {}))
		}
		deposits := make([]operator.Original, backlog)
		for n := range deposits {
			deposits[n].Event = []byte(cloudEvent(fmt.Sprint(n), deposited, deposit{"a", 1}))
		}
		queue("Deposit", deposits...)
		time.Sleep(time.Minute)
		start(t, app, servicesOn(rows))
		time.Sleep(1500 * time.Millisecond)

		before := rows.read.Load()
		queue("Approve", operator.Original{Event: []byte(cloudEvent("late", approved, "a"))})
		time.Sleep(5 * time.Second)
		read := rows.read.Load() - before
		if read >= backlog {
			t.Errorf("five sweeps read %d watchdogs of a backlog of %d", read, backlog)
		}
		wantText(t, "runs of another function's event", fmt.Sprint(approvals.Load()), "1")
	})
}
