package commit

import (
	"database/sql"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// Config is what a Committer is built from.
type Config struct {
	DB          *db.DB
	Wakeups     *wakeup.Wakeups
	Outbox      *outbox.Outbox
	Tasks       *task.Tasks
	Clock       pace.Clock
	Background  *pace.Background
	Functions   work.Functions
	Broadcaster event.Broadcaster // It is nil if the app has none.
}

// Committer is what the commits of one process share. Commit finds it in the handler's context.
type Committer struct {
	db          *db.DB
	wakeups     *wakeup.Wakeups
	outbox      *outbox.Outbox
	tasks       *task.Tasks
	clock       pace.Clock
	background  *pace.Background
	functions   work.Functions
	broadcaster event.Broadcaster

	turns  *rowset.Turns
	memory *rowset.Memory
	joined *sql.Tx // It is nil except in the copy that Stage makes for one transaction of the caller's.
}

// New returns a Committer. It does no I/O.
func New(c Config) *Committer {
	return &Committer{
		db:          c.DB,
		wakeups:     c.Wakeups,
		outbox:      c.Outbox,
		tasks:       c.Tasks,
		clock:       c.Clock,
		background:  c.Background,
		functions:   c.Functions,
		broadcaster: c.Broadcaster,
		turns:       &rowset.Turns{},
		memory:      &rowset.Memory{},
	}
}
