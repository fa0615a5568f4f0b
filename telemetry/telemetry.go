// Package telemetry reports what an app does as OpenTelemetry spans and metrics.
// It is opt-in: an app that does not import it links no OpenTelemetry.
//
// Call [Enable] to export by the standard OTEL_ settings, or [EnableWith] if the
// app sets up the SDK itself. docs/reference/telemetry.md lists the spans and metrics.
package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/runtime"
)

// Enable exports the app's spans and metrics over OTLP/HTTP, to where
// OTEL_EXPORTER_OTLP_ENDPOINT says. With no endpoint it does nothing, so the same
// binary runs on a laptop without a collector.
//
// It does no I/O. The first invocation sets the exporters up, and makes them
// OpenTelemetry's global providers, so that the app's own spans and metrics go
// along. A failure to export is logged, and never fails an invocation.
func Enable(a *runtime.App) {
	if exports(traces) || exports(metrics) {
		a.Observe(&observer{open: openExporters})
	}
}

// EnableWith reports to the given providers, either of which may be nil. They
// are flushed when the app stops, and stay the caller's to shut down. The host
// usually kills an app without warning, so have them export often.
func EnableWith(a *runtime.App, tracers trace.TracerProvider, meters metric.MeterProvider) {
	flush := func(ctx context.Context) (err error) {
		for _, provider := range []any{tracers, meters} {
			p, ok := provider.(interface{ ForceFlush(context.Context) error })
			if ok {
				err = errors.Join(err, p.ForceFlush(ctx))
			}
		}
		return err
	}
	a.Observe(&observer{open: func() providers { return providers{tracers, meters, flush} }})
}

// providers is where an observer reports to.
type providers struct {
	tracers trace.TracerProvider // nil for no spans
	meters  metric.MeterProvider // nil for no metrics
	close   func(context.Context) error
}
