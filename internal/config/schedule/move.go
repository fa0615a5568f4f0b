package schedule

import "time"

// Move returns the tick that takes the place of one which the same schedule had in its
// own location. A schedule that names its hours keeps the tick's date and time on the
// new clock, which may have shown them already. One for every hour keeps its pace.
func (z Zoned) Move(tick time.Time) time.Time {
	if z.schedule.hours != everyHour {
		tick = time.Date(tick.Year(), tick.Month(), tick.Day(), tick.Hour(), tick.Minute(), tick.Second(), 0, z.zone)
	}
	return z.Next(tick.Add(-time.Nanosecond))
}
