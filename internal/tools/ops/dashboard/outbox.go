package dashboard

import (
	"context"
	"slices"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

type backlog struct {
	Entries []layout.Wakeup
	Counted bool
	Pager   pager
}

func outboxPage(v *visit) (backlog, error) {
	var all []layout.Wakeup
	err := v.lookFor(func() (_ bool, err error) {
		all, err = v.outbox()
		return len(all) > 0, err
	})
	page := backlog{Counted: !v.Counting}
	page.Entries, page.Pager = paged(v, all, len(all) == censusLimit)
	return page, err
}

// outbox returns the commits that have not been relayed, the oldest first. It reads them all, since
// the store keeps them by their next try, and those that have failed for longest come last in that order.
func (v *visit) outbox() ([]layout.Wakeup, error) {
	d := v.dashboard
	return d.outbox.get(v, func(ctx context.Context, work *meter) ([]layout.Wakeup, error) {
		var all []layout.Wakeup
		for w, err := range inspect.Outbox(ctx, d.meteredOperator(work, manifest.Manifest{}).Engine, 0) {
			if err != nil {
				return nil, err
			}
			if len(all) == censusLimit {
				break
			}
			all = append(all, w)
		}
		slices.SortStableFunc(all, func(a, b layout.Wakeup) int { return a.Since.Compare(b.Since) })
		return all, nil
	})
}
