package operator

import (
	"cmp"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// maxGroups bounds memory where every reason is different.
const maxGroups = 1000

// Group counts the tasks of one function that are in one state for one cause.
type Group struct {
	Function string       `json:"function"`
	State    layout.State `json:"state"`
	Kind     layout.Kind  `json:"kind"`
	Effect   string       `json:"effect,omitempty"` // the name of a Once
	Verdict  Verdict      `json:"action,omitempty"` // if it counts results
	Reason   string       `json:"reason"`           // with # for each id and number
	Count    int          `json:"count"`
	Oldest   time.Time    `json:"oldest"`
	Newest   time.Time    `json:"newest"`
	Example  string       `json:"example"`        // one task's id
	Mixed    bool         `json:"mixed,omitzero"` // it holds whatever came after too many different causes
}

func groupOf(r Row) Group {
	return Group{Function: r.Function, State: r.State, Kind: r.Kind, Effect: withoutIDs(r.Effect), Reason: CauseOf(r.Reason)}
}

// Key selects the group's tasks in a Filter.
func (g Group) Key() string {
	return layout.Hash(g.Function, string(g.State), string(g.Kind), g.Effect, g.Reason)
}

// Groups adds rows up, by their cause.
type Groups map[Group]*Group

// Add counts a row, and returns its group.
func (gs Groups) Add(r Row) *Group { return gs.add(groupOf(r), r) }

// AddResult counts a result. Refusals are grouped by why they were refused.
func (gs Groups) AddResult(r Result) {
	key := groupOf(r.Row)
	key.Verdict = r.Verdict
	if r.Verdict == Refused {
		key.Reason = r.Why
	}
	gs.add(key, r.Row)
}

func (gs Groups) add(key Group, r Row) *Group {
	if gs[key] == nil && len(gs) >= maxGroups {
		key.Effect = ""
		key.Reason = "(other reasons)"
		key.Mixed = true
	}
	g := gs[key]
	if g == nil {

		g = new(key)
		g.Oldest = r.Time
		g.Example = r.ID
		gs[key] = g
	}
	g.Count++
	if r.Time.Before(g.Oldest) {
		g.Oldest = r.Time
	}
	if r.Time.After(g.Newest) {
		g.Newest = r.Time
	}
	return g
}

// Sorted returns the groups, the largest first.
func (gs Groups) Sorted() (sorted []Group) {
	for _, g := range gs {
		sorted = append(sorted, *g)
	}
	slices.SortFunc(sorted, func(a, b Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Function, b.Function), cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.State, b.State), cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Example, b.Example))
	})
	return sorted
}
