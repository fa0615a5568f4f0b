package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/host/trigger"
)

// builtIns returns the functions that an app has beside its own. With no instance they can only be described.
func builtIns(in *Instance, own []manifest.Function) []*Function {
	sweep := builtIn(manifest.SweepFunction, manifest.Timer, declaration.Converges, "sweeps may overlap or die")
	sweep.Schedule = manifest.SweepSchedule
	sweep.TimeoutSeconds = manifest.SweepInterval.Seconds() // It may stay open until its next tick.
	sweep.Timer = in.sweep

	// The engine takes job-due events from any function, so this one needs no handler.
	replay := builtIn(manifest.ReplayFunction, manifest.Job, declaration.Leased, "claims a stored event, and runs its function under that one's declaration")
	replay.Filter = manifest.JobDueFilter(replay.Name)
	replay.BatchSize = 10 // Replays come in floods, and a request from the host costs about as much as running one.

	deadLetters := builtIn(manifest.DeadLettersFunction, manifest.Event, declaration.Converges, "an event that has a job keeps it, and its file is removed last")
	deadLetters.Filter = deadletter.Filter()
	if in != nil { // A guest watches a container of its own.
		deadLetters.Filter, _ = manifest.GuestOf(in.services.Table).Filter(deadLetters.Function.Function)
	}
	deadLetters.Decode = func(ev event.Event) (work.Unit, error) {
		return work.Unit{Run: func(ctx context.Context) error { return in.inbox.Handle(ctx, ev) }}, nil
	}

	all := []*Function{sweep, replay, deadLetters}
	if slices.ContainsFunc(own, replaysSlowly) {
		slowReplay := builtIn(manifest.SlowReplayFunction, manifest.Job, declaration.Leased, replay.Reason)
		slowReplay.Filter = manifest.JobDueFilter(slowReplay.Name)
		all = append(all, slowReplay)
	}
	return all
}

// replaysSlowly reports whether a function is slow, and has no subscription of its own for its tasks, as a job has.
func replaysSlowly(f manifest.Function) bool {
	return f.Slow() && trigger.Storable(f) && f.Trigger != manifest.Job
}

// sweep handles what is due, and then the chores that no wake-up stands for.
func (in *Instance) sweep(ctx context.Context) error {
	leave := in.Engine.Sweeper.Hold(ctx)
	defer leave()
	err := in.Engine.Sweeper.Sweep(ctx, invocation.CallOf(ctx))
	if err != nil {
		return err
	}
	return errors.Join(in.describe(ctx), in.inbox.Collect(ctx))
}

// describe stores the app's manifest for operators, and refreshes the roster. It does so again now and
// then, since an instance of the last deployment may have swept in between.
func (in *Instance) describe(ctx context.Context) error {
	const every = 10 * time.Minute
	last := in.described.Load()
	if last != nil && time.Since(*last) < every {
		return nil
	}
	err := errors.Join(in.Engine.Roster.Refresh(ctx), in.Engine.Roster.StoreManifest(ctx, in.inbox.App))
	if err == nil {
		in.described.Store(new(time.Now()))
	}
	return err
}

func builtIn(name string, on manifest.Trigger, declared declaration.Kind, reason string) *Function {
	return &Function{Function: work.Function{Function: manifest.Function{
		Name: name, Trigger: on, Declaration: string(declared), Reason: reason,
		TimeoutSeconds: work.DefaultTimeout.Seconds(), BuiltIn: true,
	}}}
}
