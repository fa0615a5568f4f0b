// Package schedule reads NCRONTAB, and says when it next fires. A timer's schedule means what
// it means to the Functions host (Parse). A recurring job's means what its author meant (ParseIn).
package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Schedule is a set of times on a wall clock. Unlike in Unix cron, a day must
// match both the day of the month and the weekday. The zero value never fires.
type Schedule struct {
	seconds, minutes, hours, days, months, weekdays set
}

// lastDay stands in a set of days for the last one of any month. No month has a day 0.
const lastDay set = 1 << 0

// set has one bit for each value of a field.
type set uint64

func (s set) has(n int) bool { return s&(1<<n) != 0 }

type field struct {
	name     string
	min, max int
	names    []string // from min upward
}

var fields = [...]field{
	{name: "second", max: 59},
	{name: "minute", max: 59},
	{name: "hour", max: 23},
	{name: "day", min: 1, max: 31},
	{name: "month", min: 1, max: 12, names: []string{
		"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
	}},
	{name: "weekday", max: 6, names: []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}},
}

// Parse reads six fields, or five without the seconds. It refuses what the host refuses.
func Parse(text string) (Schedule, error) { return parse(text, field.asHost) }

// parse reads each item of each field's list with the given function.
func parse(text string, read func(f field, item string) (set, error)) (Schedule, error) {
	const form = `the schedule %q must be NCRONTAB, such as "0 */5 * * * *" (second, minute, hour, day, month, weekday): %w`
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' })
	if len(parts) == len(fields)-1 {
		parts = slices.Insert(parts, 0, "0")
	}
	if len(parts) != len(fields) {
		return Schedule{}, fmt.Errorf(form, text, fmt.Errorf("it needs 5 or 6 fields, and has %d", len(parts)))
	}
	var s Schedule
	for i, into := range []*set{&s.seconds, &s.minutes, &s.hours, &s.days, &s.months, &s.weekdays} {
		for item := range strings.SplitSeq(parts[i], ",") {
			values, err := read(fields[i], item)
			if err != nil {
				return Schedule{}, fmt.Errorf(form, text, err)
			}
			*into |= values
		}
	}
	return s, nil
}

// span is one item of a list: a star, a value or a range, with or without a step.
type span struct {
	first, last, step int
	open              bool // it names no end, and so runs to the field's
}

// span reads an item, and uses the given function for the values in it.
func (f field) span(item string, value func(string) (int, error)) (span, error) {
	s := span{first: f.min, last: f.max, step: 1, open: true}
	ends, stepText, stepped := strings.Cut(item, "/")
	if stepped {
		step, err := strconv.ParseInt(stepText, 10, 32)
		if err != nil {
			return s, fmt.Errorf("the %s's step %q is not a number", f.name, stepText)
		}
		s.step = int(step)
	}
	if ends == "*" {
		return s, nil
	}
	from, to, ranged := strings.Cut(ends, "-")
	var err error
	s.first, err = value(from)
	if err != nil || stepped && !ranged {
		return s, err
	}
	s.open = false
	s.last = s.first
	if ranged {
		s.last, err = value(to)
	}
	return s, err
}

// asHost reads an item as the host does, which swaps the ends of a reversed range and takes a step below 1 for 1.
func (f field) asHost(item string) (set, error) {
	s, err := f.span(item, f.value)
	if err != nil {
		return 0, err
	}
	step := min(max(s.step, 1), f.size())
	var values set
	for n := min(s.first, s.last); n <= max(s.first, s.last); n += step {
		values |= 1 << n
	}
	return values, nil
}

// size is how many values the field has.
func (f field) size() int { return f.max - f.min + 1 }

// value reads a number, or any beginning of a name.
func (f field) value(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 8)
	if err == nil && int(n) >= f.min && int(n) <= f.max {
		return int(n), nil
	}
	for i, name := range f.names {
		if text != "" && strings.HasPrefix(name, strings.ToLower(text)) {
			return f.min + i, nil
		}
	}
	return 0, fmt.Errorf("the %s %q is not one of %d to %d", f.name, text, f.min, f.max)
}
