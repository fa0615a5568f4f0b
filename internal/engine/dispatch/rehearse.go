package dispatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Why Rehearse cannot even call a workflow's handler.
var (
	ErrNoWorkflow = errors.New("no function runs workflows of the type")
	ErrPayload    = errors.New("the payload no longer decodes")
)

// Rehearse calls a workflow's handler with the steps that it has taken, and lets it take no other. It
// claims nothing. It returns the error that a real run would end with before it could go on, or nil.
func (d *Dispatcher) Rehearse(ctx context.Context, call work.Call, job layout.Task, payload []byte) error {
	fn, missing := job.HandlerIn(d.functions)
	if missing || !fn.Workflow {
		return fmt.Errorf("%w %q", ErrNoWorkflow, job.Type)
	}
	prepared, err := d.job(call, fn, job, payload)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPayload, err)
	}
	if job.State == layout.Claimed {
		job.History = append(job.History, layout.Attempt{}) // The next run will follow this one, and read its steps.
	}
	job.BeginRun()
	job.Attempts++
	unit := prepared.unit
	unit.Run = d.workflows.Rehearsal(*unit.Workflow)
	_, err = prepared.run(ctx, job, unit)
	return err
}
