package oncetest

import "errors"

// Invariant adds a check that must pass however the scenario's workflows end, such as
// that no money has been made or lost. It is called when the scenario is over.
//
// [Explore] also calls it after each cancel that it forces, where the scenario's own checks
// do not count. That is how it finds an Undo that is missing or wrong. Add it before the
// workflow starts. It may read the world, but not act on it.
func (w *World) Invariant(check func() error) { w.invariants = append(w.invariants, check) }

// checkInvariants returns the error of the first invariant that does not hold.
func (w *World) checkInvariants() error {
	for _, check := range w.invariants {
		var broken error
		ended := w.attempt(func() { broken = check() })
		if !ended {
			return errors.New(w.lastFailure)
		}
		if broken != nil {
			return broken
		}
	}
	return nil
}
