package trigger

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/host/wire"
)

// Timer fires on a schedule. A tick has no identity, so it can have no receipts.
var Timer = define(manifest.Timer, Trigger{
	declarations: []declaration.Kind{declaration.Converges, declaration.Unsafe},
	detail: func(f manifest.Function) string {
		if f.Zone != "" {
			return f.Schedule + " in " + f.Zone
		}
		return f.Schedule
	},
	check:      checkTimer,
	Config:     timerConfig,
	Ticks:      hostTicks,
	Retry:      tickRetry,
	Deliveries: deliveries,
	Write:      writeTick,
})

func checkTimer(f manifest.Function, _ []manifest.Function) error {
	fromSetting := f.Schedule != "" && reference.FindString(f.Schedule) == f.Schedule
	switch {
	case fromSetting && f.Zone != "":
		return errors.New("a schedule with a zone cannot come from a setting, because the build turns it into one for UTC")
	case fromSetting:
		return nil
	case f.Zone != "":
		_, err := schedule.ParseTimer(f.Schedule, f.Zone)
		return err
	}
	_, err := schedule.Parse(f.Schedule)
	return err
}

// hostSchedule is the schedule in UTC that the host keeps.
func hostSchedule(f manifest.Function) string {
	if f.Zone == "" {
		return f.Schedule
	}
	timer, _ := schedule.ParseTimer(f.Schedule, f.Zone) // The schedule has passed checkTimer.
	return timer.HostSchedule
}

func hostTicks(f manifest.Function) (schedule.Schedule, error) {
	unset := SettingsOf(f)
	if len(unset) > 0 {
		return schedule.Schedule{}, fmt.Errorf("its schedule is the setting %s, which is not set", unset[0])
	}
	return schedule.Parse(hostSchedule(f))
}

func timerConfig(f manifest.Function) Config {
	binding := members{"schedule": hostSchedule(f)}
	if isUnsafe(f) {
		// The monitor records a tick only once it has ended, so one that died with its host would run again.
		binding["useMonitor"] = false
	}
	return input("timerTrigger", "timer", binding).retried(tickRetry(f))
}

func isUnsafe(f manifest.Function) bool { return f.Declaration == string(declaration.Unsafe) }

func tickRetry(f manifest.Function) Retry {
	if f.BuiltIn || isUnsafe(f) { // A sweep needs no retry, because the next one does its work.
		return Retry{Attempts: 1}
	}
	return Retry{Attempts: 11, Wait: fixed(30 * time.Second)}
}

// writeTick takes a message's Time to be the time that the tick was planned for. A tick with none is always due.
func writeTick(f manifest.Function, messages ...Message) []byte {
	metadata := wire.Metadata{}
	planned := time.Unix(0, 0)
	if len(messages) > 0 && tickRetry(f).Attempts > 1 {
		metadata["RetryContext"] = retryContext(messages[0])
	}
	if len(messages) > 0 && !messages[0].Time.IsZero() {
		planned = messages[0].Time
	}
	status := "null"
	if f.Zone != "" {
		status = fmt.Sprintf(`{"Next":%s}`, wire.Time(planned))
	}
	return wire.Request(f.Name, "timer", fmt.Appendf(nil, `{"Schedule":{"AdjustForDST":true},"ScheduleStatus":%s,"IsPastDue":false}`, status), metadata)
}

// TickIsDue reports whether a timer function should run for the host's request. One that has a zone gets more ticks than it needs.
func TickIsDue(f manifest.Function, request []byte) bool {
	if f.Zone == "" {
		return true
	}
	timer, _ := schedule.ParseTimer(f.Schedule, f.Zone) // The schedule has passed checkTimer.
	// Without its monitor the host names no time.
	next, _ := wire.Lookup(request, "Data", "timer", "ScheduleStatus", "Next")
	planned, _ := event.ParseTime(next)
	return timer.IsDue(planned, time.Now())
}
