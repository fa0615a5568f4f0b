package invocation

import (
	"context"
	"errors"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

var errTypeUnknown = errors.New("an earlier version of Onceward handled this business key, and did not record for which event type: " +
	"if this event is new, replay it with --force, and if not, discard it")

// refuseUntyped refuses a step that an earlier version took for the same business
// key. That may or may not have been for this event's type, and only a person can tell.
func (inv *Invocation) refuseUntyped(ctx context.Context, own string, rowUnder func(identity string) layout.RowRef) error {
	if inv.identity.untyped == "" || inv.forced {
		return nil
	}
	step := func(identity string) (taken, typed bool, err error) {
		at := rowUnder(identity)
		if identity == inv.identity.untyped { // A partition may be named after a stable id, which has changed too.
			for id, untyped := range inv.untypedIDs.Range {
				at.Partition.Key = strings.ReplaceAll(at.Partition.Key, id.(string), untyped.(string))
			}
		}
		row, err := inv.runner.db.Get(ctx, at.Partition, at.Key)
		if errors.Is(err, store.ErrNotFound) {
			return false, false, nil
		} else if err != nil {
			return false, false, err
		}
		r, err := layout.Decode[layout.Receipt](row) // An effect's row has its subject in the same column as a receipt.
		state := layout.StateOf(row.Columns)
		return state != layout.Pending && state != layout.Cancelled, r.Subject != "", err
	}
	taken, typed, err := step(inv.identity.untyped)
	if err != nil || !taken || typed {
		return err
	}
	decided, _, err := step(own)
	if err != nil || decided { // A person has had it run.
		return err
	}
	inv.idReused.Store(true) // This has the event quarantined even if the handler drops the error.
	return work.Reject(errTypeUnknown)
}
