package engine_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/store"
)

// ScanTable implements store.Scanner.
func (p *process) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return p.store.(store.Scanner).ScanTable(ctx, r)
}

// actAsKeySays is a workflow that comes to the state which its key names.
func actAsKeySays(_ *desk, ctx context.Context, job flowJob) (string, error) {
	switch job.ID {
	case "succeeded":
		return "", nil
	case "failed":
		return "", onceward.Reject(errors.New("no stock"))
	case "retrying":
		return onceward.Step(ctx, "call", func(context.Context, string) (string, error) { return "", errors.New("no answer") })
	case "held":
		return "", onceward.Sleep(ctx, "", time.Hour)
	case "undoing":
		onceward.Undo(ctx, "refund", func(context.Context, string) error { return errors.New("no answer") })
		return "", onceward.Reject(errors.New("no stock"))
	}
	return "", onceward.Sleep(ctx, "wait", day)
}

func TestWorkflowsAreListedByTypeStateAndStart(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(actAsKeySays)
		began := time.Now()
		for _, key := range []string{"succeeded", "failed", "cancelled", "waiting", "held", "undoing", "retrying"} {
			d.commitIn(counters.Partition("o'"+key), func(tx *onceward.Tx) error {
				flow.Start(tx, key, input{Key: "a"})
				flow.Start(tx, "series", input{Key: "a"}, hourly) // no workflow until its first tick
				return nil
			})
			time.Sleep(time.Second)
		}
		d.commitIn(counters.Partition("o'cancelled"), func(tx *onceward.Tx) error { return tx.CancelJob("cancelled") })
		d.commitIn(onceward.Table("others").Partition("a"), func(tx *onceward.Tx) error {
			flow.Start(tx, "in another table", input{Key: "a"})
			return nil
		})
		d.p.pass(20*time.Second, 5*time.Second)

		list := func(of onceward.Workflow[input, string], filter onceward.WorkflowFilter) (text string) {
			d.call(func(ctx context.Context) error {
				found, err := of.List(ctx, counters, filter)
				var keys []string
				for _, w := range found {
					want(r, "state and partition", fmt.Sprint(w.State, " ", w.Partition.Key), w.Key+" o'"+w.Key)
					keys = append(keys, w.Key)
				}
				text = strings.Join(keys, " ")
				if err != nil {
					text = err.Error()
				}
				return nil
			})
			return text
		}
		in := func(states ...onceward.WorkflowState) onceward.WorkflowFilter {
			return onceward.WorkflowFilter{States: states}
		}
		want(r, "all", list(flow, in()), "retrying undoing held waiting cancelled failed succeeded")
		want(r, "unfinished", list(flow, in(onceward.WorkflowWaiting, onceward.WorkflowHeld, onceward.WorkflowRetrying)), "retrying held waiting")
		want(r, "mixed", list(flow, in(onceward.WorkflowUndoing, onceward.WorkflowFailed)), "undoing failed")
		want(r, "by start", list(flow, onceward.WorkflowFilter{Since: began.Add(time.Second / 2), Until: began.Add(5 * time.Second / 2)}), "cancelled failed")
		want(r, "the latest", list(flow, onceward.WorkflowFilter{Limit: 2}), "retrying undoing")
		want(r, "of another type", list("other", in())+list("other", in(onceward.WorkflowHeld)), "")
		want(r, "a state that there is not", strings.HasPrefix(list(flow, in("done")), `"done" is not a workflow's state`), true)
	})
}
