package work

import (
	"crypto/rand"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
)

// Call is one request from the host.
type Call struct {
	ID string
	// Log already carries the ID.
	Log *zap.Logger
	// Trace comes from the transport. An event's own trace wins over it.
	Trace event.Trace
	// Body is nil if no request holds memory for the call.
	Body *Body

	Attempt Attempt
	// Key is the work's business key or idempotency key, which may be a secret.
	Key string

	// Reprocess is the label under which a person has the event run again, if any.
	Reprocess string
}

// Body is the memory of one request, which stays in use while any of its handlers runs.
type Body struct {
	Bytes              int64
	Abandoned, Overdue atomic.Int32 // These count the request's handlers that were left running, and those of them that are past their deadlines.
}

// Attempt counts the tries at some work, this one included. The zero value is for a source that does not say.
type Attempt struct {
	N int
	// Known means that no attempt has gone uncounted.
	Known bool
}

// Counted returns the attempt that a source reports, which is zero if it reports none.
func Counted(n int) Attempt { return Attempt{N: n, Known: n > 0} }

// NewCall stands in for the host's request, for work that the process starts itself.
func NewCall(log *zap.Logger) Call {
	id := rand.Text()
	return Call{ID: id, Log: log.WithLazy(zap.String("invocation", id))}
}

// Logger returns the call's logger for one function and, if it has an id, one event.
func (c Call) Logger(function, eventID string) *zap.Logger {
	if eventID == "" {
		return c.Log.With(zap.String("function", function))
	}
	return c.Log.With(zap.String("function", function), zap.String("event", eventID))
}
