package schedule

import (
	"fmt"
	"strings"
)

// asMeant reads an item of a recurring job's schedule. The host's habits do not bind it, so a
// reversed range wraps round, L is the last day, and what has two readings is refused.
func (f field) asMeant(item string) (set, error) {
	if f.name == "day" && strings.EqualFold(item, "L") {
		return lastDay, nil
	}
	s, err := f.span(item, f.certainValue)
	if err != nil {
		return 0, err
	}
	err = f.checkStep(item, s)
	if err != nil {
		return 0, err
	}
	if s.last < s.first {
		s.last += f.size()
	}
	var values set
	for n := s.first; n <= s.last; n += s.step {
		values |= 1 << (f.min + (n-f.min)%f.size())
	}
	return values, nil
}

// checkStep refuses a step that reads as a pace which the schedule would be far from keeping.
// A step begins again each time that its field does, so */90 would be hourly.
func (f field) checkStep(item string, s span) error {
	switch {
	case s.step < 1:
		return fmt.Errorf("the %s's step must be at least 1, and is %d", f.name, s.step)
	case s.step > f.size(), s.open && s.step > f.size()/2 && s.step < f.size():
		return fmt.Errorf("%q would not be every %d %ss, since a step begins again after %s %d: list the %ss that you mean, or have each run schedule the next",
			item, s.step, f.name, f.name, f.max, f.name)
	case s.step > 1 && s.last < s.first && f.name == "day":
		return fmt.Errorf("%q steps over the end of the month, which is not always the same day: list the days that you mean", item)
	}
	return nil
}

// certainValue is value, except that it takes 7 for Sunday, as Unix cron does, and refuses the beginning of several names.
func (f field) certainValue(text string) (int, error) {
	if f.name == "weekday" && text == "7" {
		return 7, nil // not 0, so that 0-7 is the whole week
	}
	var meanings []string
	for _, name := range f.names {
		if text != "" && strings.HasPrefix(name, strings.ToLower(text)) {
			meanings = append(meanings, name)
		}
	}
	if len(meanings) > 1 {
		return 0, fmt.Errorf("the %s %q could be %s", f.name, text, strings.Join(meanings, " or "))
	}
	return f.value(text)
}
