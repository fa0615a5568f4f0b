package schedule

import "time"

const (
	everyHour set = 1<<24 - 1
	// horizon is the most years that can pass before 29 February falls on the same weekday again.
	horizon = 40
)

// Next returns the first time after the given one at which the schedule fires, on
// the clock of that time's location. It returns the zero time if there is none.
//
// A schedule that names its hours keeps to the wall clock: times that daylight
// saving skips fire once, as the gap ends, and times that it repeats fire only the
// first time. A schedule for every hour keeps its pace through both changes.
func (s Schedule) Next(after time.Time) time.Time {
	// Each turn searches one stretch of time in which the zone's offset does not change.
	for t := after.Truncate(time.Second).Add(time.Second); ; {
		began, ends := t.ZoneBounds()
		if !ends.IsZero() && !ends.After(t) {
			ends = t.Add(time.Hour) // ZoneBounds can end a leap year a day early
		}
		from := wall(t)
		if !began.IsZero() && s.hours != everyHour {
			// Go on from what the clock would have shown, had it not been changed.
			unchanged := wall(began.Add(-time.Second)).Add(time.Second)
			if t.Equal(began) || unchanged.After(from) {
				from = unchanged
			}
		}
		match := s.first(from)
		if match.IsZero() {
			return match
		}
		next := t.Add(max(match.Sub(wall(t)), 0))
		if ends.IsZero() || next.Before(ends) {
			return next
		}
		t = ends
	}
}

// wall returns what t's clock shows, as a time in UTC, where no hour is skipped or repeated.
func wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// first returns the first match at or after t, which is in UTC.
func (s Schedule) first(t time.Time) time.Time {
	for end := t.AddDate(horizon+1, 0, 0); t.Before(end); {
		var unit time.Duration
		switch {
		case !s.months.has(int(t.Month())) || !s.hasDay(t) || !s.weekdays.has(int(t.Weekday())):
			unit = 24 * time.Hour
		case !s.hours.has(t.Hour()):
			unit = time.Hour
		case !s.minutes.has(t.Minute()):
			unit = time.Minute
		case !s.seconds.has(t.Second()):
			unit = time.Second
		default:
			return t
		}
		t = t.Truncate(unit).Add(unit)
	}
	return time.Time{}
}

func (s Schedule) hasDay(t time.Time) bool {
	return s.days.has(t.Day()) || s.days&lastDay != 0 && t.AddDate(0, 0, 1).Day() == 1
}
