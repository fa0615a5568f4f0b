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

// Run works on the erasure whose task has been claimed, until it has ended or the time has come to stop.
func (j *Job) Run(ctx context.Context, config Config, claim layout.Task, stop time.Time) error {
	switch {
	case claim.AllowOld:
	case j.stored.HeldFor != "":
		return askAbout(j.stored.HeldFor)
	case config.Clock.TooOld(claim.Created):
		return askAbout("the erasure was asked for so long ago that the receipts of any work since then may have expired")
	}
	j.stored.HeldFor = ""
	config.Room = jobRoom
	e, err := Begin(ctx, config, j.stored.ErasureJob)
	if err != nil {
		return err
	}
	if !claim.AllowOld { // A forced retry takes new work too.
		e.request.at = claim.Created
	}
	if claim.Ref.Partition == e.partition {
		e.request.checked = j.stored.Checked
	}
	err = e.learnFrom(ctx, layout.RowRef{Partition: claim.Ref.Partition, Key: j.stored.Receipt})
	if err != nil {
		return err
	}
	before := j.stored.Progress
	e.progress = before
	for {
		done, err := e.Step(ctx)
		j.stored.Progress = e.progress
		j.advanced = e.progress.Stage != before.Stage || e.progress.At != before.At
		newWork, cameMeanwhile := errors.AsType[newWorkError](err)
		switch {
		case cameMeanwhile:
			return j.holdFor(newWork)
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
		t.Attempts = 1 // A long erasure would otherwise use them up.
	}
	if t.Outcome == work.Refused || t.Outcome == work.Failed { // A person who forced this try has not seen what comes before the next.
		t.AllowOld = false
	}
}

// holdFor asks a person about new work, and says what has been erased already. A forced retry then begins afresh.
func (j *Job) holdFor(cause newWorkError) error {
	harm := "so the erasure has stopped part of the way: it has kept the rows which that changed, but may have dropped its jobs, signals and results"
	if j.stored.Progress.Stage == beforeJobs {
		harm = "so this try has erased nothing"
	}
	j.stored.Progress = progress{}
	j.stored.HeldFor = fmt.Sprintf("%s, %s", cause, harm)
	return askAbout(j.stored.HeldFor)
}

// askAbout quarantines the job for the sake of work that came after it.
func askAbout(newWork string) error {
	return work.Reject(fmt.Errorf("%s: erase that work too with jobs retry --force, or keep it with jobs cancel", newWork))
}

// conclude asks for a person if something was left. A retry then begins afresh.
func (j *Job) conclude(ctx context.Context) error {
	p := j.stored.Progress
	j.stored.Progress = progress{}
	j.stored.Checked = nil // It has the keys of rows that have now gone.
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

// learnFrom reads the receipt of the commit that asked for the erasure. That commit's events are left alone.
func (e *Erasure) learnFrom(ctx context.Context, receipt layout.RowRef) error {
	row, err := e.config.DB.Get(ctx, receipt.Partition, receipt.Key)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	r, err := layout.Decode[layout.TracedReceipt](row)
	e.request.cause = causeOf(r)
	e.spared = map[string]bool{}
	for _, id := range r.PublishedIDs(receipt) {
		e.spared[id] = true
	}
	return err
}
