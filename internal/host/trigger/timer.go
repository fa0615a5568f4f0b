package trigger

import (
	"time"

	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/host/wire"
)

// Timer fires on a schedule. A tick has no identity, so it can have no receipts.
var Timer = define(manifest.Timer, Trigger{
	declarations: []idempotency.Kind{idempotency.KindConverges, idempotency.KindUnsafe},
	detail:       func(f manifest.Function) string { return f.Schedule },
	check: func(f manifest.Function, _ []manifest.Function) error {
		_, err := schedule.Parse(f.Schedule)
		return err
	},
	Config: func(f manifest.Function) Config {
		return input("timerTrigger", "timer", members{"schedule": f.Schedule}).retried(tickRetry(f))
	},
	Ticks:      func(f manifest.Function) (schedule.Schedule, error) { return schedule.Parse(f.Schedule) },
	Retry:      tickRetry,
	Deliveries: deliveries,
	Write: func(f manifest.Function, messages ...Message) []byte {
		metadata := wire.Metadata{}
		if len(messages) > 0 && tickRetry(f).Attempts > 1 {
			metadata["RetryContext"] = retryContext(messages[0])
		}
		return wire.Request(f.Name, "timer", []byte(`{"Schedule":{"AdjustForDST":true},"ScheduleStatus":null,"IsPastDue":false}`), metadata)
	},
})

func tickRetry(f manifest.Function) Retry {
	if f.BuiltIn || f.Declaration == string(idempotency.KindUnsafe) { // A sweep needs no retry, because the next one does its work.
		return Retry{Attempts: 1}
	}
	return Retry{Attempts: 11, Wait: fixed(30 * time.Second)}
}
