package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// The size of these two is the milliseconds for which each contender writes.
var (
	update = comparison{
		name: "update", title: "Read, modify, write of a row written before", full: 1500, quick: 400,
		prepare: updates(deliveriesAtOnce, "claim, read, write, complete", claimReadWriteComplete),
		targets: []target{{metric: throughput, times: 3.5}},
	}
	hotRow = comparison{
		name: "hot-row", title: "64 writers of one row", full: 1500, quick: 400,
		prepare: updates(1, "conditional-write loop", conditionalLoop),
		targets: []target{{metric: throughput, times: 20}, {metric: throughputOfThree, times: 10}},
	}
)

type orderCount struct {
	Orders int64 `json:"orders"`
}

const tallyKey = "tally"

// An updater adds one to a partition's tally, exactly once for the event's id.
type updater func(ctx context.Context, rows store.Store, p store.Partition, id string) error

// updates has 64 writers share so many rows. An order's number says which.
func updates(rows int, rival string, byHand updater) func(context.Context, *stage) ([]contender, error) {
	return func(_ context.Context, s *stage) ([]contender, error) {
		measure := func(open func(store.Store) (handler, error)) func(context.Context) (figures, error) {
			return func(ctx context.Context) (got figures, err error) {
				got = figures{}
				lasting := time.Duration(s.size) * time.Millisecond
				got[throughput], err = writeFor(ctx, lasting, rows, 1, open)
				if err == nil && rows == 1 {
					got[throughputOfThree], err = writeFor(ctx, lasting, rows, 3, open)
				}
				return got, err
			}
		}
		return []contender{
			{name: "Onceward", run: measure(func(on store.Store) (handler, error) {
				in, err := start(tallyApp(rows), &services.Services{Store: on})
				return handler{func(ctx context.Context, body []byte) error { return in.invoke(ctx, function, body) }, in.Close}, err
			})},
			{name: rival, run: measure(func(on store.Store) (handler, error) {
				return handler{func(ctx context.Context, body []byte) error {
					var d delivery[order]
					err := json.Unmarshal(body, &d)
					if err != nil {
						return err
					}
					return byHand(ctx, on, partitionOf(d.Data.Event.Data.Number%rows), d.Data.Event.ID)
				}, func(context.Context) error { return nil }}, nil
			})},
		}, nil
	}
}

// writeFor returns the commits a second. No delivery may fail, and the tallies must add up.
func writeFor(ctx context.Context, lasting time.Duration, rows, instances int, open func(store.Store) (handler, error)) (_ float64, err error) {
	on := remoteStore{new(network), memory.New()}
	handlers := make([]handler, instances)
	for i := range handlers {
		handlers[i], err = open(on)
		if err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, handlers[i].finish(ctx)) }()
	}
	var sent, timed atomic.Int64
	send := func(ctx context.Context, writer, n int) error {
		return handlers[writer%instances].handle(ctx, invocation(orderEvent(n*deliveriesAtOnce+writer)))
	}
	first := func(ctx context.Context, writer int) error { return send(ctx, writer, 0) }
	err = harness.InParallel(ctx, rows, rows, first)
	if err != nil {
		return 0, err
	}
	end := time.Now().Add(lasting)
	err = harness.InParallel(ctx, deliveriesAtOnce, deliveriesAtOnce, func(ctx context.Context, writer int) (err error) {
		for n := 1; err == nil && time.Now().Before(end); n++ {
			err = send(ctx, writer, n)
			if time.Now().Before(end) {
				timed.Add(1)
			}
			sent.Add(1)
		}
		return err
	})
	err = errors.Join(err, harness.InParallel(ctx, rows, rows, first)) // duplicates, which must change nothing
	if err == nil {
		err = checkTallies(ctx, on.rows, rows, int64(rows)+sent.Load())
	}
	return float64(timed.Load()) / lasting.Seconds(), err
}

// checkTallies fails unless the tallies of so many partitions add up to the orders.
func checkTallies(ctx context.Context, rows store.Store, partitions int, orders int64) error {
	var counted int64
	for i := range partitions {
		row, err := rows.Get(ctx, partitionOf(i), tallyKey)
		if err != nil {
			return err
		}
		counted += row.Columns["orders"].Int()
	}
	if counted != orders {
		return fmt.Errorf("%d orders were counted as %d", orders, counted)
	}
	return nil
}

func tallyApp(rows int) *runtime.App {
	return handling(func(ctx context.Context, e onceward.Event[order]) error {
		_, err := onceward.Commit(ctx, reservations.Partition(strconv.Itoa(e.Data.Number%rows)), "count", countOrder)
		return err
	})
}

func countOrder(tx *onceward.Tx) error {
	return onceward.Update(tx, tallyKey, func(t *orderCount) error {
		t.Orders++
		return nil
	})
}

// addOne reads the tally, and writes it conditionally in one batch with the other operations.
func addOne(ctx context.Context, rows store.Store, p store.Partition, with ...store.Op) error {
	row, err := rows.Get(ctx, p, tallyKey)
	op := store.Op{Action: store.Replace, Key: tallyKey, Version: row.Version, Columns: store.Columns{"orders": store.Int64(row.Columns["orders"].Int() + 1)}}
	if errors.Is(err, store.ErrNotFound) {
		op.Action = store.Insert
		err = nil
	}
	if err == nil {
		_, err = rows.Apply(ctx, p, append(with, op))
	}
	return err
}

func claimReadWriteComplete(ctx context.Context, rows store.Store, p store.Partition, id string) error {
	return underClaim(ctx, rows, id, func() error { return addOne(ctx, rows, p) })
}

// conditionalLoop tries again at once after a conflict, which gives the most commits a second.
func conditionalLoop(ctx context.Context, rows store.Store, p store.Partition, id string) error {
	for {
		err := addOne(ctx, rows, p, store.Op{Action: store.Insert, Key: "receipt-" + id})
		conflict, ok := errors.AsType[*store.ConflictError](err)
		if !ok {
			return err
		} else if conflict.Key != tallyKey {
			return nil // a duplicate
		}
	}
}
