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

// Config is what an Outbox is built from.
type Config struct {
	DB         *db.DB
	Wakeups    *wakeup.Wakeups
	Clock      pace.Clock
	Background *pace.Background
	Observer   work.Observer

	// Publishers are the backbones outside the process, by name.
	Publishers map[string]event.Publisher
	// Native, if set, hands events to the app's own subscribers, and returns each event's outcome.
	Native func(context.Context, []event.Event) []error
}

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

// New returns an Outbox. It does no I/O.
func New(c Config) *Outbox {
	o := &Outbox{
		db:           c.DB,
		wakeups:      c.Wakeups,
		clock:        c.Clock,
		background:   c.Background,
		observer:     c.Observer,
		destinations: map[string]destination{},
		firstShard:   rand.IntN(layout.OutboxLane.Shards),
	}
	for name, publisher := range c.Publishers {
		o.destinations[name] = newBackbone(publisher, c.Clock, c.Background)
	}
	if c.Native != nil {
		o.destinations[Native] = native(c.Native)
	}
	return o
}
