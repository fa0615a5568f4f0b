package commit

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// erasure is one that a closure has asked for.
type erasure struct {
	id  string
	job layout.ErasureJob
}

// Erase stages a task, in the commit's partition, that erases a partition. It returns the task's id.
func (tx *Tx) Erase(p store.Partition, mentions []string) string {
	tx.live()
	job := layout.ErasureJob{Partition: p, Mentions: slices.Clone(mentions), Receipt: tx.commit.key}
	err := job.Check(tx.commit.committer.db.Table)
	if err != nil {
		tx.Fail(eraseError(job, err))
		return ""
	}
	id, err := tx.freeJobID()
	if err != nil {
		tx.Fail(eraseError(job, err))
		return ""
	}
	tx.erasures = append(tx.erasures, erasure{id, job})
	return id
}

func eraseError(job layout.ErasureJob, err error) error {
	return fmt.Errorf("erase a partition of %s: %w", job.Partition.Table, err)
}

// stageErasures comes after the closure, so that each task knows all that the closure has read, as it has left it.
func (tx *Tx) stageErasures() {
	for _, e := range tx.erasures {
		e.job.Checked = tx.rows.Checked()
		err := tx.stageErasure(e)
		if err != nil {
			tx.Fail(eraseError(e.job, err))
			return
		}
	}
}

func (tx *Tx) stageErasure(e erasure) error {
	payload, err := codec.Marshal(e.job)
	if err != nil {
		return err
	}
	t := layout.Task{
		Ref: tx.ref(e.id), Kind: layout.Erasure, Function: manifest.ReplayFunction, Type: layout.ErasureType,
		Trace: tx.commit.inv.Onward(tx.ctx), Created: time.Now(),
	}
	t.SetPayload(payload)
	tx.chunks = append(tx.chunks, t.Chunks...)
	return tx.stagePending(t, time.Now())
}
