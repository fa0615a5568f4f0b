package main

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

const roundTrip = 10 * time.Millisecond

// network counts requests, and makes each take a round trip.
type network struct {
	requests atomic.Int64
	instant  bool // it only counts
}

func (n *network) cross() {
	n.requests.Add(1)
	if !n.instant {
		time.Sleep(roundTrip)
	}
}

// remoteStore is the in-memory store, which keeps to Azure Tables' rules, across a network.
type remoteStore struct {
	*network
	rows *memory.Store
}

func (s remoteStore) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	s.cross()
	return s.rows.Get(ctx, p, key)
}

func (s remoteStore) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	s.cross()
	return s.rows.Range(ctx, p, r)
}

func (s remoteStore) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	s.cross()
	return s.rows.Apply(ctx, p, ops)
}

// remoteTopic takes the events and the broadcasts of reservations across a network.
type remoteTopic struct {
	*network
	received, broadcast *ledger
}

func (t remoteTopic) Publish(_ context.Context, events []event.Event) (err error) {
	t.cross()
	for _, e := range events {
		err = errors.Join(err, markOrder(t.received, e.Data))
	}
	return err
}

func (t remoteTopic) Broadcast(_ context.Context, _ string, message []byte) error {
	t.cross()
	return markOrder(t.broadcast, message)
}

func markOrder(in *ledger, data []byte) error {
	var r reservation
	err := json.Unmarshal(data, &r)
	if err != nil {
		return err
	}
	in.mark(r.Order)
	return nil
}
