package schedule_test

import (
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/testkit/testenv"
)

func TestAZonedTimerRunsAtItsOwnTimesThroughAYearOfTheHostsTicks(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	end := start.AddDate(1, 0, 0)
	for _, c := range []struct{ text, zone, host string }{
		{"0 0 9 * * Mon-Fri", "Europe/Berlin", "0 0 7,8 * * *"},
		{"15 0 1 * *", "Asia/Kolkata", "0 45 18 * * *"},
		{"30 0 23 * * Sun", "Pacific Standard Time", "30 0 6,7 * * *"},
		{"0 0 12 * * *", "Australia/Lord_Howe", "0 0,30 1 * * *"},
		{"0 0 2 * * *", "Europe/Berlin", "0 0 0,1 * * *"}, // which one night skips, and another repeats
	} {
		timer, err := schedule.ParseTimer(c.text, c.zone)
		testenv.Must(t, err)
		host, err := schedule.Parse(timer.HostSchedule)
		testenv.Must(t, err)
		own, err := schedule.ParseIn(c.text, c.zone)
		testenv.Must(t, err)

		var got, want []time.Time
		for tick := host.Next(start); tick.Before(end); tick = host.Next(tick) {
			due := timer.IsDue(tick, tick.Add(-time.Millisecond))
			if due {
				got = append(got, tick)
			}
			if timer.IsDue(time.Time{}, tick.Add(5*time.Second)) != due {
				t.Fatalf("%s: the tick of %s is taken differently when the host does not name it", c.text, tick)
			}
		}
		for tick := own.Next(start); tick.Before(end); tick = own.Next(tick) {
			want = append(want, tick)
		}
		if timer.HostSchedule != c.host || len(got) == 0 || !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Errorf("%s in %s: the host has %q, want %q; it ran %d times, want %d", c.text, c.zone, timer.HostSchedule, c.host, len(got), len(want))
		}
	}
}

func TestALateTickOfAZonedTimerRunsIfItsTimeWasMissed(t *testing.T) {
	timer, err := schedule.ParseTimer("0 0 9 * * Mon", "Europe/Berlin")
	testenv.Must(t, err)
	sunday := time.Date(2027, 1, 3, 7, 0, 0, 0, time.UTC)
	if timer.IsDue(sunday, sunday.Add(20*time.Hour)) || !timer.IsDue(sunday, sunday.AddDate(0, 0, 3)) {
		t.Error("a host that was down from Sunday must run the timer only if it missed Monday morning")
	}
}
