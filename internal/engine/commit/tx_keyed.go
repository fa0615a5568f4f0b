package commit

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// maxKeyBytes leaves room in a row key for the prefix of a payload's chunk.
const maxKeyBytes = 400

// Keyed says how to schedule a job whose id is a key of the user's.
type Keyed struct {
	At time.Time
	// Reuse means that a job that has ended gives its key up.
	Reuse bool

	// With either of these the job is a layout.Plan, and replaces the one that has its key.
	Debounce *Debounce
	Recur    *Recurrence
}

// Start stages a job under a key, and reports whether it did. It does not if another job holds the key.
func (tx *Tx) Start(jobType, key string, data any, how Keyed) bool {
	started, err := tx.start(jobType, key, data, how)
	if err != nil {
		tx.Fail(fmt.Errorf("start %q under the key %.100q: %w", jobType, key, err))
	}
	return started && err == nil
}

func (tx *Tx) start(jobType, key string, data any, how Keyed) (bool, error) {
	err := checkKey(key)
	if err != nil {
		return false, err
	}
	// Most keys are new, except a plan's. If this one is not, the insert fails and the closure runs again.
	if tx.commit.strategy.guesses() && !tx.inTransaction() && !how.plans() {
		tx.stage(tx.ref(key).Key()).Assume(store.Row{})
	}
	holder, err := tx.loadJob(key)
	if err != nil {
		return false, err
	}
	free, err := tx.mayReplace(holder, jobType, how)
	if !free {
		return false, err
	}
	job, err := tx.newJob(jobType, key, data)
	if err != nil {
		return false, err
	}
	// A commit's own key can come again once its receipt has expired, but not on the same day.
	job.Instance = layout.Hash(tx.newID("instance", tx.scheduled), key, job.Created.UTC().Format(time.DateOnly))
	tx.scheduled++
	if !job.Workflow.On && holder.Exists() && holder.Watched() {
		tx.bagSignals(&holder)
	}
	if how.plans() {
		return true, tx.stagePlan(job, holder, how)
	}
	tx.withdrawWakeup(holder)
	return true, tx.stagePending(job, how.At)
}

// mayReplace reports whether a new job may have a key, given the task that is under it.
func (tx *Tx) mayReplace(holder layout.Task, jobType string, how Keyed) (bool, error) {
	if !how.plans() { // A plan waits for the last run by itself.
		var err error
		holder, err = tx.unfinishedUnder(holder)
		if err != nil {
			return false, err
		}
	}
	switch {
	case tx.isVacant(holder), (how.Reuse || how.plans()) && !holder.Watched():
		return true, nil
	case holder.Type != jobType:
		return false, fmt.Errorf("a job of type %q has that key in this partition: give each type keys of its own, as with a prefix", holder.Type)
	case how.plans() && !holder.IsPlan():
		return false, errors.New("an unfinished job has that key, and was started without Debounce or Recur")
	}
	return how.plans(), nil
}

// isVacant reports whether no job has the key that a task was read under. One that has
// expired does not, whether or not the sweep has deleted it yet.
func (tx *Tx) isVacant(holder layout.Task) bool {
	expired := !holder.Watched() && tx.commit.committer.clock.Expired(holder.Updated)
	return !holder.IsJob() || expired
}

// withdrawWakeup removes the wake-up, or the entry on the attention list, of a task that another replaces.
func (tx *Tx) withdrawWakeup(replaced layout.Task) {
	switch {
	case replaced.State.NeedsPerson():
		tx.outbox.Unlist(tx.commit.committer.tasks.WatchdogOf(replaced))
	case replaced.Waiting():
		tx.outbox.Retire(tx.commit.committer.tasks.WatchdogOf(replaced))
	}
}

func checkKey(key string) error {
	if key == "" {
		return errors.New("the key is empty")
	}
	size := len(layout.EscapeKey(key))
	if size > maxKeyBytes {
		return fmt.Errorf("the key is %d bytes once escaped, over the limit of %d", size, maxKeyBytes)
	}
	return nil
}
