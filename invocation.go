package onceward

import (
	"context"
	"log/slog"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// Logger returns the invocation's logger. Its lines carry the invocation's id,
// the function and the event's id. docs/reference/telemetry.md says how they reach the host.
// Outside a handler it is zap.L().
func Logger(ctx context.Context) *zap.Logger { return invocation.Logger(ctx) }

// Slog returns [Logger] for code that uses log/slog.
func Slog(ctx context.Context) *slog.Logger { return slog.New(zapslog.NewHandler(Logger(ctx).Core())) }

// StableID returns 32 hexadecimal digits that are the same on every delivery of
// this event, job or request, and differ for each function, name and item of
// [Each]. Use it where a random id would be: for row, partition and provider keys.
// In a workflow it is the same inside a [Step] or an [Undo] as outside. It panics outside a handler.
func StableID(ctx context.Context, name string) string { return workflow.StableID(ctx, name) }

// Attempt returns which attempt at its event, message, job, request or tick the
// handler is on, counted from 1. If known is false, there may have been more than n,
// because the source does not count them: Event Grid's count never reaches a function.
//
// Use it for logs, or to choose a fallback. It cannot tell whether the work has been
// done before, because a duplicate may be a first attempt too. It returns 0 outside a handler.
func Attempt(ctx context.Context) (n int, known bool) { return invocation.Attempt(ctx) }

// Reject marks cause as an error that no retry can help. Returned from a handler, it
// quarantines the event or job at once, whole, for a person to read. A business
// refusal needs no person, so make that a result or an event instead.
//
// A single-shot handler is stranded instead, unless cause is also [NotHappened].
func Reject(cause error) error { return work.Reject(cause) }

// Snooze returns the error with which a handler asks to run again after wait, without
// using an attempt. It releases a single-shot claim, so return it only before acting.
func Snooze(wait time.Duration) error { return work.Snooze(wait) }
