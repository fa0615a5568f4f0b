package telemetry

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/engine/work"
)

// readingLife is how long an outbox age is reported. It is read once a minute,
// by whichever instance sweeps, and one that has stopped must not repeat its last.
const readingLife = 90 * time.Second

type instruments struct {
	invocations, duplicates, tailFailures metric.Int64Counter
	jobLateness                           metric.Float64Histogram
	outboxAge                             atomic.Pointer[reading]
}

type reading struct {
	value float64
	at    time.Time
}

func newInstruments(meter metric.Meter) *instruments {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	in := &instruments{
		invocations:  counter("onceward.invocations", "{invocation}", "Runs of a handler, by outcome."),
		duplicates:   counter("onceward.duplicates", "{step}", "Commits, effects and claims that were found already applied."),
		tailFailures: counter("onceward.tail.failures", "{step}", "Tail steps that were lost."),
	}
	var latenessErr error
	in.jobLateness, latenessErr = meter.Float64Histogram("onceward.job.lateness", metric.WithUnit("s"),
		metric.WithDescription("Time from a job's being due to its being claimed."),
		metric.WithExplicitBucketBoundaries(1, 2.5, 5, 10, 15, 30, 60, 120, 300, 900, 3600))
	_, ageErr := meter.Float64ObservableGauge("onceward.outbox.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest event that is stored and not yet sent."),
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error {
			r := in.outboxAge.Load()
			if r != nil && time.Since(r.at) < readingLife {
				o.Observe(r.value)
			}
			return nil
		}))
	err := errors.Join(append(errs, latenessErr, ageErr)...)
	if err != nil {
		otel.Handle(err) // the instruments still work
	}
	return in
}

// Record implements work.Observer.
func (o *observer) Record(ctx context.Context, m work.Measurement) {
	in := o.reporter().instruments
	function := functionKey.String(m.Function)
	switch m.Metric {
	case work.MetricOutcome:
		outcome := outcomeKey.String(m.Label)
		in.invocations.Add(ctx, 1, metric.WithAttributes(function, outcome))
		trace.SpanFromContext(ctx).SetAttributes(outcome)
	case work.MetricDuplicate:
		in.duplicates.Add(ctx, 1, metric.WithAttributes(function))
		trace.SpanFromContext(ctx).SetAttributes(duplicateKey.Bool(true))
	case work.MetricTailFailure:
		in.tailFailures.Add(ctx, 1, metric.WithAttributes(function, stepKey.String(text(m.Label))))
	case work.MetricJobLateness:
		in.jobLateness.Record(ctx, m.Value, metric.WithAttributes(function))
	case work.MetricOutboxAge:
		in.outboxAge.Store(&reading{m.Value, time.Now()})
	}
}
