package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// The size of these is the events in a run.
var (
	exactlyOnce = comparison{
		name: "write", title: "One exactly-once write", full: 6400, quick: 1280,
		prepare: commits(chore{}, "claim, write, complete", claimWriteComplete),
		targets: []target{{metric: throughput, times: 2.5}},
	}
	publishing = comparison{
		name: "publish", title: "The same, publishing one event", full: 3200, quick: 384,
		prepare: commits(chore{publishes: true}, "read, commit, publish, mark", readCommitPublishMark),
		targets: []target{{metric: latency, times: 1}, {metric: perEvent, atMost: 2.5}},
	}
	publishingOften = comparison{
		name: "publish-often", title: "The same, in partitions that publish often", full: 6400, quick: 1280,
		prepare: commits(chore{publishes: true, often: true}, "read, commit, publish, mark", readCommitPublishMark),
		targets: []target{{metric: latency, times: 1.75}}, // a guard: two round trips against four can never reach 2x
	}
	readmeHandler = comparison{
		name: "readme", title: "The README's handler", full: 6400, quick: 1280,
		prepare: commits(chore{publishes: true, often: true, updates: true}, "read, read, commit, publish, mark", readCommitPublishMark),
		targets: []target{{metric: latency, times: 2}, {metric: perEvent, times: 2}},
	}
)

// chore is what has to be done for each order.
type chore struct {
	publishes bool
	often     bool // each sender keeps to one partition. Otherwise every order has its own
	updates   bool // it adds to the partition's tally and broadcasts, in place of writing a new row
}

func (j chore) partition(order int) int {
	if j.often {
		return order % deliveriesAtOnce
	}
	return order
}

const deliveriesAtOnce = 64

// A method handles one order exactly once, by hand.
type method func(ctx context.Context, w world, e gridEvent[order]) error

// A handler takes the host's requests. finish waits for whatever it does after replying.
type handler struct {
	handle func(ctx context.Context, body []byte) error
	finish func(ctx context.Context) error
}

func commits(j chore, rival string, byHand method) func(context.Context, *stage) ([]contender, error) {
	return func(_ context.Context, s *stage) ([]contender, error) {
		bodies := make([][]byte, s.size)
		for i := range bodies {
			bodies[i] = invocation(orderEvent(i))
		}
		return []contender{
			{name: "Onceward", run: func(ctx context.Context) (figures, error) {
				w := newWorld(j, bodies)
				in, err := start(handling(j.reserve(j.write)), &services.Services{Store: w.store, Broadcaster: w.topic, Publishers: map[string]event.Publisher{services.EventGrid: w.topic}})
				if err != nil {
					return nil, err
				}
				return w.deliver(ctx, handler{
					handle: func(ctx context.Context, body []byte) error { return in.invoke(ctx, function, body) },
					finish: in.Close,
				})
			}},
			{name: rival, run: func(ctx context.Context) (figures, error) {
				w := newWorld(j, bodies)
				return w.deliver(ctx, handler{
					handle: func(ctx context.Context, body []byte) error {
						var d delivery[order]
						err := json.Unmarshal(body, &d)
						if err != nil {
							return err
						}
						return byHand(ctx, w, d.Data.Event)
					},
					finish: func(context.Context) error { return nil },
				})
			}},
		}, nil
	}
}

// world is an empty store and topic, and the deliveries that are to fill them.
type world struct {
	chore
	bodies [][]byte
	store  remoteStore
	topic  remoteTopic
}

func newWorld(j chore, bodies [][]byte) world {
	net := new(network)
	return world{j, bodies, remoteStore{net, memory.New()}, remoteTopic{net, newLedger("events", len(bodies)), newLedger("broadcasts", len(bodies))}}
}

// deliver times every delivery. Then it repeats some, which must change nothing.
func (w world) deliver(ctx context.Context, h handler) (figures, error) {
	n := len(w.bodies)
	latencies := make([]float64, n)
	began := time.Now()
	err := harness.InParallel(ctx, deliveriesAtOnce, deliveriesAtOnce, func(ctx context.Context, sender int) (err error) {
		for i := sender; i < n && err == nil; i += deliveriesAtOnce {
			sent := time.Now()
			err = h.handle(ctx, w.bodies[i])
			latencies[i] = milliseconds(time.Since(sent))
		}
		return err
	})
	took := time.Since(began)
	err = errors.Join(err, h.finish(ctx))
	if err != nil {
		return nil, err
	}
	slices.Sort(latencies)
	got := figures{throughput: float64(n) / took.Seconds(), latency: median(latencies), perEvent: float64(w.store.requests.Load()) / float64(n)}

	err = harness.InParallel(ctx, min(n, deliveriesAtOnce), deliveriesAtOnce, func(ctx context.Context, i int) error { return h.handle(ctx, w.bodies[i]) })
	return got, errors.Join(err, h.finish(ctx), w.check(ctx))
}

