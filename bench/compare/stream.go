package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

const (
	streamBatch = 500
	streamKeys  = 20

	totals   onceward.Table = "totals"
	totalKey string         = "total"

	claimingRival = "claim, read, write, complete"
	summingRival  = "sum each batch, unprotected"
)

// Its size is the milliseconds for which each contender takes batches.
var stream = comparison{
	name: "stream", title: "A hub's partition, in batches of 500", full: 1500, quick: 400,
	prepare: prepareStream,
	targets: []target{
		{metric: throughput, against: claimingRival, times: 20},
		{metric: throughput, against: summingRival, times: 0.5},
		{metric: perEvent, atMost: 0.1},
	},
}

type reading struct {
	Meter  string `json:"meter"`
	Amount int64  `json:"amount"`
}

type total struct {
	Amount int64 `json:"amount"`
}

// hubBatch is one request from the host, and what its events add up to for each key.
type hubBatch struct {
	request []byte
	sums    map[string]int64
}

func newHubBatch(number int) hubBatch {
	b := hubBatch{sums: map[string]int64{}}
	messages := make([]trigger.Message, streamBatch)
	for i := range messages {
		r := reading{Meter: "meter-" + strconv.Itoa(i%streamKeys), Amount: int64(1 + (number+i)%7)}
		b.sums[r.Meter] += r.Amount
		messages[i] = trigger.Message{Sequence: int64(number*streamBatch + i + 1), Headers: event.Headers{Key: r.Meter}, Body: encode(r), Time: time.Now(), Deliveries: 1}
	}
	f := manifest.Function{Name: function, Trigger: trigger.EventHub}
	b.request = trigger.Of(f).Write(f, messages...)
	return b
}

func prepareStream(_ context.Context, s *stage) ([]contender, error) {
	lasting := time.Duration(s.size) * time.Millisecond
	batches := make([]hubBatch, 2+lasting/roundTrip) // nobody takes one in less than a round trip
	for i := range batches {
		batches[i] = newHubBatch(i)
	}
	byHand := func(handle func(context.Context, store.Store, []hubEvent) error) func(store.Store) (handler, error) {
		return func(on store.Store) (handler, error) {
			return handler{func(ctx context.Context, request []byte) error {
				return perKey(request, func(events []hubEvent) error { return handle(ctx, on, events) })
			}, func(context.Context) error { return nil }}, nil
		}
	}
	contend := func(name string, deduplicates bool, open func(store.Store) (handler, error)) contender {
		return contender{name: name, run: func(ctx context.Context) (figures, error) {
			return takeBatches(ctx, batches, lasting, deduplicates, open)
		}}
	}
	withOnceward := func(options ...runtime.Option) func(store.Store) (handler, error) {
		return func(on store.Store) (handler, error) {
			in, err := start(meterApp(options...), &services.Services{Store: on})
			return handler{func(ctx context.Context, request []byte) error { return in.invoke(ctx, function, request) }, in.Close}, err
		}
	}
	return []contender{
		contend("Onceward", true, withOnceward(runtime.OneCommit())),
		contend("Onceward, without OneCommit", true, withOnceward()),
		contend(claimingRival, true, byHand(claimEach)),
		contend(summingRival, false, byHand(sumAndWrite)),
	}, nil
}

// takeBatches hands over one batch after another, as the host does for a partition. The first is not timed.
func takeBatches(ctx context.Context, batches []hubBatch, lasting time.Duration, deduplicates bool, open func(store.Store) (handler, error)) (_ figures, err error) {
	on := remoteStore{new(network), memory.New()}
	h, err := open(on)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, h.finish(ctx)) }()
	err = h.handle(ctx, batches[0].request)
	taken := 1
	before := on.requests.Load()
	began := time.Now()
	for err == nil && taken < len(batches) && time.Since(began) < lasting {
		err = h.handle(ctx, batches[taken].request)
		taken++
	}
	events := float64((taken - 1) * streamBatch)
	got := figures{throughput: events / time.Since(began).Seconds(), perEvent: float64(on.requests.Load()-before) / events}
	if err == nil && deduplicates {
		err = h.handle(ctx, batches[taken-1].request) // which must change nothing
	}
	if err != nil {
		return nil, err
	}
	return got, checkTotals(ctx, on.rows, batches[:taken])
}

func checkTotals(ctx context.Context, rows store.Store, batches []hubBatch) error {
	for meter := range batches[0].sums {
		var want int64
		for _, b := range batches {
			want += b.sums[meter]
		}
		row, err := rows.Get(ctx, store.Partition{Table: string(totals), Key: meter}, totalKey)
		if err != nil {
			return err
		}
		got := row.Columns["amount"].Int()
		if got != want {
			return fmt.Errorf("the total of %s is %d, and should be %d", meter, got, want)
		}
	}
	return nil
}

func meterApp(options ...runtime.Option) *runtime.App {
	app := runtime.New()
	runtime.OnEventHub(app, function, "readings", idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[reading]) error {
		_, err := onceward.Commit(ctx, totals.Partition(e.Data.Meter), "add", func(tx *onceward.Tx) error {
			return onceward.Update(tx, totalKey, func(t *total) error {
				t.Amount += e.Data.Amount
				return nil
			})
		})
		return err
	}, options...)
	return app
}

// hubEvent is what a hand-written handler needs of an event.
type hubEvent struct {
	reading
	sequence int64
}

// perKey reads a batch as a hand-written handler would, and handles its keys side by side.
func perKey(request []byte, handle func([]hubEvent) error) error {
	var envelope struct {
		Data     struct{ Message string }
		Metadata struct{ SequenceNumberArray string }
	}
	err := json.Unmarshal(request, &envelope)
	if err != nil {
		return err
	}
	var bodies [][]byte
	var sequences []int64
	err = errors.Join(json.Unmarshal([]byte(envelope.Data.Message), &bodies), json.Unmarshal([]byte(envelope.Metadata.SequenceNumberArray), &sequences))
	if err != nil {
		return err
	}
	byKey := map[string][]hubEvent{}
	for i, body := range bodies {
		e := hubEvent{sequence: sequences[i]}
		err = json.Unmarshal(body, &e.reading)
		if err != nil {
			return err
		}
		byKey[e.Meter] = append(byKey[e.Meter], e)
	}
	var keys errgroup.Group
	for _, events := range byKey {
		keys.Go(func() error { return handle(events) })
	}
	return keys.Wait()
}

func claimEach(ctx context.Context, rows store.Store, events []hubEvent) error {
	for _, e := range events {
		err := underClaim(ctx, rows, strconv.FormatInt(e.sequence, 10), func() error { return addAmount(ctx, rows, e.Meter, e.Amount) })
		if err != nil {
			return err
		}
	}
	return nil
}

func sumAndWrite(ctx context.Context, rows store.Store, events []hubEvent) error {
	var sum int64
	for _, e := range events {
		sum += e.Amount
	}
	return addAmount(ctx, rows, events[0].Meter, sum)
}

// addAmount reads a key's total, and writes it conditionally.
func addAmount(ctx context.Context, rows store.Store, meter string, amount int64) error {
	p := store.Partition{Table: string(totals), Key: meter}
	row, err := rows.Get(ctx, p, totalKey)
	op := store.Op{Action: store.Replace, Key: totalKey, Version: row.Version, Columns: store.Columns{"amount": store.Int64(row.Columns["amount"].Int() + amount)}}
	if errors.Is(err, store.ErrNotFound) {
		op.Action = store.Insert
	} else if err != nil {
		return err
	}
	_, err = rows.Apply(ctx, p, []store.Op{op})
	return err
}
