package control

import (
	"context"
	"slices"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/work"
)

// Halts says which functions run nothing, because they are paused or the roster holds them.
// No task's row tells of that, so whoever shows a task's state marks the task first.
type Halts struct {
	functions work.Functions
	paused    []string
	// held says why each function is held, by the function's name.
	held map[string]string
}

// Halts reads the pauses, and the roster's holds.
func (cs *Controls) Halts(ctx context.Context) (Halts, error) {
	paused, err := cs.Paused(ctx)
	if err != nil {
		return Halts{}, err
	}
	held, err := cs.roster.Held(ctx)
	return Halts{functions: cs.functions, paused: paused, held: held}, err
}

// Mark returns the task with its Halt set. A run that is under way finishes, so only a task that waits has one.
func (h Halts) Mark(t layout.Task) layout.Task {
	if !t.Waiting() || t.Traits().Handler == nil {
		return t
	}
	current := t.Function // A tool that has no manifest knows only this name.
	var former []string
	fn, _ := t.HandlerIn(h.functions)
	if fn != nil {
		current = fn.Name
		former = fn.Formerly
	}
	isPaused := func(name string) bool { return slices.Contains(h.paused, name) }
	t.Halt.Paused = isPaused(current) || slices.ContainsFunc(former, isPaused)
	why := h.held[current]
	if why != "" {
		t.Halt.Held = "its function is " + roster.ErrHeld.Error() + ": " + why
	}
	return t
}
