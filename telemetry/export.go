package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"
)

// The host stops an app with SIGKILL, so these bound what is lost. The SDK's
// own defaults are 5 seconds and a minute.
const (
	spanDelay      = time.Second
	metricInterval = 10 * time.Second
)

// The signals, as the names of settings spell them.
const traces, metrics = "TRACES", "METRICS"

// otlp returns an exporter setting for one signal, or else for all.
func otlp(signal, name string) string {
	return cmp.Or(setting("OTEL_EXPORTER_OTLP_"+signal+"_"+name), setting("OTEL_EXPORTER_OTLP_"+name))
}

func setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func exports(signal string) bool {
	return otlp(signal, "ENDPOINT") != "" &&
		!strings.EqualFold(setting("OTEL_SDK_DISABLED"), "true") && !strings.EqualFold(setting("OTEL_"+signal+"_EXPORTER"), "none")
}

// openExporters sets up each signal that has an endpoint. It does not connect.
func openExporters() (p providers) {
	ctx := context.Background()
	self := describeSelf(ctx)
	var shutdowns []func(context.Context) error
	provider := openSignal(ctx, traces, self, newTracerProvider)
	if provider != nil {
		p.tracers = provider
		shutdowns = append(shutdowns, provider.Shutdown)
		otel.SetTracerProvider(provider)
		if len(otel.GetTextMapPropagator().Fields()) == 0 {
			otel.SetTextMapPropagator(w3c)
		}
	}
	meters := openSignal(ctx, metrics, self, newMeterProvider)
	if meters != nil {
		p.meters = meters
		shutdowns = append(shutdowns, meters.Shutdown)
		otel.SetMeterProvider(meters)
	}
	p.close = func(ctx context.Context) error {
		var group errgroup.Group // side by side, so that one collector's outage costs only its own signal
		for _, shutdown := range shutdowns {
			group.Go(func() error { return shutdown(ctx) })
		}
		return group.Wait()
	}
	return p
}

// openSignal returns a signal's provider, or nil if it is turned off or, as it then logs, cannot work.
func openSignal[P any](ctx context.Context, signal string, self *resource.Resource, open func(context.Context, *resource.Resource) (*P, error)) (provider *P) {
	if !exports(signal) {
		return nil
	}
	err := errors.New("the OTLP protocol is set to grpc: use http/protobuf and the collector's HTTP port, or telemetry.EnableWith")
	if !strings.EqualFold(otlp(signal, "PROTOCOL"), "grpc") {
		provider, err = open(ctx, self)
	}
	if err != nil {
		otel.Handle(fmt.Errorf("onceward: %s are not exported: %w", strings.ToLower(signal), err))
	}
	return provider
}

func newTracerProvider(ctx context.Context, self *resource.Resource) (*sdktrace.TracerProvider, error) {
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	var options []sdktrace.BatchSpanProcessorOption
	if setting("OTEL_BSP_SCHEDULE_DELAY") == "" {
		options = append(options, sdktrace.WithBatchTimeout(spanDelay))
	}
	return sdktrace.NewTracerProvider(sdktrace.WithResource(self), sdktrace.WithBatcher(exporter, options...)), nil
}

func newMeterProvider(ctx context.Context, self *resource.Resource) (*sdkmetric.MeterProvider, error) {
	exporter, err := otlpmetrichttp.New(ctx)
	if err != nil {
		return nil, err
	}
	var options []sdkmetric.PeriodicReaderOption
	if setting("OTEL_METRIC_EXPORT_INTERVAL") == "" {
		options = append(options, sdkmetric.WithInterval(metricInterval))
	}
	return sdkmetric.NewMeterProvider(sdkmetric.WithResource(self), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, options...))), nil
}

// describeSelf names the service after its Function app, unless settings name it.
func describeSelf(ctx context.Context) *resource.Resource {
	self, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", cmp.Or(setting("WEBSITE_SITE_NAME"), filepath.Base(os.Args[0]))),
		attribute.String("service.instance.id", rand.Text()), // or instances would overwrite each other's counters
	), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err) // what could be read is still there
	}
	return self
}
