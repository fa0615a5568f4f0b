package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// unfinished is the tab of all the workflows that have not ended.
const unfinished = "unfinished"

func workflowsPage(v *visit) (taskList, error) {
	state := cmp.Or(v.query.Get("state"), unfinished)
	from := []shelf{waiting, open}
	switch {
	case slices.Contains(layout.EndedPhases, layout.Phase(state)):
		from = []shelf{ended}
	case state != unfinished && !slices.Contains(layout.UnfinishedPhases, layout.Phase(state)):
		return taskList{}, &operator.NotFoundError{ID: state}
	}
	var page taskList
	err := v.lookFor(func() (bool, error) {
		var err error
		page, err = listWorkflows(v, state, from)
		return len(page.Entries) > 0, err
	})
	return page, err
}

// listWorkflows lists the workflows in a state, the latest started first.
func listWorkflows(v *visit, state string, from []shelf) (taskList, error) {
	var censuses []*census
	for _, on := range from {
		c, err := v.census(on)
		if err != nil {
			return taskList{}, err
		}
		censuses = append(censuses, c)
	}
	var found []*entry
	counts := map[layout.Phase]int{}
	partial := false
	counted := true
	for _, c := range censuses {
		partial = partial || c.partial
		counted = counted && c.Counted()
		for _, e := range c.entries {
			if e.Workflow == "" || movedOn(e, c, censuses) {
				continue
			}
			counts[e.Workflow]++
			if state == unfinished || state == string(e.Workflow) {
				found = append(found, e)
			}
		}
	}
	slices.SortFunc(found, func(a, b *entry) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(a.ID, b.ID)) })
	page := taskList{State: state, States: []stateTab{{State: unfinished}}, Counted: !v.Counting}
	for _, phase := range slices.Concat(layout.UnfinishedPhases, layout.EndedPhases) {
		tab := stateTab{State: string(phase)}
		if counted && slices.Contains(layout.EndedPhases, phase) == slices.Contains(from, ended) {
			tab.Count = atLeast(counts[phase], partial)
		}
		page.States = append(page.States, tab)
	}
	page.Entries, page.Pager = paged(v, found, partial)
	return page, nil
}
