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
	SpanInvocation SpanKind = "invocation" // a handler's run; for a job, once it is claimed
	SpanCommit     SpanKind = "commit"
	SpanPublish    SpanKind = "publish" // an outbox entry's relay
	SpanOnce       SpanKind = "once"    // an effect, once it is claimed
	SpanStep       SpanKind = "step"    // the closure of a workflow's Step or Undo
	SpanTail       SpanKind = "tail"
)

// Span describes a piece of work.
type Span struct {
	Kind     SpanKind
	Name     string // of the commit, effect or step; for an invocation, its id
	Function string
	Parent   event.Trace // set where the work continues a stored or delivered trace
	Event    event.Event // for an invocation, what was delivered, if anything
}

// Metric is something that the engine measures.
type Metric string

// The metrics.
const (
	MetricOutcome     Metric = "outcome"      // one invocation; Label is its Outcome
	MetricDuplicate   Metric = "duplicate"    // one commit or claim found already applied
	MetricTailFailure Metric = "tail_failure" // one lost step; Label is its name
	MetricOutboxAge   Metric = "outbox_age"   // seconds: the oldest entry, at each status line
	MetricJobLateness Metric = "job_lateness" // seconds from due to claimed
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
