package work

import (
	"context"

	"github.com/onceward/onceward/event"
)

// Messages that tools look for in an app's log.
const (
	LogDuplicate   = "duplicate: already applied"
	LogTailFailed  = "tail step failed"
	LogFailed      = "invocation failed"
	LogQuarantined = "quarantined"
	LogStranded    = "stranded"
	LogStored      = "stored as a job"
	LogTaskRan     = "ran from the store"
	LogWorkflowRan = "the workflow has had a turn"
	LogParked      = "parked: the function is paused"
	LogStatus      = "onceward status"
	LogNoKey       = "a request wrote with no idempotency key, so a retry would be applied again: " +
		"have callers send an Idempotency-Key header, or say where the key is with runtime.IdempotencyKey"
)

// Observer is told what the engine does. It keeps telemetry libraries out of
// apps that do not ask for them.
type Observer interface {
	// Start opens a span. The storage and publish calls made for it get the
	// returned context, and the returned function ends it.
	Start(ctx context.Context, span Span) (context.Context, func(error))
	// Trace returns the context that events and jobs made now should carry on,
	// or nothing, to pass on the invocation's own.
	Trace(ctx context.Context) event.Trace
	// Record takes one measurement.
	Record(ctx context.Context, m Measurement)
}

// SpanKind is the kind of work that a span covers.
type SpanKind string

// The kinds of span.
const (
	// SpanInvocation covers a handler's run. For a job, it starts once the job is claimed.
	SpanInvocation SpanKind = "invocation"
	SpanCommit     SpanKind = "commit"
	// SpanPublish covers an outbox entry's relay.
	SpanPublish SpanKind = "publish"
	// SpanOnce covers an effect, once it is claimed.
	SpanOnce SpanKind = "once"
	// SpanStep covers the closure of a workflow's Step or Undo.
	SpanStep SpanKind = "step"
	SpanTail SpanKind = "tail"
)

// Span describes a piece of work.
type Span struct {
	Kind SpanKind
	// Name is the name of the commit, effect or step. For an invocation, it is the id.
	Name     string
	Function string
	// Parent is set where the work continues a stored or delivered trace.
	Parent event.Trace
	// Event is what was delivered to an invocation, if anything.
	Event event.Event
}

// Metric is something that the engine measures.
type Metric string

// The metrics.
const (
	// MetricOutcome counts one invocation, and Label is its Outcome.
	MetricOutcome Metric = "outcome"
	// MetricDuplicate counts one commit or claim that was found already applied.
	MetricDuplicate Metric = "duplicate"
	// MetricTailFailure counts one lost step, and Label is its name.
	MetricTailFailure Metric = "tail_failure"
	// MetricOutboxAge is the age of the oldest entry in seconds, at each status line.
	MetricOutboxAge Metric = "outbox_age"
	// MetricJobLateness is the seconds from when a job was due to when it was claimed.
	MetricJobLateness Metric = "job_lateness"
)

// Measurement is one value of a metric.
type Measurement struct {
	Metric   Metric
	Function string
	Label    string
	Value    float64
}

// Unobserved is the Observer of an app that has none.
var Unobserved Observer = unobserved{}

type unobserved struct{}

func (unobserved) Start(ctx context.Context, _ Span) (context.Context, func(error)) {
	return ctx, func(error) {}
}

func (unobserved) Trace(context.Context) event.Trace { return event.Trace{} }

func (unobserved) Record(context.Context, Measurement) {}
