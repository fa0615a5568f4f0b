package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

const (
	slots    = 5
	callTime = 100 * time.Millisecond
)

// limited's size is the events that wait.
var limited = comparison{
	name: "limit", title: "A limit of 5 on 100 ms calls, over three instances", full: 1000, quick: 100,
	targets: []target{{metric: idleShare, atMost: 20}},
	prepare: alone(func(ctx context.Context, size int) (_ figures, err error) {
		rows := remoteStore{new(network), memory.New()}
		called := newLedger("calls", size)
		var running, tooMany atomic.Int64
		instances := make([]instance, 3)
		for i := range instances {
			app := runtime.New()
			runtime.OnEvent(app, function, placed, idempotency.Converges("it stores nothing"), func(_ context.Context, e onceward.Event[order]) error {
				if running.Add(1) > slots {
					tooMany.Add(1)
				}
				time.Sleep(callTime)
				running.Add(-1)
				called.mark(e.Data.Number)
				return nil
			}, runtime.Concurrency(slots))
			instances[i], err = start(app, &services.Services{Store: rows, Native: true})
			if err != nil {
				return nil, err
			}
			defer func() { err = errors.Join(err, instances[i].Close(ctx)) }()
		}
		began := time.Now()
		err = harness.InParallel(ctx, size, deliveriesAtOnce, func(ctx context.Context, i int) error {
			return instances[i%len(instances)].invoke(ctx, function, invocation(orderEvent(i)))
		})
		if err == nil {
			err = harness.Until(ctx, roundTrip, func() (bool, error) { return int(called.total.Load()) >= size, nil })
		}
		n := tooMany.Load()
		if n > 0 {
			err = errors.Join(err, fmt.Errorf("%d calls began while %d were running", n, slots))
		}
		ideal := time.Duration(size) * callTime / slots
		return figures{idleShare: 100 - 100*float64(ideal)/float64(time.Since(began))}, errors.Join(err, called.check())
	}),
}
