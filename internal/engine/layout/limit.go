package layout

import (
	"cmp"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

// LimitPrefix starts the keys of a limit's rows, which are in the framework's table.
// The line's id follows, and then one of the three marks. The slots sort first.
const LimitPrefix = ReservedPrefix + "l:"

// The marks.
const (
	// RunningMark is followed by a number. The row is a slot for one handler that is running.
	RunningMark = ":c"
	// StartedMark is followed by a number. The row is a slot for one start, which is held for the rate's period.
	StartedMark = ":r"
	// WaiterMark is followed by a due time, "|", a hash of the task, "|" and its generation.
	WaiterMark = ":w"
)

// Slot is a claim on one unit of a limit. It is free once its deadline has passed.
type Slot struct {
	Owner    string    `json:"owner"`
	Deadline time.Time `json:"deadline"`
}

// Waiter is a task's place in a line.
type Waiter struct {
	// Wakeup is the task's watchdog, which is parked.
	Wakeup Wakeup    `json:"wakeup"`
	Joined time.Time `json:"joined"`
	// Reserved is when the holder of a slot chose the task to run next.
	Reserved time.Time `json:"reserved"`

	Key     string        `json:"-"`
	Version store.Version `json:"-"`
}

// limitLifetime is Lifetime for the rows of a limit. A waiter is kept by its task.
func limitLifetime(row store.Row) (written time.Time, keptBy string, err error) {
	afterPrefix := strings.TrimPrefix(row.Key, LimitPrefix)
	if !strings.Contains(afterPrefix, WaiterMark) {
		s, err := Decode[Slot](row)
		return s.Deadline, "", err
	}
	w, err := Decode[Waiter](row)
	// Where the time of joining is missing, the watchdog was parked for an hour from then.
	return cmp.Or(w.Joined, w.Wakeup.Due), w.Wakeup.Task().String(), err
}
