package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
)

// releasedWorkflows was written by release abb8a64, and never changes. That build ran leaveUnfinished.
const releasedWorkflows = "testdata/workflows-abb8a64.tsv.gz"

// orders is an app whose workflows a release left in every state. Each has the key "k", in a partition named for its state.
type orders struct {
	*upgraded
	sleepName string
	calls     map[string][]string // that this build made, by workflow
}

func newOrders(r *rig, isRelease bool) *orders {
	o := &orders{upgraded: &upgraded{rig: r, isRelease: isRelease}, sleepName: "cool off", calls: map[string][]string{}}
	runtime.OnWorkflow(r.app, "Flow", flow, o.fulfil)
	r.handle(receipt, func(ctx context.Context, in input) error {
		home := counters.Partition(in.Key)
		_, err := onceward.Commit(ctx, home, "do", func(tx *onceward.Tx) error {
			switch in.Do {
			case "start":
				flow.Start(tx, "k", in)
			case "cancel":
				return tx.CancelJob("k")
			default:
				ping.Send(tx, home, "k", in.Do)
			}
			return nil
		})
		return err
	})
	return o
}

func (o *orders) do(p *process, workflow, what string) {
	p.deliver(workflow+what, fmt.Sprintf(`{"Key":%q,"Do":%q}`, workflow, what))
	p.pass(20*time.Second, 10*time.Second)
}

// call is a call to a provider. Where the release lost its reply, this build must use the same key and stable id.
func (o *orders) call(workflow, name string) func(context.Context, string) error {
	return func(ctx context.Context, key string) error {
		lost := workflow == "in doubt" && name == "charge" || workflow == "half undone" && name == "refund"
		if lost {
			o.same("the keys of "+workflow, key+" "+onceward.StableID(ctx, "payment"))
		}
		if lost && o.isRelease {
			return errors.New("the reply was lost")
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.calls[workflow] = append(o.calls[workflow], name)
		return nil
	}
}

func (o *orders) step(ctx context.Context, workflow, name string) error {
	_, err := onceward.Step(ctx, name, func(ctx context.Context, key string) (string, error) { return name, o.call(workflow, name)(ctx, key) })
	return err
}

func (o *orders) fulfil(ctx context.Context, job flowJob) (string, error) {
	workflow := job.Data.Key
	move := func(ctx context.Context, name string, n int64) error {
		_, err := onceward.Commit(ctx, counters.Partition("stock of "+workflow), name, func(tx *onceward.Tx) error {
			return onceward.Update(tx, "counter", func(c *counter) error { c.N += n; return nil })
		})
		return err
	}
	_ = move(ctx, "reserve", 1)
	onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error { return move(ctx, "put back", -1) })
	if o.isRelease && workflow == "sleeping" {
		_ = o.step(ctx, workflow, "removed since")
	}
	_ = o.step(ctx, workflow, "charge")
	onceward.Undo(ctx, "refund", o.call(workflow, "refund"))
	label, _ := onceward.Once(ctx, "print", func(ctx context.Context, key string) (string, error) {
		return largeText, o.call(workflow, "print")(ctx, key)
	})
	_ = onceward.Each(ctx, []string{"box"}, self, func(ctx context.Context, _ string) error {
		_ = onceward.Sleep(ctx, "dry", time.Second)
		_ = o.step(ctx, workflow, "pack")
		onceward.Undo(ctx, "unpack", o.call(workflow, "unpack"))
		return nil
	})
	if workflow != "waiting" {
		_ = onceward.Sleep(ctx, o.sleepName, day)
	}
	heard, _ := ping.Await(ctx, "word", 7*day)
	return fmt.Sprint(heard, " ", label == largeText), o.step(ctx, workflow, "ship")
}

func (o *orders) leaveUnfinished() {
	p := o.start()
	for _, workflow := range []string{"sleeping", "waiting", "cancelled later", "half undone", "in doubt"} {
		o.do(p, workflow, "start")
	}
	o.do(p, "sleeping", "early")
	o.do(p, "half undone", "cancel")
	p.always(func(q request) bool { return q.partition.Key == "stock of crashed" && isCommit(q) }, p.dieAfter)
	o.do(p, "crashed", "start")
}

func (o *orders) outcome(p *process, workflow string) string {
	ref := layout.TaskRef{Partition: layout.UserPartition(string(counters), workflow), ID: "k"}
	job, err := p.in.Engine.Tasks.Get(o.Context(), ref)
	o.must(err)
	return fmt.Sprintf("%s %s, stock %d, calls %s", job.State, job.Result, o.count("stock of "+workflow), o.calls[workflow])
}

func TestWorkflowsOfTheReleaseFinishWithTheSameKeys(t *testing.T) {
	if *writeWorkflows != "" {
		bubble(t, func(r *rig) {
			newOrders(r, true).leaveUnfinished()
			r.save(*writeWorkflows)
		})
	}
	bubble(t, func(r *rig) {
		r.load(releasedWorkflows)
		time.Sleep(time.Hour) // on the bubble's clock
		o := newOrders(r, false)
		p := r.start()
		for _, workflow := range []string{"crashed", "in doubt", "cancelled later"} {
			p.deliver(workflow, fmt.Sprintf(`{"Key":%q,"Do":"cancel"}`, workflow))
		}
		o.do(p, "waiting", "late")
		p.pass(2*day, time.Hour)
		for workflow, outcome := range map[string]string{
			"sleeping":        `done "early true", stock 1, calls [ship]`,
			"waiting":         `done "late true", stock 1, calls [ship]`,
			"cancelled later": "cancelled , stock 0, calls [unpack refund]",
			"half undone":     "cancelled , stock 0, calls [refund]",
			"in doubt":        "cancelled , stock 0, calls [charge refund]",
			"crashed":         "cancelled , stock 0, calls [charge refund]",
		} {
			want(r, workflow, o.outcome(p, workflow), outcome)
		}
		want(r, "what needs a person", len(p.jobs(layout.Quarantined, layout.Stranded)), 0)
	})
}

func TestWorkflowOfTheReleaseMustMeetItsLastStep(t *testing.T) {
	bubble(t, func(r *rig) {
		r.load(releasedWorkflows)
		time.Sleep(time.Hour) // on the bubble's clock
		o := newOrders(r, false)
		o.sleepName = "renamed"
		p := r.start()
		p.pass(25*time.Hour, time.Hour)
		held := slices.ContainsFunc(p.jobs(layout.Quarantined), func(job layout.Task) bool {
			return job.Ref.Partition.Key == "sleeping" && strings.Contains(job.Reason, `the Sleep "cool off"`)
		})
		want(r, "it is held", held, true)
		want(r, "its calls", len(o.calls["sleeping"]), 0)
	})
}
