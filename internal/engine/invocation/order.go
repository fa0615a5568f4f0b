package invocation

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/work"
)

// This file keeps a handler's steps behind those of its key's earlier messages. It also holds a
// function to the promise that its commit is its last step. That is checked on every run, and not
// only when a batch was shared, so that a test of one message finds a broken promise.

var errNotOneCommit = errors.New("the function is registered with runtime.OneCommit, but its handler goes on after its commit: " +
	"do everything in the one commit, or remove that option")

// awaitTurn is called before a handler reads or acts in any way that cannot share a batch.
func (inv *Invocation) awaitTurn(ctx context.Context) error {
	if inv.fn.Source.OneCommit && inv.commitMade.Load() {
		return work.Reject(errNotOneCommit)
	}
	return inv.place.Step(ctx)
}

// BeginCommit is awaitTurn for a commit. It returns the message's place if the commit may share a batch.
// Unless it fails, the caller must call EndCommit.
func (inv *Invocation) BeginCommit(ctx context.Context) (*convoy.Place, error) {
	second := inv.commitBegun.Swap(true)
	if second && inv.fn.Source.OneCommit {
		return nil, work.Reject(errNotOneCommit)
	}
	return inv.place.BeginCommit(ctx)
}

// EndCommit follows BeginCommit. A commit that failed or refused does not count as the handler's one.
func (inv *Invocation) EndCommit(err error) {
	inv.commitMade.Store(err == nil)
	inv.commitBegun.Store(err == nil)
}
