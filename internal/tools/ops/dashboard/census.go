package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// A shelf is the states whose tasks the store lists together.
type shelf int

const (
	waiting shelf = iota // for a person
	open
	ended
)

var shelves = [...][]layout.State{waiting: inspect.Waiting, open: inspect.Open, ended: inspect.Ended}

// censusLimit bounds the dashboard's memory.
const censusLimit = 250_000

// census is a summary of every task on a shelf. A store keeps tasks in no useful
// order, so totals, sorting, groups and search all work from this.
type census struct {
	entries []*entry       // in the order that lists show them
	texts   []text         // what a search looks in, for each entry
	place   map[string]int // of each entry, by its id
	cut     int            // how many entries have only the start of their data searched
	counts  map[layout.State]int
	groups  []operator.Group
	choices map[string]choices // by a group's example
	asOf    time.Time          // the latest change to any of them, by the app's clock, for Filter.AsOf
	partial bool               // there were more than censusLimit
}

// entry is a task in a list.
type entry struct {
	operator.Row
	Data   string // the start of the task's data, by which a person tells it from others
	Loose  bool   // a search has found its text only inside a longer word
	group  *operator.Group
	parent string // of an effect: the task that waits for it
}

// text is what a search looks in for one task, in lower case.
type text struct {
	words string // its ids, its names and its error
	data  string // empty for a task that waits for a person, whose data is in the payloads
}

// counter returns the function that takes a shelf's census.
func (d *dashboard) counter(s shelf) reader[*census] {
	return func(ctx context.Context, work *meter) (*census, error) {
		app, err := d.app(ctx) // which says whose a job is now, and so whether it is paused
		if err != nil {
			return nil, err
		}
		o := d.meteredOperator(work, app)
		c := &census{counts: map[layout.State]int{}, choices: map[string]choices{}}
		groups := operator.Groups{}
		var kept room
		texts := map[string]text{} // by the entry's id
		for found, err := range o.Tasks(ctx, operator.Filter{States: shelves[s]}) {
			if err != nil {
				return nil, err
			}
			c.partial = len(c.entries) == censusLimit
			if c.partial {
				break
			}
			e := &entry{Row: operator.RowOf(found), parent: found.Parent}
			var p payload
			if s != waiting { // whose entries have no payloads
				data, _ := dataOf(ctx, o, found) // If this fails, the task's own page shows why.
				p = kept.keep(data)
			}
			if p.cut {
				c.cut++
			}
			e.Data = p.start
			words := strings.Join([]string{
				e.ID, e.Key, e.Partition, e.EventID, found.MessageID, found.Work, found.Item, e.Function, e.Type, e.Effect, operator.WithoutStack(e.Reason),
			}, "\n")
			texts[e.ID] = text{words: strings.ToLower(words), data: p.searched}
			if s == waiting {
				e.group = groups.Add(e.Row)
				c.choices[e.group.Example] = c.choices[e.group.Example].or(choicesOf(o, found))
			}
			c.counts[e.State]++
			if e.Updated.After(c.asOf) {
				c.asOf = e.Updated
			}
			c.entries = append(c.entries, e)
		}
		c.groups = groups.Sorted()
		slices.SortFunc(c.entries, func(a, b *entry) int {
			if s == open { // the next to run comes first
				return cmp.Or(a.When().Compare(b.When()), strings.Compare(a.ID, b.ID))
			}
			return cmp.Or(b.When().Compare(a.When()), strings.Compare(a.ID, b.ID))
		})
		c.index(texts)
		return c, nil
	}
}

// index lays the texts out in the entries' order. It copies the words, so that they lie side by side
// in memory: a search that has to fetch each from wherever it was read takes several times as long.
func (c *census) index(texts map[string]text) {
	c.texts = make([]text, len(c.entries))
	c.place = make(map[string]int, len(c.entries))
	for i, e := range c.entries {
		read := texts[e.ID]
		c.texts[i] = text{words: strings.Clone(read.words), data: read.data}
		c.place[e.ID] = i
	}
}

// movedOn reports whether another census has a later state of an entry's task.
// Censuses are taken at different times, so two may have a task that has changed its shelf.
func movedOn(e *entry, from *census, all []*census) bool {
	for _, c := range all {
		if c == from {
			continue
		}
		i, listed := c.place[e.ID]
		if listed && c.entries[i].Updated.After(e.Updated) {
			return true
		}
	}
	return false
}

// When is the time of a pending task's next run, or of any other's last change.
func (e *entry) When() time.Time {
	if e.State == layout.Pending && !e.Due.IsZero() {
		return e.Due
	}
	return e.Updated
}

// Account says why the task is not done, or how it ended.
func (e *entry) Account() string {
	if e.Workflow == "" && slices.Contains(inspect.Ended, e.State) {
		return string(e.Outcome)
	}
	return e.Reason
}

// census returns a shelf's census, which is empty while the first is being taken.
func (v *visit) census(s shelf) (*census, error) {
	c, err := v.dashboard.censuses[s].get(v, v.dashboard.counter(s))
	return cmp.Or(c, &census{}), err
}

// Counted reports whether the census has been taken.
func (c *census) Counted() bool { return c.counts != nil }

// Count writes the number of tasks in a state.
func (c *census) Count(state layout.State) string {
	if !c.Counted() {
		return "…"
	}
	return atLeast(c.counts[state], c.partial)
}
