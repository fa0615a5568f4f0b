package dashboard

import (
	"slices"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	// glanceShard is how many rows of each shard a page reads for itself, so that
	// it is as quick in an incident as on a quiet day.
	glanceShard  = 250
	glanceCauses = 5
	liveSeconds  = 10

	liveParameter = "live"
)

type overview struct {
	sweep.Status
	InOutbox  string // how many commits are
	Causes    causes
	Trends    trends
	Functions []function
	Live      bool
	Toggle    string // the address that turns Live on or off
}

type function struct {
	manifest.Function
	Paused bool
}

func overviewPage(v *visit) (page overview, err error) {
	page.Causes.census, err = v.census(waiting)
	if err != nil {
		return page, err
	}
	page.Status, err = v.Engine.Sweeper.Status(v.ctx, glanceShard)
	if err != nil {
		return page, err
	}
	err = page.countOutbox(v)
	if err != nil {
		return page, err
	}
	page.Trends, err = trendsOf(v)
	if err != nil {
		return page, err
	}
	all := page.Causes.groups
	page.Causes.Groups = all[:min(len(all), glanceCauses)]
	page.Causes.Others = max(len(all)-glanceCauses, 0)
	for _, fn := range v.App.Functions {
		paused := slices.ContainsFunc(v.Paused, func(name string) bool { return name == fn.Name || slices.Contains(fn.Formerly, name) })
		page.Functions = append(page.Functions, function{fn, paused})
	}
	page.Live = v.query.Has(liveParameter)
	page.Toggle = v.link(liveParameter, "1")
	if page.Live {
		v.Reload = liveSeconds
		page.Toggle = v.link(liveParameter, "")
	}
	return page, nil
}

// countOutbox corrects the status, whose glance at a long outbox may miss the oldest entries.
func (page *overview) countOutbox(v *visit) error {
	page.InOutbox = page.Count(page.Outbox)
	if page.Outbox < glanceShard {
		return nil
	}
	all, err := v.outbox()
	if len(all) > 0 {
		page.InOutbox = atLeast(len(all), len(all) == censusLimit)
		page.OutboxOldest = all[0].Since
	}
	return err
}

// Count writes a figure of the status, marked if it may fall short.
func (overview) Count(n int) string { return atLeast(n, n >= glanceShard) }

// Late reports whether something has waited for so long that it needs a person.
func (overview) Late(since time.Time) bool {
	return !since.IsZero() && time.Since(since) > sweep.Patience
}

// causes is what needs a person, in groups.
type causes struct {
	*census
	Groups []operator.Group
	Others int // how many groups are left out
	Pager  pager
}

// Size writes the number of tasks in a group.
func (c causes) Size(g operator.Group) string { return atLeast(g.Count, c.partial) }

// Actions returns the buttons of a group, or nil if it has none.
func (c *census) Actions(g operator.Group) *groupActions {
	if g.Mixed || g.State != layout.Quarantined {
		return nil
	}
	return &groupActions{Group: g, AsOf: c.asOf.Format(time.RFC3339Nano), Size: atLeast(g.Count, c.partial), choices: c.choices[g.Example]}
}

type groupActions struct {
	operator.Group
	AsOf string // the buttons leave alone whatever joined the group after this
	Size string
	choices
}

func quarantinePage(v *visit) (c causes, err error) {
	c.census, err = v.census(waiting)
	c.Groups, c.Pager = paged(v, c.groups, c.partial)
	return c, err
}
