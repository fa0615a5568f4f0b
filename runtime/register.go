package runtime

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/app"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
)

// OnEvent registers a function for an Event Grid event type.
//
// An error from the handler has Event Grid deliver the event again, and in the end
// dead-letter it for replay. An event that cannot be decoded, fails its Validate
// method, or is of another type or an unknown version is quarantined, and the handler is not called.
func OnEvent[T any](a *App, name string, eventType onceward.EventType[T], declared idempotency.Declaration,
	handler func(context.Context, onceward.Event[T]) error, options ...Option,
) {
	r := newRegistration(name, trigger.Event, reflect.TypeFor[T]())
	r.Filter.Types = []string{string(eventType)}
	r.versions = versionsOf[T]()
	bind := func(ev event.Event, data T, err error) (work.Unit, error) {
		if err != nil {
			return work.Unit{}, err
		}
		typed := onceward.Event[T]{
			ID: ev.ID, Source: ev.Source, Type: onceward.EventType[T](r.spelling(ev.Type)),
			Subject: ev.Subject, Time: ev.Time, DataVersion: ev.DataVersion, Data: data,
		}
		return workOn(r, data, func(ctx context.Context) error {
			first := r.versions.isFirstOfVersion(ev)
			if first {
				warnIfMisread(ctx, ev, new(typed.Data))
			}
			return handler(ctx, typed)
		})
	}
	r.Decode = func(ev event.Event) (work.Unit, error) {
		data, err := decodeVersion[T](r.versions, ev)
		return bind(ev, data, err)
	}
	r.Receive = func() (any, work.Decoder) {
		var data T
		return &data, func(ev event.Event) (work.Unit, error) {
			if !r.versions.isOwn(ev.DataVersion) {
				return r.Decode(ev)
			}
			err := codec.Check(&data, ev.Data)
			return bind(ev, data, err)
		}
	}
	r.register(a, declared, handler == nil, options)
}

// OnJob registers the function that runs a type of scheduled job. It is declared
// Receipt, Leased or SingleShot. Under each, the job is claimed before the handler is
// called, and an error has it tried again, with back-off, until [MaxAttempts] quarantines it.
func OnJob[T any](a *App, name string, jobType onceward.JobType[T], declared idempotency.Declaration,
	handler func(context.Context, onceward.Job[T]) error, options ...Option,
) {
	r := jobRegistration[T](name, string(jobType))
	r.Decode = func(ev event.Event) (work.Unit, error) {
		data, err := decodeVersion[T](r.versions, ev)
		if err != nil {
			return work.Unit{}, err
		}
		return work.Unit{LimitKey: limitKeyOf(r, data), Run: func(ctx context.Context) error {
			job, err := claimedJob(ctx, data)
			if err != nil {
				return err
			}
			return handler(ctx, job)
		}}, nil
	}
	r.register(a, declared, handler == nil, options)
}

func jobRegistration[T any](name, jobType string) *registration {
	r := newRegistration(name, trigger.Job, reflect.TypeFor[T]())
	r.JobType = jobType
	r.Filter = manifest.JobDueFilter(name)
	r.versions = versionsOf[T]()
	return r
}

// claimedJob returns the job that a handler's context has claimed.
func claimedJob[T any](ctx context.Context, data T) (onceward.Job[T], error) {
	scope, err := invocation.Of(ctx)
	if err != nil {
		return onceward.Job[T]{}, err
	}
	job := scope.Invocation().Job()
	partition := onceward.Table(job.Ref.Partition.Table).Partition(layout.UnescapeKey(job.Ref.Partition.Key))
	return onceward.Job[T]{ID: layout.UnescapeKey(job.Ref.ID), Partition: partition, Due: job.Due, Tick: job.Tick.Local(), Attempt: job.Attempts, Data: data}, nil
}

// OnHTTP registers a function for a net/http pattern with a method and a path
// under /api/, such as "POST /api/orders/{id}". Callers need a function key
// unless it is [Anonymous]. Pass the request's context to package onceward.
//
// Under Receipt, one [Caller]'s requests with the same path and Idempotency-Key header
// are one piece of work, and a retry gets the first answer. The same key with another
// body is answered 422. A response cannot be streamed. docs/reference/http.md has the details.
func OnHTTP(a *App, name, pattern string, declared idempotency.Declaration, handler http.HandlerFunc, options ...Option) {
	r := newRegistration(name, trigger.HTTP, nil)
	r.Method, r.Path, _ = strings.Cut(pattern, " ")
	r.HTTP = handler
	r.register(a, declared, handler == nil, options)
}

// OnTimer registers a function for an NCRONTAB schedule, such as "0 */5 * * * *",
// in UTC or in its [Zone]. It is declared Converges or Unsafe. Unless it is Unsafe, a tick
// that fails is tried again every 30 seconds, ten times.
func OnTimer(a *App, name, schedule string, declared idempotency.Declaration, handler func(context.Context) error, options ...Option) {
	r := newRegistration(name, trigger.Timer, nil)
	r.Schedule = schedule
	r.Timer = handler
	r.register(a, declared, handler == nil, options)
}

// OnQueue registers a function for a storage queue in the account of
// AzureWebJobsStorage, or of its [Connection]. A message is JSON, or any text if T
// is string, or any bytes if T is []byte, and may be in base64. One that
// fails is stored and replayed like a dead letter, under the identity that it came
// with. One that cannot be decoded is quarantined.
func OnQueue[T any](a *App, name, queue string, declared idempotency.Declaration,
	handler func(ctx context.Context, message T) error, options ...Option,
) {
	r := messageRegistration(name, trigger.Queue, func(ctx context.Context, e onceward.Event[T]) error { return handler(ctx, e.Data) })
	r.Queue = queue
	r.register(a, declared, handler == nil, options)
}

// registration is a function while its options are applied.
type registration struct {
	app.Function
	payload reflect.Type
	// versions is set for an event function or a job function.
	versions *versions
	// businessKey is a func(payload) string.
	businessKey any
	// limitKey is a func(payload) string.
	limitKey any
}

// described returns the function as the manifest has it. A registration embeds the host's
// Function, which embeds the engine's, which embeds this one. So an option sets its fields directly.
func (r *registration) described() manifest.Function { return r.Function.Function.Function }

func newRegistration(name string, on manifest.Trigger, payload reflect.Type) *registration {
	r := &registration{payload: payload}
	r.Name = name
	r.Trigger = on
	return r
}

func (r *registration) register(a *App, declared idempotency.Declaration, noHandler bool, options []Option) {
	if noHandler {
		a.app.Refuse(r.Name, errors.New("its handler is nil"))
	}
	for _, option := range options {
		a.app.Refuse(r.Name, option.applyTo(r))
	}
	a.app.Refuse(r.Name, r.checkLimit())
	a.app.Register(&r.Function, declared)
}

// spelling returns an event's type as it was registered, so that a handler can
// compare it with its constants. Event Grid's filter ignores case.
func (r *registration) spelling(eventType string) string {
	for _, t := range r.Filter.Types {
		if strings.EqualFold(t, eventType) {
			return t
		}
	}
	return eventType
}

func workOn[T any](r *registration, data T, run func(context.Context) error) (work.Unit, error) {
	unit := work.Unit{Run: run, LimitKey: limitKeyOf(r, data)}
	key, ok := r.businessKey.(func(T) string)
	if ok {
		unit.BusinessKey = key(data)
		if unit.BusinessKey == "" {
			return unit, errors.New("invalid data: its business key is empty")
		}
	}
	return unit, nil
}
