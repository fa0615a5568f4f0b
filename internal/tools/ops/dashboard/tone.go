package dashboard

import (
	"slices"

	"github.com/onceward/onceward/internal/engine/task"
)

// tones lists the states that each of the style sheet's colours stands for.
var tones = map[string][]string{
	"busy": {"pending", "claimed", "running", "waiting", "begun", "due", "duplicate", "snoozed"},
	"good": {"done", "succeeded", "applied", "answered", "ok", string(task.Happened), string(task.DidNotHappen)},
	"warn": {"stranded", "retrying", "undoing", "timed out", "in doubt", "paused", "tail-failed", "Unsafe"},
	"bad":  {"quarantined", "held", "failed", "refused"},
}

// tone returns the class that colours a state. The state cannot be the class itself,
// since a job names its own outcome, and "not done" must not be green.
func tone(state string) string {
	for class, states := range tones {
		if slices.Contains(states, state) {
			return class
		}
	}
	return "plain"
}
