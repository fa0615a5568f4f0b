package main

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// Each reader chooses when to get a digest.
const (
	Readers    onceward.Table                   = "readers"
	Subscribed onceward.EventType[Subscription] = "digest.subscribed"
	Left       onceward.EventType[string]       = "digest.left"
	DigestDue  onceward.EventType[Digest]       = "digest.due"
	SendDigest onceward.JobType[string]         = "digest.send"
)

// Subscription is a reader's choice.
type Subscription struct {
	Reader   string `json:"reader"`
	Schedule string `json:"schedule"` // such as "30 7 * * mon-fri"
	Zone     string `json:"zone"`     // such as "Europe/Berlin"
}

// Validate keeps a mistyped schedule or zone from being published or handled.
func (s Subscription) Validate() error { return s.recurrence().Validate() }

// Digest is one day's digest for one reader.
type Digest struct {
	Reader string `json:"reader"`
	Day    string `json:"day"`
}

func registerRecur(app *runtime.App) {
	runtime.OnEvent(app, "Subscribe", Subscribed, idempotency.Receipt("one commit"), subscribe)
	runtime.OnEvent(app, "Leave", Left, idempotency.Receipt("one commit"), leave)
	runtime.OnJob(app, "SendDigest", SendDigest, idempotency.Receipt("one event"), sendDigest)
}

func (s Subscription) recurrence() onceward.Recurrence {
	return onceward.Recurrence{Schedule: s.Schedule, Zone: s.Zone}
}

func subscribe(ctx context.Context, e onceward.Event[Subscription]) error {
	_, err := onceward.Commit(ctx, Readers.Partition(e.Data.Reader), "subscribe", func(tx *onceward.Tx) error {
		SendDigest.Start(tx, "digest", e.Data.Reader, onceward.Recur(e.Data.recurrence()))
		return nil
	})
	return err
}

func sendDigest(ctx context.Context, job onceward.Job[string]) error {
	return DigestDue.Emit(ctx, "digest", Digest{Reader: job.Data, Day: job.Tick.Format(time.DateOnly)})
}

func leave(ctx context.Context, e onceward.Event[string]) error {
	_, err := onceward.Commit(ctx, Readers.Partition(e.Data), "leave", func(tx *onceward.Tx) error {
		err := tx.CancelJob("digest")
		if !errors.Is(err, onceward.ErrNotFound) {
			return err
		}
		return nil
	})
	return err
}