func (w world) check(ctx context.Context) (err error) {
	if w.publishes {
		err = w.topic.received.check()
	}
	if w.updates {
		return errors.Join(err, w.topic.broadcast.check(), checkTallies(ctx, w.store.rows, deliveriesAtOnce, int64(len(w.bodies))))
	}
	written := newLedger("rows", len(w.bodies))
	for _, p := range w.store.rows.Partitions() {
		for row, err := range w.store.rows.Range(ctx, p, rowKeys) {
			if err != nil {
				return err
			}
			written.mark(int(row.Columns["order"].Int()))
		}
	}
	return errors.Join(err, written.check())
}

// inBatches has a function take the host's batch format.
var inBatches = runtime.Batch(eventsPerBatch)

// handling returns an app whose one function takes the orders.
func handling(handler func(context.Context, onceward.Event[order]) error, options ...runtime.Option) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, function, placed, idempotency.Receipt("one step"), handler, options...)
	return app
}

// write gives a new row a new key each time, so that a double would show.
func (j chore) write(_ context.Context, tx *onceward.Tx, r reservation) error {
	if j.publishes {
		reserved.Publish(tx, r)
	}
	if j.updates {
		tx.Broadcast(r.Customer, r)
		return countOrder(tx)
	}
	tx.Put(newRowKey(), r)
	return nil
}

// reserve is a handler that makes one commit, in the order's partition.
func (j chore) reserve(write func(context.Context, *onceward.Tx, reservation) error) func(context.Context, onceward.Event[order]) error {
	return func(ctx context.Context, e onceward.Event[order]) error {
		_, err := onceward.Commit(ctx, reservations.Partition(strconv.Itoa(j.partition(e.Data.Number))), "reserve", func(tx *onceward.Tx) error {
			return write(ctx, tx, e.Data.reservation())
		})
		return err
	}
}

// rowKeys holds every key from newRowKey, and no bookkeeping.
var rowKeys = store.Range{From: "row-", To: "row."}

func newRowKey() string { return "row-" + rand.Text() }

func partitionOf(order int) store.Partition {
	return store.Partition{Table: string(reservations), Key: strconv.Itoa(order)}
}

func insertRow(r reservation) store.Op {
	return store.Op{Action: store.Insert, Key: newRowKey(), Columns: store.Columns{
		"order": store.Int64(int64(r.Order)), "customer": store.String(r.Customer), "items": store.Int64(int64(r.Items)),
	}}
}

// claimWriteComplete is the method of AWS Lambda Powertools' idempotency utility.
func claimWriteComplete(ctx context.Context, w world, e gridEvent[order]) error {
	return underClaim(ctx, w.store, e.ID, func() error {
		_, err := w.store.Apply(ctx, partitionOf(e.Data.Number), []store.Op{insertRow(e.Data.reservation())})
		return err
	})
}

func underClaim(ctx context.Context, rows store.Store, id string, write func() error) error {
	claims := store.Partition{Table: "idempotency", Key: id}
	mark := func(action store.Action, status string) error {
		columns := store.Columns{"status": store.String(status), "at": store.Time(time.Now())}
		_, err := rows.Apply(ctx, claims, []store.Op{{Action: action, Key: function, Columns: columns}})
		return err
	}
	err := mark(store.Insert, "in progress")
	_, taken := errors.AsType[*store.ConflictError](err)
	if taken {
		claim, err := rows.Get(ctx, claims, function)
		if err == nil && claim.Columns["status"].Text() != "completed" {
			err = errors.New("another delivery is in progress")
		}
		return err
	}
	if err != nil {
		return err
	}
	err = write()
	if err != nil {
		return err
	}
	return mark(store.Upsert, "completed")
}

// readCommitPublishMark is the method of NServiceBus's outbox. It broadcasts while it publishes.
func readCommitPublishMark(ctx context.Context, w world, e gridEvent[order]) error {
	p := partitionOf(w.partition(e.Data.Number))
	key := "outbox-" + e.ID
	var tail errgroup.Group
	record, err := w.store.Get(ctx, p, key)
	if errors.Is(err, store.ErrNotFound) {
		r := e.Data.reservation()
		record.Columns = store.Columns{"unsent": store.String(string(encode(r)))}
		insert := (store.Op{Action: store.Insert, Key: key, Columns: record.Columns})
		if !w.updates {
			_, err = w.store.Apply(ctx, p, []store.Op{insertRow(r), insert})
		} else {
			err = addOne(ctx, w.store, p, insert)
		}
		if w.updates && err == nil {
			tail.Go(func() error { return w.topic.Broadcast(ctx, r.Customer, encode(r)) })
		}
	}
	unsent := record.Columns["unsent"].Text()
	if err != nil || unsent == "" {
		return err
	}
	err = w.topic.Publish(ctx, []event.Event{{ID: key, Source: "/shop", Type: string(reserved), Data: []byte(unsent)}})
	if err == nil {
		_, err = w.store.Apply(ctx, p, []store.Op{{Action: store.Upsert, Key: key, Columns: store.Columns{"sent": store.Time(time.Now())}}})
	}
	return errors.Join(err, tail.Wait())
}
