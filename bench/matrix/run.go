package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/store"
)

// These bound every loop of a cell.
const (
	cellTimeout    = 15 * time.Minute
	catchUpTimeout = 3 * time.Minute
)

// result is how a cell went.
type result struct {
	cell
	findings
	acknowledged, jobs, workflows int
	failed, injected              int
	catchUp, took                 time.Duration
	checked                       bool  // the findings are the checker's
	err                           error // the cell could not be run to its end
}

// problem says why the result fails the run, or is nil.
func (r result) problem() error {
	otherwise := r.findings
	otherwise.eventsMissing = 0
	switch {
	case r.err != nil:
		return r.err
	case r.fault != noFault && r.injected == 0:
		return errors.New("no fault was injected")
	case r.control && r.eventsMissing == 0:
		return errors.New("the checker did not catch the control, so its zeros prove nothing")
	case otherwise != findings{}, r.eventsMissing > 0 && !r.control:
		return errors.New("something was lost or doubled")
	}
	return nil
}

func runCell(ctx context.Context, c cell) result {
	ctx, cancel := context.WithTimeoutCause(ctx, cellTimeout, fmt.Errorf("not finished after %s", cellTimeout))
	defer cancel()
	started := time.Now()
	r := &rig{cell: c}
	res := result{cell: c}
	l := &load{rig: r, answers: answers{acknowledged: map[int]bool{}, refused: map[int]bool{}}}
	err := r.start(ctx)
	if err == nil {
		err = l.run(ctx)
	}
	if err == nil {
		err = r.catchUp(ctx, l.answers, &res)
	}
	line := r.lastLine.Load()
	if err != nil && line != nil {
		err = fmt.Errorf("%w; the app last logged %s", err, *line)
	}
	res.acknowledged = l.acknowledged()
	res.failed = int(l.failed.Load())
	res.injected = int(r.injected.Load())
	res.err = errors.Join(err, r.closers.Close())
	res.took = time.Since(started)
	return res
}

// catchUp waits until no work is left anywhere, so that a late double counts too,
// and then checks. What is missing is given until the time-out to turn up.
func (r *rig) catchUp(ctx context.Context, told answers, res *result) error {
	loadEnded := time.Now()
	for idlePolls := 0; ; {
		idle, err := r.idle(ctx)
		if err != nil {
			return err
		}
		idlePolls++
		if !idle {
			idlePolls = 0
		}
		res.catchUp = time.Since(loadEnded)
		// Work can move from one place to another during a poll, so one is not enough.
		late := res.catchUp > catchUpTimeout
		if idlePolls >= 2 || late {
			seen, err := r.gather(ctx)
			if err != nil {
				return err
			}
			res.findings = check(told, seen)
			res.jobs = len(seen.jobs)
			res.workflows = len(seen.lastSteps)
			res.checked = true
			switch {
			case late && !idle:
				return fmt.Errorf("work was still waiting after %s", catchUpTimeout)
			case late, res.jobsLost+res.workflowsLost == 0 && (res.eventsMissing == 0 || r.control):
				return nil
			}
		}
		err = harness.Sleep(ctx, 100*time.Millisecond)
		if err != nil {
			return err
		}
	}
}

// idle reports whether no delivery, outbox entry or job is waiting, apart from a
// workflow's distant time-out. It decides
// only when the checker looks, never what it finds.
func (r *rig) idle(ctx context.Context) (bool, error) {
	if r.grid != nil && r.grid.Pending() > 0 {
		return false, nil
	}
	const shards = 4
	for _, lane := range []string{"outbox", "jobs", "replays"} {
		for shard := range shards {
			p := store.Partition{Table: r.direct.Table, Key: lane + "-" + strconv.Itoa(shard)}
			for _, err := range r.direct.Store.Range(ctx, p, store.Range{From: layout.WakeupPrefix, To: layout.DueKey(time.Now().Add(time.Hour)), Limit: 1}) {
				return false, err
			}
		}
	}
	return true, nil
}
