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
	"github.com/onceward/onceward/store"
)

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

// New returns a Committer. The broadcaster is nil if the app has none. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, box *outbox.Outbox, tasks *task.Tasks,
	clock pace.Clock, background *pace.Background, functions work.Functions, broadcaster event.Broadcaster,
) *Committer {
	return &Committer{
		db: database, wakeups: wakeups, outbox: box, tasks: tasks,
		clock: clock, background: background, functions: functions, broadcaster: broadcaster,
		turns: &rowset.Turns{}, memory: &rowset.Memory{},
	}
}

// Remember spares the next commit a read of a row that the caller has read. If the row has changed since, that commit runs again.
func (c *Committer) Remember(p store.Partition, row store.Row) { c.memory.Learn(p, row) }
