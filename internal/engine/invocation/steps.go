package invocation

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// steps is what has become of an invocation's commits and effects. Each flag is set by any one of them.
type steps struct {
	begun    atomic.Bool
	named    atomic.Bool // The handler has asked for a stable id.
	failed   atomic.Bool
	acted    atomic.Bool
	applied  atomic.Bool
	finished atomic.Bool
	repeated atomic.Bool // It had been taken before.
	erased   atomic.Bool // It had been taken before an erasure.

	reserved sync.Map // It holds the keys of the steps that are under way or taken.

	mu    sync.Mutex
	tried []store.Partition
}

// Reserve takes a step's key for this invocation, until release is called.
// A second step under the same key would be mistaken for a duplicate of the first.
// If the request has been answered, every key counts as taken.
func (s *Scope) Reserve(key string) (release func(), ok bool) {
	steps := &s.inv.steps
	steps.begun.Store(true)
	_, taken := steps.reserved.LoadOrStore(key, true)
	release = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		refused := slices.ContainsFunc(s.decisions, func(d *Decision) bool { return d.Step == key })
		if !refused { // A refusal is no failure.
			steps.failed.Store(true)
		}
		steps.reserved.Delete(key)
	}
	return release, !taken && !s.inv.answered
}

// NoteActed follows the sending of a commit, or the start of an effect, that may have happened.
func (inv *Invocation) NoteActed() { inv.steps.acted.Store(true) }

// NoteApplied follows a step that this invocation has carried out, which makes it no mere duplicate.
func (inv *Invocation) NoteApplied() { inv.steps.applied.Store(true) }

// NoteFinished follows a commit that has ended the invocation's job.
func (inv *Invocation) NoteFinished() { inv.steps.finished.Store(true) }

// Recognise is called when a step turns out to have been taken before, by an
// invocation whose event had the fingerprint and the subject. It refuses another under the same id.
func (inv *Invocation) Recognise(ctx context.Context, step, fingerprint, subject string) error {
	if !inv.isOwn(fingerprint, subject) {
		inv.idReused.Store(true)
		return inv.failCheck(work.ErrIDReused)
	}
	inv.steps.repeated.Store(true)
	inv.count(ctx, work.MetricDuplicate, "")
	inv.log().Info(work.LogDuplicate, zap.String("step", step))
	return nil
}

// MeetErased is for a step that was taken before an erasure. It returns
// work.ErrErased if the step had a result, and otherwise lets the handler go on.
func (inv *Invocation) MeetErased(result []byte) error {
	inv.steps.erased.Store(true)
	if layout.IsErased(result) {
		return work.ErrErased
	}
	return nil
}

// BeganStep reports whether the handler has come to a step.
func (inv *Invocation) BeganStep() bool { return inv.steps.begun.Load() }

// UsedIdentity reports whether the handler has come to a step, or asked for a stable id.
func (inv *Invocation) UsedIdentity() bool { return inv.BeganStep() || inv.steps.named.Load() }

// FailedStep reports whether a step has failed, so that the work may be unfinished.
func (inv *Invocation) FailedStep() bool { return inv.steps.failed.Load() }

// try notes that the handler has come to a commit in one of the user's partitions.
func (s *steps) try(p store.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tried) < layout.MostTried && !slices.Contains(s.tried, p) {
		s.tried = append(s.tried, p)
	}
}

// triedDigests returns the digests of the first few of those partitions, by which an erasure finds a stored event.
func (s *steps) triedDigests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var digests []string
	for _, p := range s.tried {
		digests = append(digests, layout.PartitionDigest(p))
	}
	return digests
}
