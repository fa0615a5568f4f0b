package dispatch

import (
	"context"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// byBusinessKey starts the invocation for work that has a business key.
//
// Each event type has keys of its own. Earlier versions had one identity for them
// all, made of the key alone. The type that a function first listed keeps that one,
// and with it its receipts and stable ids. The store remembers which type that was,
// so the list can change. Every other type adds its name to the key.
func (d *Dispatcher) byBusinessKey(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, key string) (*invocation.Invocation, error) {
	call.Key = key
	inv := d.runner.New(call, fn, ev, "key", key)
	if fn.Trigger != manifest.Event { // a message has no type
		return inv, nil
	}
	first, err := d.db.Pinned(ctx, layout.Hash(fn.Lineage(), "first type"), strings.ToLower(fn.Filter.Types[0]))
	if err != nil {
		return nil, err
	}
	own := strings.ToLower(ev.Type)
	if untyped := inv.Identity; own != first {
		inv = d.runner.New(call, fn, ev, "key", key, own)
		inv.Untyped = untyped
	}
	inv.KeyType = own
	return inv, nil
}
