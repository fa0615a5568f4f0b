package runtime_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

func TestBadRegistrationNamesTheFunctionAndTheFix(t *testing.T) {
	onEvent := func(a *runtime.App, name string, d idempotency.Declaration, options ...runtime.Option) {
		runtime.OnEvent(a, name, shipped, d, func(context.Context, onceward.Event[parcel]) error { return nil }, options...)
	}
	onJob := func(a *runtime.App, name string, d idempotency.Declaration) {
		runtime.OnJob(a, name, "remind", d, func(context.Context, onceward.Job[parcel]) error { return nil })
	}
	tick := func(context.Context) error { return nil }
	leased := idempotency.Leased("it may repeat")
	for fix, register := range map[string]func(a *runtime.App){
		"idempotency.Receipt(":   func(a *runtime.App) { onEvent(a, "Bad", idempotency.Declaration{}) },
		"why it holds":           func(a *runtime.App) { onEvent(a, "Bad", idempotency.Leased(" ")) },
		"starts with a letter":   func(a *runtime.App) { onEvent(a, "Bad name", oneCommit) },
		`taken by function "BAD`: func(a *runtime.App) { onEvent(a, "BAD", oneCommit); onEvent(a, "Bad", oneCommit) },
		`"OncewardSweep"`:        func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Formerly("oncewardsweep")) },
		"handler is nil":         func(a *runtime.App) { runtime.OnTimer(a, "Bad", "0 * * * * *", harmless, nil) },
		`weekday "7"`:            func(a *runtime.App) { runtime.OnTimer(a, "Bad", "0 0 0 * * 7", harmless, tick) },
		"a topic's subscription": func(a *runtime.App) { runtime.OnServiceBus(a, "Bad", "parcels/subscriptions", harmless, ignoreMessage) },
		"never the connection string": func(a *runtime.App) {
			runtime.OnServiceBus(a, "Bad", "orders", harmless, ignoreMessage, runtime.Connection("Endpoint=sb://x/"))
		},
		"only some of its messages": func(a *runtime.App) {
			runtime.OnEventHub(a, "Good", "readings", harmless, ignoreMessage)
			runtime.OnEventHub(a, "Bad", "Readings/consumergroups/$Default", harmless, ignoreMessage)
		},
		"Sessions does not apply": func(a *runtime.App) {
			runtime.OnEventHub(a, "Bad", "readings", harmless, ignoreMessage, runtime.Sessions())
		},
		"NCRONTAB":              func(a *runtime.App) { runtime.OnTimer(a, "Bad", "hourly", harmless, tick) },
		"[Converges Unsafe]":    func(a *runtime.App) { runtime.OnTimer(a, "Bad", "0 * * * * *", oneCommit, tick) },
		"Receipt Leased Single": func(a *runtime.App) { onJob(a, "Bad", harmless) },
		"a job has one handler": func(a *runtime.App) { onJob(a, "First", leased); onJob(a, "Bad", leased) },
		"under /api/":           func(a *runtime.App) { runtime.OnHTTP(a, "Bad", "/orders", oneCommit, http.NotFound) },
		"admin or runtime":      func(a *runtime.App) { runtime.OnHTTP(a, "Bad", "GET /api/administer", oneCommit, http.NotFound) },
		"malformed":             func(a *runtime.App) { runtime.OnHTTP(a, "Bad", "GET /api/{", oneCommit, http.NotFound) },
		"remove it":             func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Anonymous()) },
		"with a unit":           func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Timeout(30)) },
		"from 1 to 1000":        func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Concurrency(0)) },
		"given twice":           func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Concurrency(1), runtime.Concurrency(2)) },
		"as in time.Minute":     func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Rate(10, 60)) },
		"Rate does not apply": func(a *runtime.App) {
			runtime.OnTimer(a, "Bad", "0 * * * * *", harmless, tick, runtime.Rate(1, time.Second))
		},
		"limits nothing": func(a *runtime.App) {
			runtime.OnQueue(a, "Bad", "notes", harmless, func(context.Context, string) error { return nil }, runtime.LimitBy(func(s string) string { return s }))
		},
		"1 to 5000":         func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Batch(5001)) },
		"the handler takes": func(a *runtime.App) { onEvent(a, "Bad", oneCommit, runtime.Also(onceward.BlobCreated)) },
		"lower-case": func(a *runtime.App) {
			runtime.OnQueue(a, "Bad", "My_Queue", harmless, func(context.Context, string) error { return nil })
		},
	} {
		a := runtime.New()
		register(a)
		_, err := a.Open()
		if err == nil {
			t.Fatalf("%s: the app started", fix)
		}
		contains(t, err.Error(), `function "Bad`, fix)
	}
}
