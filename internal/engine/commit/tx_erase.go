package commit

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Erase stages a task, in the commit's partition, that erases a partition. It returns the task's id.
func (tx *Tx) Erase(p store.Partition, mentions []string) string {
	id, err := tx.erase(layout.ErasureJob{Partition: p, Mentions: mentions, Receipt: tx.commit.key})
	if err != nil {
		tx.Fail(fmt.Errorf("erase a partition of %s: %w", p.Table, err))
	}
	return id
}

func (tx *Tx) erase(job layout.ErasureJob) (string, error) {
	tx.live()
	err := job.Check(tx.commit.committer.db.Table)
	if err != nil {
		return "", err
	}
	id, err := tx.freeJobID()
	if err != nil {
		return "", err
	}
	payload, err := codec.Marshal(job)
	if err != nil {
		return "", err
	}
	t := layout.Task{
		Ref: tx.ref(id), Kind: layout.Erasure, Function: manifest.ReplayFunction, Type: layout.ErasureType,
		Trace: tx.commit.inv.Onward(tx.ctx), Created: time.Now(),
	}
	t.SetPayload(payload)
	tx.chunks = append(tx.chunks, t.Chunks...)
	return id, tx.stagePending(t, time.Now())
}
