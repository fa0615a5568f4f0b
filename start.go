package onceward

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Start stages a job, due now, whose id is a key of your choice, such as an order's
// number. It reports whether it did. If a job of the partition has that key already,
// Start changes nothing, so of any number of commits that race exactly one gets true.
//
// A job holds its key until it has ended and expired, which takes as long as for a
// receipt. [Partition.Job], [Tx.CancelJob] and [Tx.RescheduleJob] find it by the key.
// A key that a job of another type holds fails the commit.
//
// With [Debounce] or [Recur], Start replaces what waits under the key, and reports true.
func (t JobType[T]) Start(tx *Tx, key string, data T, options ...StartOption) (started bool) {
	err := codec.Validate(&data)
	if err != nil {
		tx.run.Fail(fmt.Errorf("start %q: %w", t, err))
		return false
	}
	how := commit.Keyed{At: time.Now()}
	for _, option := range options {
		option.apply(&how)
	}
	return tx.run.Start(string(t), key, &data, how)
}

// StartOption changes what [JobType.Start] does.
type StartOption struct {
	apply func(*commit.Keyed)
}

// At makes the job due at a time, in place of now.
func At(due time.Time) StartOption { return StartOption{func(how *commit.Keyed) { how.At = due }} }

// ReuseKey starts the job unless one with its key is unfinished. The new job shares
// no receipt, [StableID] or provider key with the one whose place it takes.
func ReuseKey() StartOption { return StartOption{func(how *commit.Keyed) { how.Reuse = true }} }

// Debounce makes a burst of starts run one job, with the data of the last. The job
// runs once there has been no start for quiet, or longest after the burst's first.
//
// A start while the job is running, or between its attempts, leaves that job alone
// and begins the next burst, whose job waits for it to end or to need a person.
// [Tx.CancelJob] with the key drops a burst that waits, and cancels the current run if it can.
func Debounce(quiet, longest time.Duration) StartOption {
	return StartOption{func(how *commit.Keyed) { how.Debounce = &commit.Debounce{Quiet: quiet, Longest: longest} }}
}

// Recur starts a job at each tick of a schedule, from now or from [At]. Starting the
// key again changes the data, the schedule or the zone, and leaves alone a tick that has
// begun. [Tx.CancelJob] with the key ends the series, and cancels the current run if it can.
//
// Each tick is a job of its own, with its own receipts, attempts and [StableID]. It
// waits for the one before to end or to need a person, so one that is quarantined
// does not stop the series.
func Recur(r Recurrence) StartOption {
	return StartOption{func(how *commit.Keyed) { how.Recur = r.stored() }}
}

// Recurrence says when a job recurs.
//
// A schedule that names its hours keeps to the zone's wall clock. A time that daylight
// saving skips ticks once, as the gap ends, and one that it repeats ticks the first time.
type Recurrence struct {
	Schedule string // NCRONTAB, such as "0 30 9 * * mon-fri"; the seconds may be left out, and the day L is a month's last
	Zone     string // an IANA name, such as "Europe/Berlin", or a Windows name; empty for UTC
	Missed   MissedTicks
}

// Validate returns the error with which [Recur] would fail the commit. Use it on what a user has typed.
func (r Recurrence) Validate() error {
	_, err := r.stored().Ticks()
	return err
}

func (r Recurrence) stored() *commit.Recurrence {
	return &commit.Recurrence{Schedule: r.Schedule, Zone: r.Zone, Missed: layout.Missed(r.Missed)}
}

// MissedTicks says what becomes of ticks that pass while the app is down or the
// function is paused. A tick that only waits for an earlier one is not missed.
type MissedTicks string

// The rules for missed ticks.
const (
	RunLatest = MissedTicks(layout.RunLatest) // the last of them runs, once; the default
	RunAll    = MissedTicks(layout.RunAll)    // each runs, in order and one at a time
	RunNone   = MissedTicks(layout.RunNone)   // a tick that is over a minute late is skipped, whatever held it up
)
