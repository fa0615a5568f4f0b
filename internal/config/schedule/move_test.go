package schedule_test

import (
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/schedule"
)

func TestTickThatMovesToAnotherZoneKeepsItsDay(t *testing.T) {
	for _, c := range []struct{ what, schedule, from, after, to, want string }{
		{"into a gap", "30 2 * * *", "UTC", "2027-03-28T00:00:00Z", "Europe/Berlin", "2027-03-28T03:00:00+02:00"},
		{"out of a gap", "30 2 * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "UTC", "2027-03-28T02:30:00Z"},
		{"into a repeated hour", "30 2 * * *", "UTC", "2027-10-31T00:00:00Z", "Europe/Berlin", "2027-10-31T02:30:00+02:00"},
		{"past its neighbour", "0 9,10 * * *", "UTC", "2027-05-01T09:30:00Z", "Asia/Tokyo", "2027-05-01T10:00:00+09:00"},
		{"every hour", "0 * * * *", "UTC", "2027-05-01T09:30:00Z", "America/Lima", "2027-05-01T05:00:00-05:00"},
	} {
		from, errFrom := schedule.ParseIn(c.schedule, c.from)
		to, errTo := schedule.ParseIn(c.schedule, c.to)
		after, err := time.Parse(time.RFC3339, c.after)
		if errFrom != nil || errTo != nil || err != nil {
			t.Fatal(errFrom, errTo, err)
		}
		got := to.Move(from.Next(after)).Format(time.RFC3339)
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.what, got, c.want)
		}
	}
}
