package devhost

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

const minSweepInterval = 100 * time.Millisecond

// triggers returns a loop for each function that the host itself starts.
func (w *worker) triggers() (loops []func(context.Context), err error) {
	if w.host.opts.CoreTools != "" {
		return nil, nil
	}
	for _, f := range w.app.Manifest.Functions {
		var loop func(context.Context)
		on := trigger.Of(f)
		switch {
		case on.Ticks != nil:
			loop, err = w.timer(f)
		case !on.Polled:
			continue
		case w.host.opts.Queues == "":
			w.host.opts.Logf("%s gets only what onceward send --message sends: a real queue needs Azurite (--azurite)", f.Name)
			continue
		default:
			loop, err = w.queue(f)
		}
		if err != nil {
			return nil, fmt.Errorf("function %s: %w", f.Name, err)
		}
		loops = append(loops, loop)
	}
	return loops, nil
}

// timer fires f on its schedule in UTC, one run at a time. The sweep also fires at once,
// to pick up what an earlier run left.
func (w *worker) timer(f manifest.Function) (func(context.Context), error) {
	times, err := trigger.Of(f).Ticks(f)
	if err != nil {
		return nil, err
	}
	after := times.Next
	first := times.Next(time.Now().UTC())
	if f.Name == manifest.SweepFunction {
		gap := max(w.host.scaled(manifest.LocalSweepInterval), minSweepInterval)
		after = func(t time.Time) time.Time { return t.Add(gap) }
		first = time.Now()
	}
	return func(ctx context.Context) {
		for next := first; !next.IsZero() && harness.Sleep(ctx, time.Until(next)) == nil; next = after(time.Now().UTC()) {
			_ = w.persist(ctx, f, trigger.Message{Time: next}) // each attempt is recorded
		}
	}, nil
}
