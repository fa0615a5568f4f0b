package schedule

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Timer is a timer function's schedule on the clock of a time zone.
//
// The host's timers know only UTC. So the host is given a wider schedule, which fires at the
// right times of day under each of the zone's offsets, and the app skips the ticks that are not due.
type Timer struct {
	// HostSchedule is that wider schedule.
	HostSchedule string

	own, host Zoned
}

// earlyTick is how long before its time a tick of the host may come.
const earlyTick = 500 * time.Millisecond

// ParseTimer reads a schedule as the host would, in a zone that LoadZone knows.
func ParseTimer(text, zone string) (Timer, error) {
	s, err := Parse(text)
	if err != nil {
		return Timer{}, err
	}
	own, err := s.in(zone)
	if err != nil {
		return Timer{}, err
	}
	fields := strings.Fields(text)
	if len(fields) == 5 {
		fields = slices.Insert(fields, 0, "0")
	}
	daily, err := Parse("0 " + fields[1] + " " + fields[2] + " * * *")
	if err != nil {
		return Timer{}, err
	}

	minutes := map[int]bool{}
	hours := map[int]bool{}
	offsets := offsetsOf(own.zone)
	day := time.Unix(0, 0).UTC()
	for tick := daily.Next(day.Add(-time.Second)); tick.Day() == day.Day(); tick = daily.Next(tick) {
		for _, offset := range offsets {
			minutes[tick.Add(-offset).Minute()] = true
			hours[tick.Add(-offset).Hour()] = true
		}
	}
	t := Timer{HostSchedule: fields[0] + " " + list(minutes, 60) + " " + list(hours, 24) + " * * *", own: own}
	host, err := Parse(t.HostSchedule)
	t.host = Zoned{host, time.UTC}
	return t, err
}

// offsetsOf returns a zone's offsets from UTC. The years are fixed, so that a build does not depend on its date.
func offsetsOf(zone *time.Location) []time.Duration {
	offsets := map[time.Duration]bool{}
	for t := time.Date(2026, 1, 1, 0, 0, 0, 0, zone); t.Year() < 2036; t = t.AddDate(0, 0, 14) {
		_, seconds := t.Zone()
		offsets[time.Duration(seconds)*time.Second] = true
	}
	return slices.Collect(maps.Keys(offsets))
}

// list writes a field that has some of its size's values.
func list(values map[int]bool, size int) string {
	if len(values) == size {
		return "*"
	}
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, strconv.Itoa(value))
	}
	return strings.Join(parts, ",")
}

// IsDue reports whether the function should run for a tick of the host that has come now. The tick was
// planned for the given time, or else, if that is zero, for the last time of HostSchedule.
//
// Each of the host's ticks stands for the time since the one before it. So a time that HostSchedule
// lacks, as when a country changes its rules, runs late and is not lost.
func (t Timer) IsDue(planned, now time.Time) bool {
	const lookBack = 48 * time.Hour // The host's schedule fires every day.
	last := t.host.Latest(now.Add(-lookBack), now.Add(earlyTick))
	if planned.IsZero() || planned.After(last) {
		planned = last
	}
	previous := t.host.Latest(planned.Add(-lookBack), planned.Add(-time.Second))
	next := t.own.Next(previous)
	return !next.IsZero() && !next.After(last)
}
