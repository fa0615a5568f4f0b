package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/erase"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// erasureRecheck is how long an erasure waits for something that is under way.
const erasureRecheck = 5 * time.Second

// erasure works on an erasure for half of a run's time, and stores how far it got as the run ends.
func (d *Dispatcher) erasure(call work.Call, _ *work.Function, _ layout.Task, payload []byte) (runnable, error) {
	var job layout.ErasureJob
	err := codec.Unmarshal(payload, &job)
	advanced := false
	r := d.carrying(call, func(ctx context.Context, claim layout.Task) error {
		before := job.Progress
		err := d.erase(ctx, claim, &job)
		advanced = job.Progress.Stage != before.Stage || job.Progress.At != before.At
		return err
	})
	r.keep = func(t *layout.Task) {
		encoded, err := codec.Marshal(job)
		if err == nil {
			t.ReplacePayload(encoded)
		}
		if advanced {
			t.Attempts = 1 // or a long erasure would use them up
		}
	}
	return r, err
}

func (d *Dispatcher) erase(ctx context.Context, claim layout.Task, job *layout.ErasureJob) error {
	stop := time.Now().Add(carrier.Timeout() / 2)
	spared, err := d.publishedWith(ctx, claim.Ref.Partition, job.Receipt)
	if err != nil {
		return err
	}
	e, err := erase.Begin(ctx, erase.Config{DB: d.db, Tasks: d.tasks, Wakeups: d.wakeups, Blobs: d.blobs, Spared: spared}, *job)
	if err != nil {
		return err
	}
	for {
		done, err := e.Step(ctx)
		job.Progress = e.Progress()
		switch {
		case errors.Is(err, erase.ErrBusy):
			return work.WaitFor(d.clock.In(erasureRecheck), err)
		case err != nil:
			return err
		case done:
			return concludeErasure(ctx, job)
		case time.Now().After(stop):
			return work.WaitFor(time.Now(), errors.New(job.Progress.Stage))
		}
	}
}

// concludeErasure asks for a person if something was left. A retry then begins afresh.
func concludeErasure(ctx context.Context, job *layout.ErasureJob) error {
	progress := job.Progress
	job.Progress = layout.ErasureProgress{}
	invocation.Logger(ctx).Info("erased a partition", zap.String("table", job.Partition.Table), zap.Any("erased", progress.Erased))
	if len(progress.Left) == 0 {
		job.Mentions = nil // they are personal data too
		return nil
	}
	var left []string
	for _, name := range slices.Sorted(maps.Keys(progress.Left)) {
		left = append(left, name+": "+progress.Left[name])
	}
	return work.Reject(fmt.Errorf("the partition is erased, but these may hold its data, so finish or discard them and retry this job: %s", strings.Join(left, "; ")))
}

// publishedWith returns the ids of the events that a receipt's commit published.
func (d *Dispatcher) publishedWith(ctx context.Context, p store.Partition, receiptKey string) ([]string, error) {
	row, err := d.db.Get(ctx, p, receiptKey)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	receipt, err := layout.Decode[layout.TracedReceipt](row)
	var ids []string
	for _, link := range receipt.Links {
		if link.Act == layout.Published {
			ids = append(ids, link.ID)
		}
	}
	return ids, err
}

// afterErasure is how an event's handler has ended, given that its data may have been erased.
// A duplicate that needs an erased result has nothing left to do, and must not be stored.
func afterErasure(inv *invocation.Invocation, err error) error {
	if err == nil || work.OnlyErased(err) {
		return nil
	}
	return work.AfterTrying(inv.Steps.Tried(), err)
}
