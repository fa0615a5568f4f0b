package workflow

import (
	"context"
	"errors"
	"time"
)

// Probe interferes with workflows, to test them. Only the test kit has one.
type Probe interface {
	// Taken is called when a step has been given its outcome, before the handler hears of it.
	Taken(ctx context.Context, step string) Sequel
	// Stopped is called when a cancellation has kept a step from being taken.
	Stopped(ctx context.Context, step string)
	// Sleeps returns how long a Sleep is to last.
	Sleeps(ctx context.Context, wait time.Duration) time.Duration
}

type probeKey struct{}

// Probing returns a context in which a workflow lets the probe interfere.
func Probing(ctx context.Context, probe Probe) context.Context {
	return context.WithValue(ctx, probeKey{}, probe)
}

func probeIn(ctx context.Context) Probe {
	probe, _ := ctx.Value(probeKey{}).(Probe)
	return probe
}

// Sequel is what a Probe asks for after a step.
type Sequel int

// The sequels. Each includes the one before it.
const (
	Proceed Sequel = iota
	// Record stores the step now, and so learns of a cancellation.
	Record
	// Resume calls the handler from the top, as after a wait or a crash.
	Resume
)

// probe returns nil outside the test kit, and within a closure.
func (b *branch) probe() Probe {
	if b.inner {
		return nil
	}
	return b.pass.run.probe
}

// probeTaken does what the probe asks for after a step that has just been taken.
func (s *step) probeTaken(ctx context.Context) error {
	probe := s.branch.probe()
	if probe == nil || s.undecided || s.run.journal.rehearsal {
		return nil
	}
	sequel := probe.Taken(ctx, s.entry.Step.Name)
	if sequel == Proceed {
		return nil
	}
	err := s.run.journal.amend(ctx, nil)
	if err != nil || sequel == Record {
		return err
	}
	s.branch.pass.resume()
	return yield()
}

// probeStopped tells the probe of a step, if its error shows that it was stopped.
func (b *branch) probeStopped(ctx context.Context, name string, err error) {
	probe := b.probe()
	if probe != nil && err != nil && errors.Is(b.halted(), errStopped) {
		probe.Stopped(ctx, b.path+name)
	}
}

// probeSleep returns how long a Sleep is to last.
func (b *branch) probeSleep(ctx context.Context, wait time.Duration) time.Duration {
	probe := b.probe()
	if probe == nil {
		return wait
	}
	return probe.Sleeps(ctx, wait)
}
