package ledger

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/onceward/onceward"
)

const (
	review   onceward.Workflow[Record, string] = "ledger.entry.review"
	approve  onceward.JobType[Record]          = "ledger.entry.approve"
	approved onceward.Signal[Record]           = "approved"
)

// reviewEntry takes every kind of step. Every second one fails at the end, and is undone.
// Either way it leaves one first row and one last.
func reviewEntry(ctx context.Context, job onceward.Job[Record]) (string, error) {
	steps := Steps.Partition(job.Data.Account)
	last := func(ctx context.Context, record Record) error {
		_, err := onceward.Commit(ctx, steps, "last", func(tx *onceward.Tx) error {
			tx.Put(LastPrefix+rand.Text(), record)
			return nil
		})
		return err
	}
	_, err := onceward.Commit(ctx, steps, "first", func(tx *onceward.Tx) error {
		tx.Put(FirstPrefix+rand.Text(), job.Data)
		approve.Schedule(tx, time.Now().Add(time.Duration(job.Data.Number%3)*100*time.Millisecond), job.Data)
		return nil
	})
	if err != nil {
		return "", err
	}
	onceward.Undo(ctx, "take back", func(ctx context.Context, _ string) error { return last(ctx, job.Data) })
	err = onceward.Sleep(ctx, "think", 100*time.Millisecond)
	if err != nil {
		return "", err
	}
	record, err := approved.Await(ctx, "approval", 24*time.Hour) // so a lost signal is a lost workflow
	if err != nil {
		return "", err
	}
	key, err := onceward.Step(ctx, "ask", func(_ context.Context, key string) (string, error) {
		if record.Number%2 == 0 {
			return "", onceward.Reject(errRefused)
		}
		return key, nil
	})
	if err != nil {
		return "", err
	}
	return key, last(ctx, record)
}

// approveEntry signals from another partition, before or after the workflow has begun to wait.
func approveEntry(ctx context.Context, job onceward.Job[Record]) error {
	_, err := onceward.Commit(ctx, job.Partition, "approve", func(tx *onceward.Tx) error {
		approved.Send(tx, Entries.Partition(job.Data.Account), job.Data.Run, job.Data)
		return nil
	})
	return err
}
