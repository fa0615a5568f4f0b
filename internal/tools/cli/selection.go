package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// selection is embedded by the commands that take many tasks.
type selection struct {
	idFlags
	Function     given          `placeholder:"NAME" help:"Only this function's."`
	Type         given          `placeholder:"TYPE" help:"Only this event or job type."`
	Reason       given          `placeholder:"TEXT" help:"Only those whose reason holds this text."`
	Outcome      given          `placeholder:"OUTCOME" help:"Only those that last ended so: applied, duplicate, refused, stranded, failed."`
	State        []layout.State `enum:"quarantined,stranded,pending,claimed,done,cancelled" placeholder:"STATE" help:"Only in these states: ${enum}."`
	Since        moment         `placeholder:"TIME" help:"Only those published (for a job: due; for a workflow: started) from then: a time, a date, or how long ago, as in 90m or 2d."`
	Until        moment         `placeholder:"TIME" help:"Only those from before then."`
	CreatedSince moment         `placeholder:"TIME" help:"Only those scheduled, started or stored from then, whenever they are due."`
	CreatedUntil moment         `placeholder:"TIME" help:"Only those scheduled, started or stored before then."`
	Group        bool           `help:"Count them by function and reason."`
}

// filter returns the flags as a Filter. If they name no ids and no states, it selects the usual
// states.
func (s selection) filter(kinds []layout.Kind, usual ...layout.State) operator.Filter {
	named := s.byID()
	f := operator.Filter{
		IDs: named.IDs, MoreIDs: named.MoreIDs, Kinds: kinds, States: s.State, Function: string(s.Function), Type: string(s.Type),
		Reason: string(s.Reason), Outcome: string(s.Outcome), Since: s.Since.at, Until: s.Until.at,
		CreatedSince: s.CreatedSince.at, CreatedUntil: s.CreatedUntil.at,
	}
	if !f.HasIDs() && len(s.State) == 0 {
		f.States = usual
	}
	return f
}

// misspelt returns an error if --function names no function of the app. Call it only after nothing has
// matched, because a function that was removed may have left tasks.
func (s selection) misspelt(on session) error {
	_, known := on.App.Find(string(s.Function))
	if known || s.Function == "" || len(on.App.Functions) == 0 {
		return nil
	}
	_, err := on.Function(string(s.Function))
	return err
}

func (s selection) isEmpty() bool {
	anyTime := cmp.Or(s.Since, s.Until, s.CreatedSince, s.CreatedUntil)
	return !s.byID().HasIDs() && len(s.State) == 0 && s.Function+s.Type+s.Reason+s.Outcome == "" && anyTime.at.IsZero()
}

// given is a flag's text. It refuses to be empty, since a script's unset
// variable would otherwise select more than was meant, or another store.
type given string

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *given) UnmarshalText(text []byte) error {
	*g = given(text)
	if strings.TrimSpace(string(text)) == "" {
		return fmt.Errorf("%q is empty", text)
	}
	return nil
}

// moment is a time, a date in UTC, or how long ago.
type moment struct{ at time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *moment) UnmarshalText(raw []byte) (err error) {
	text := strings.TrimPrefix(strings.TrimSpace(string(raw)), "-") // other tools spell two hours ago -2h
	ago, err := time.ParseDuration(text)
	number, inDays := strings.CutSuffix(text, "d")
	if inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		ago = time.Duration(days) * 24 * time.Hour
	}
	if err == nil {
		m.at = time.Now().Add(-ago)
		return nil
	}
	m.at, err = time.Parse(time.DateOnly, text)
	if err == nil {
		return nil
	}
	m.at, err = event.ParseTime(text)
	if err != nil {
		return fmt.Errorf("%.64q is not a time (2027-01-31T09:30:00Z), a date (2027-01-31) or how long ago (90m, 2d)", text)
	}
	return nil
}
