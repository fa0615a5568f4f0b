package workflow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// restart is the error with which a handler asks to begin again with an empty journal.
type restart struct {
	payload []byte
	// version is that of the new payload, which may differ from the old one's.
	version string
}

func (*restart) Error() string { return "the workflow starts afresh" }

// Restart returns the error with which a handler asks to begin again, with a new payload.
func Restart(payload []byte, version string) error {
	return work.WaitFor(time.Now(), &restart{payload, version})
}

func isRestart(err error) bool {
	_, restarts := errors.AsType[*restart](err)
	return restarts
}

// restart stores the journal first, since the new payload may need the whole of the last write.
func (r *run) restart(ctx context.Context, next *restart) error {
	err := r.keepEarlierSignals(ctx)
	if err == nil {
		err = r.journal.flush(ctx)
	}
	if err != nil {
		return err
	}
	r.ending.restart = next
	return work.WaitFor(time.Now(), next)
}

// apply gives the job a new identity, and so an empty journal. A cancellation that has stopped no step yet will stop the first.
func (next *restart) apply(t *layout.Task) {
	before := t.Workflow
	t.Workflow = layout.Workflow{On: true, Due: time.Now(), Mailbox: before.Mailbox, Reports: before.Reports, Cancelled: before.Cancelled}
	rows := t.Chunks
	t.ReplacePayload(next.payload)
	t.Chunks = slices.Concat(rows, t.Chunks)
	t.DataVersion = next.version
	t.Instance = layout.Hash(t.Identity()...)
	t.Created = time.Now()
}
