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
	RunningMark = ":c" // + a number: a slot for one handler that is running
	StartedMark = ":r" // + a number: a slot for one start, which is held for the rate's period
	WaiterMark  = ":w" // + a due time, "|", a hash of the task, "|", its generation
)

// Slot is a claim on one unit of a limit. It is free once its deadline has passed.
type Slot struct {
	Owner    string    `json:"owner"`
	Deadline time.Time `json:"deadline"`
}

// Waiter is a task's place in a line.
type Waiter struct {
	Wakeup   Wakeup    `json:"wakeup"` // the task's watchdog, which is parked
	Joined   time.Time `json:"joined"`
	Reserved time.Time `json:"reserved"` // when the holder of a slot chose it to run next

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
