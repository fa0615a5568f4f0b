// Package outbox carries what must follow a commit: its events, and the wake-ups
// of its jobs. They are stored in the commit's own batch as one entry, relayed
// right after it, and relayed again by the sweep if that did not finish.
//
// Read entry.go, seal.go, relay.go and recover.go in that order. lone.go and spare.go
// each save requests in a common case, and change nothing of the protocol.
package outbox

import (
	"context"
	"math/rand/v2"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// Outbox stores and relays an app's entries.
type Outbox struct {
	db         *db.DB
	wakeups    *wakeup.Wakeups
	clock      pace.Clock
	background *pace.Background
	observer   work.Observer

	destinations map[string]destination // They are keyed by backbone name.
	firstShard   int                    // It is random, so that processes spread over the shards.
	relaying     relaying
	spares       spares
}

// New returns an Outbox that sends to the publishers, which are keyed by backbone name. If subscribers is not
// nil, it hands each event to the app's own subscribers too, and returns each event's outcome. New does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, clock pace.Clock, background *pace.Background, observer work.Observer,
	publishers map[string]event.Publisher, subscribers func(context.Context, []event.Event) []error,
) *Outbox {
	o := &Outbox{
		db: database, wakeups: wakeups, clock: clock, background: background, observer: observer,
		destinations: map[string]destination{}, firstShard: rand.IntN(layout.OutboxLane.Shards),
	}
	for name, publisher := range publishers {
		o.destinations[name] = newBackbone(publisher, clock, background)
	}
	if subscribers != nil {
		o.destinations[Native] = native(subscribers)
	}
	return o
}
