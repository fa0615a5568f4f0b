package main

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// An edit to a document leads, once the typing stops, to one announcement.
const (
	Documents onceward.Table           = "documents"
	Edited    onceward.EventType[Edit] = "document.edited"
	Settled   onceward.EventType[Edit] = "document.settled"
	Announce  onceward.JobType[Edit]   = "document.announce"
)

// Edit is a document's new text.
type Edit struct {
	Document string `json:"document"`
	Revision int    `json:"revision"`
	Text     string `json:"text"`
}

func registerDebounce(app *runtime.App) {
	runtime.OnEvent(app, "Edited", Edited, idempotency.Receipt("one commit"), edited)
	runtime.OnJob(app, "Announce", Announce, idempotency.Receipt("one event"), func(ctx context.Context, job onceward.Job[Edit]) error {
		return Settled.Emit(ctx, "announce", job.Data)
	})
}

func edited(ctx context.Context, e onceward.Event[Edit]) error {
	_, err := onceward.Commit(ctx, Documents.Partition(e.Data.Document), "edit", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "text", func(latest *Edit) error {
			if e.Data.Revision > latest.Revision { // events can come in any order
				*latest = e.Data
				Announce.Start(tx, "announce", e.Data, onceward.Debounce(5*time.Minute, time.Hour))
			}
			return nil
		})
	})
	return err
}
