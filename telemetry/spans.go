package telemetry

import (
	"context"
	"crypto/sha256"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/redact"
	"github.com/onceward/onceward/internal/engine/work"
)

// The attributes. Those outside "onceward." follow OpenTelemetry's conventions.
const (
	functionKey    = attribute.Key("faas.name")
	invocationKey  = attribute.Key("faas.invocation_id")
	eventIDKey     = attribute.Key("cloudevents.event_id")
	eventSourceKey = attribute.Key("cloudevents.event_source")
	eventTypeKey   = attribute.Key("cloudevents.event_type")
	outcomeKey     = attribute.Key("onceward.outcome")
	duplicateKey   = attribute.Key("onceward.duplicate")
	stepKey        = attribute.Key("onceward.step")
)

var w3c propagation.TraceContext

// Start implements work.Observer.
func (o *observer) Start(ctx context.Context, s work.Span) (context.Context, func(error)) {
	tracer := o.reporter().tracer
	if tracer == nil {
		return ctx, func(error) {}
	}
	name, options := describe(s)
	if isRoutine(s) {
		started := trace.WithTimestamp(time.Now())
		return ctx, func(err error) {
			if err != nil {
				_, span := tracer.Start(ctx, name, append(options, started)...)
				end(span, s, err)
			}
		}
	}
	spanCtx, span := tracer.Start(withParent(ctx, s), name, options...)
	return spanCtx, func(err error) { end(span, s, err) }
}

// isRoutine reports whether a span is worth keeping only if it fails: the sweep,
// which runs every few seconds, and a relay that has only jobs to set.
func isRoutine(s work.Span) bool {
	return s.Kind == work.SpanInvocation && s.Function == manifest.SweepFunction || s.Kind == work.SpanPublish && s.Name == ""
}

func describe(s work.Span) (name string, _ []trace.SpanStartOption) {
	name = strings.TrimSpace(string(s.Kind) + " " + text(s.Name))
	kind := trace.SpanKindInternal
	var attributes []attribute.KeyValue
	add := func(key attribute.Key, value string) {
		if value != "" {
			attributes = append(attributes, key.String(text(value)))
		}
	}
	add(functionKey, s.Function)
	switch s.Kind {
	case work.SpanInvocation:
		name, kind = s.Function, trace.SpanKindServer
		if s.Event.ID != "" {
			kind = trace.SpanKindConsumer
		}
		add(invocationKey, s.Name)
		add(eventIDKey, s.Event.ID)
		add(eventSourceKey, s.Event.Source)
		add(eventTypeKey, s.Event.Type)
	case work.SpanPublish:
		kind = trace.SpanKindProducer
		add(eventTypeKey, s.Name)
	}
	return name, []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(attributes...)}
}

// withParent puts a span in the trace that its work was stored or delivered with.
func withParent(ctx context.Context, s work.Span) context.Context {
	if s.Parent.Parent != "" {
		carrier := propagation.MapCarrier{"traceparent": s.Parent.Parent, "tracestate": s.Parent.State}
		parent := trace.SpanContextFromContext(w3c.Extract(context.Background(), carrier))
		if parent.IsValid() {
			return trace.ContextWithRemoteSpanContext(ctx, parent)
		}
	}
	if s.Event.ID == "" {
		return ctx
	}
	// An event that came with no trace starts one that follows from its identity,
	// so that its redeliveries and its replay land there too. Given a trace id and
	// no span id, the SDK makes a root span.
	sum := sha256.Sum256([]byte(s.Event.Source + "\x00" + s.Event.ID))
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(trace.TraceID(sum[:16])))
}

func end(span trace.Span, s work.Span, err error) {
	// A snooze from a tail step is not honoured: the step is lost.
	if err != nil && (work.OutcomeOf(err) != work.Snoozed || s.Kind == work.SpanTail) {
		span.SetStatus(codes.Error, text(redact.Text(err.Error())))
	}
	span.End()
}

// Trace implements work.Observer.
func (o *observer) Trace(ctx context.Context) event.Trace {
	carrier := propagation.MapCarrier{}
	w3c.Inject(ctx, carrier)
	return event.Trace{Parent: carrier["traceparent"], State: carrier["tracestate"]}
}

// text bounds a string and makes it valid UTF-8, without which a collector refuses its whole batch.
func text(s string) string {
	const most = 2000
	return strings.ToValidUTF8(s[:min(len(s), most)], "?")
}
