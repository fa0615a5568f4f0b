package parttest

import (
	"context"
	"slices"
	"sync"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// Runner returns a runner for the process. Each of the parts is put in its handlers' contexts.
func (p *Process) Runner(parts ...Part) *invocation.Runner {
	equip := func(ctx context.Context) context.Context {
		for _, equip := range parts {
			ctx = equip(ctx)
		}
		return ctx
	}
	abandoned := invocation.NewAbandoned(p.DB, p.Clock, p.Background, p.Call.Log, &invocation.Load{})
	return invocation.New(p.DB, p.Wakeups, p.Tasks, p.Roster, nil, work.Unobserved, nil, abandoned, equip)
}

// Part adds one part of the engine to a handler's context.
type Part func(context.Context) context.Context

// With returns the Part that lets invocation.Using find part.
func With[T any](part *T) Part {
	return func(ctx context.Context) context.Context { return invocation.With(ctx, part) }
}

// Dispatcher returns a dispatcher for the process, whose handlers have the parts.
func (p *Process) Dispatcher(parts ...Part) *dispatch.Dispatcher {
	return dispatch.New(dispatch.Config{
		Runner: p.Runner(parts...), DB: p.DB, Wakeups: p.Wakeups, Tasks: p.Tasks, Controls: p.Controls, Roster: p.Roster,
		Workflows: workflow.New(p.DB, p.Wakeups, p.Tasks, p.Functions),
		Clock:     p.Clock, Background: p.Background, Functions: p.Functions, Observer: work.Unobserved, Log: p.Call.Log,
	})
}

// Committer returns a committer for the process, whose events go to the topic.
func (p *Process) Committer(topic *Topic) *commit.Committer {
	box := outbox.New(p.DB, p.Wakeups, p.Clock, p.Background, work.Unobserved, map[string]event.Publisher{"topic": topic}, nil)
	return commit.New(p.DB, p.Wakeups, box, p.Tasks, p.Clock, p.Background, p.Functions, nil)
}

// Topic is a backbone that confirms and keeps every event.
type Topic struct {
	mu     sync.Mutex
	events []event.Event
}

// Publish implements event.Publisher.
func (t *Topic) Publish(_ context.Context, events []event.Event) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, events...)
	return nil
}

// Events returns what has been published so far.
func (t *Topic) Events() []event.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.events)
}

// Event returns an event of the type "happened" with the id and the JSON data.
func Event(id, data string) event.Event {
	return event.Event{ID: id, Source: "/test", Type: "happened", Data: []byte(data)}
}
