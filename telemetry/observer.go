package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	nometric "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
)

// scope is the name under which the spans and metrics are reported.
const scope = "github.com/onceward/onceward"

// closeTimeout keeps a collector that is down from holding up the app's exit.
const closeTimeout = 5 * time.Second

// observer is a work.Observer. It opens its providers when first used, and
// again if the app is started after it was closed.
type observer struct {
	open func() providers

	mu      sync.Mutex
	current atomic.Pointer[reporter]
}

type reporter struct {
	tracer      trace.Tracer // nil for no spans
	instruments *instruments
	close       func(context.Context) error
}

func (o *observer) reporter() *reporter {
	r := o.current.Load()
	if r != nil {
		return r
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	r = o.current.Load()
	if r != nil {
		return r
	}
	p := o.open()
	r = &reporter{instruments: newInstruments(cmp.Or[metric.MeterProvider](p.meters, nometric.NewMeterProvider()).Meter(scope)), close: p.close}
	if p.tracers != nil {
		r.tracer = p.tracers.Tracer(scope)
	}
	o.current.Store(r)
	return r
}

// Close sends what is buffered. Losing that is logged, and is no failure of the app.
func (o *observer) Close(ctx context.Context) error {
	r := o.current.Swap(nil)
	if r == nil {
		return nil
	}
	// A drain that ran out of time is when the last spans matter most.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	err := r.close(ctx)
	if err != nil {
		otel.Handle(fmt.Errorf("onceward: the last telemetry was not exported: %w", err))
	}
	return nil
}
