package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Job is one run of an erasure that a commit asked for.
type Job struct {
	stored   payload
	advanced bool
}

// DecodeJob reads the payload of an erasure's task.
func DecodeJob(encoded []byte) (*Job, error) {
	var j Job
	err := codec.Unmarshal(encoded, &j.stored)
	return &j, err
}

// Run works on the erasure whose task is in a partition, until it has ended or the time has come to stop.
func (j *Job) Run(ctx context.Context, config Config, home store.Partition, stop time.Time) error {
	config.Room = jobRoom
	e, err := Begin(ctx, config, j.stored.ErasureJob)
	if err != nil {
		return err
	}
	err = e.spareEventsOf(ctx, layout.RowRef{Partition: home, Key: j.stored.Receipt})
	if err != nil {
		return err
	}
	before := j.stored.Progress
	e.progress = before
	for {
		done, err := e.Step(ctx)
		j.stored.Progress = e.progress
		j.advanced = e.progress.Stage != before.Stage || e.progress.At != before.At
		switch {
		case err != nil:
			return err
		case done:
			return j.conclude(ctx)
		case time.Now().After(stop):
			return work.WaitFor(time.Now(), errors.New(e.progress.Stage))
		}
	}
}

// Keep adds how far the run has got to the write that ends it.
func (j *Job) Keep(t *layout.Task) {
	encoded, err := codec.Marshal(j.stored)
	if err == nil {
		t.ReplacePayload(encoded)
	}
	if j.advanced {
		t.Attempts = 1 // or a long erasure would use them up
	}
}

// conclude asks for a person if something was left. A retry then begins afresh.
func (j *Job) conclude(ctx context.Context) error {
	p := j.stored.Progress
	j.stored.Progress = progress{}
	if !p.MentionLeft {
		j.stored.Mentions = nil // They are personal data too, and a retry would find nothing more by them.
	}
	invocation.Logger(ctx).Info("erased a partition", zap.String("table", j.stored.Partition.Table), zap.Any("erased", p.Erased))
	if len(p.Left) == 0 {
		return nil
	}
	var left []string
	for _, name := range slices.Sorted(maps.Keys(p.Left)) {
		left = append(left, name+": "+p.Left[name])
	}
	return work.Reject(fmt.Errorf("the partition is erased, but these may hold its data, so finish or discard them and retry this job: %s", strings.Join(left, "; ")))
}

// spareEventsOf has the erasure leave the events of a receipt's commit alone.
func (e *Erasure) spareEventsOf(ctx context.Context, receipt layout.RowRef) error {
	row, err := e.config.DB.Get(ctx, receipt.Partition, receipt.Key)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	r, err := layout.Decode[layout.TracedReceipt](row)
	e.spared = map[string]bool{}
	for _, id := range r.PublishedIDs(receipt) {
		e.spared[id] = true
	}
	return err
}
