package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

type taskList struct {
	States  []stateTab
	State   string // empty in a search
	Search  *search
	Grouped bool // the list is of one group, which may have gone
	Group   *operator.Group
	Actions *groupActions
	Counted bool // nothing is missing from Entries
	Entries []*entry
	Pager   pager
}

type stateTab struct {
	State string
	Count string // empty for a state on another shelf
}

func tasksPage(v *visit) (taskList, error) {
	text := strings.TrimSpace(v.query.Get("id"))
	if text != "" {
		return searchPage(v, text)
	}
	state := cmp.Or(layout.State(v.query.Get("state")), layout.Quarantined)
	on := slices.IndexFunc(shelves[:], func(states []layout.State) bool { return slices.Contains(states, state) })
	if on < 0 {
		return taskList{}, &operator.NotFoundError{ID: string(state)}
	}
	var page taskList
	err := v.lookFor(func() (bool, error) {
		c, err := v.census(shelf(on))
		page = listTasks(v, c, state, shelves[on])
		return len(page.Entries) > 0, err
	})
	return page, err
}

// listTasks lists the tasks of a census that are in one of the states that it has counted.
func listTasks(v *visit, c *census, state layout.State, counted []layout.State) taskList {
	page := taskList{State: string(state), Counted: !v.Counting}
	for _, other := range operator.States {
		tab := stateTab{State: string(other)}
		if slices.Contains(counted, other) {
			tab.Count = c.Count(other)
		}
		page.States = append(page.States, tab)
	}
	key := v.query.Get("group")
	page.Grouped = key != ""
	i := slices.IndexFunc(c.groups, func(g operator.Group) bool { return g.Key() == key })
	if i >= 0 {
		page.Group = &c.groups[i]
		page.Actions = c.Actions(c.groups[i])
	}
	var found []*entry
	for _, e := range c.entries {
		if e.State == state && (key == "" || page.Group != nil && e.group.Example == page.Group.Example) {
			found = append(found, e)
		}
	}
	page.Entries, page.Pager = paged(v, found, c.partial)
	return page
}
