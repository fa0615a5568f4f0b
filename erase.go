package onceward

import "github.com/onceward/onceward/internal/engine/work"

// ErrErased is what a duplicate gets in place of a result that [Partition.Erase] has
// removed. Return it: an event is then acknowledged, and a request is answered 410.
var ErrErased = work.ErrErased

// Erase stages the erasure of the partition, which may be the commit's own or any other. It
// returns the id of a job in the commit's partition, which is done once the erasure is.
//
// The job deletes the partition's rows, and drops its jobs and workflows without undoing
// them. It also erases what Onceward has kept of the events, requests and jobs that
// committed there: results, stored answers, stored events and dead-letter files. A duplicate
// of one of those changes nothing. Work that is new writes to the partition as before. If it does
// so before the job has run, the job is quarantined, and a person decides whether to erase it too.
// So it is if this commit is in the partition, and a row that it has read changes meanwhile.
//
// A mention is text that only this partition's subject has, such as an id or an address.
// Every stored event, dead letter and result of a [Once] that holds one is erased too,
// even if it is unfinished work. docs/reference/data.md says what cannot be erased.
func (p Partition) Erase(tx *Tx, mentions ...string) (jobID string) {
	return tx.run.Erase(p.stored(), mentions)
}
