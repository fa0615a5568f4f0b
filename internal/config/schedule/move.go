package schedule

import "time"

// Move returns the tick that takes the place of one which the same schedule had in its
// own location. A schedule that names its hours keeps the tick's date and time on the
// new clock, which may have shown them already. One for every hour keeps its pace.
func (z Zoned) Move(tick time.Time) time.Time {
	before := tick.Add(-time.Second)
	if z.schedule.hours == everyHour {
		return z.Next(before)
	}
	// The new clock may skip or repeat that reading, so come to it from further back than any clock is changed.
	const furthestChange = 3 * time.Hour
	shown := wall(before)
	moved := time.Date(shown.Year(), shown.Month(), shown.Day(), shown.Hour(), shown.Minute(), shown.Second(), 0, z.zone)
	moved = z.Next(moved.Add(-furthestChange))
	for !moved.IsZero() && !wall(moved).After(shown) {
		moved = z.Next(moved)
	}
	return moved
}
