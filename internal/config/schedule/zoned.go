package schedule

import (
	"fmt"
	"strings"
	"time"
)

// Zoned is a schedule on the clock of one time zone.
type Zoned struct {
	schedule Schedule
	zone     *time.Location
}

// ParseIn reads a recurring job's schedule, in a zone that LoadZone knows. It refuses
// one that never fires, or that would fire at other times than it seems to say.
func ParseIn(text, zone string) (Zoned, error) {
	s, err := parse(strings.Join(strings.Fields(text), " "), field.asMeant)
	if err != nil {
		return Zoned{}, err
	}
	z, err := s.in(zone)
	if err == nil && z.Next(time.Now()).IsZero() {
		err = fmt.Errorf("the schedule %q never fires", text)
	}
	return z, err
}

func (s Schedule) in(zone string) (Zoned, error) {
	location, err := LoadZone(zone)
	return Zoned{s, location}, err
}

// Next is Schedule.Next in the zone.
func (z Zoned) Next(after time.Time) time.Time { return z.schedule.Next(after.In(z.zone)) }

// Latest returns the last time up to now at which the schedule fires, or since if that is later.
func (z Zoned) Latest(since, now time.Time) time.Time {
	// Look back ever further, so that a long gap does not cost a step for each tick in it.
	for back := time.Second; ; back *= 2 {
		from := now.Add(-min(back, now.Sub(since)))
		latest := since
		for tick := z.Next(from); !tick.IsZero() && !tick.After(now); tick = z.Next(tick) {
			latest = tick
		}
		if latest.After(since) || !from.After(since) || back > horizon*366*24*time.Hour {
			return latest
		}
	}
}
