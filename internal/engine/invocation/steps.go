package invocation

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Steps is what has become of an invocation's commits and effects, as far as
// the answer to an HTTP request, or an erasure, depends on it.
type Steps struct {
	Barred bool // the request has been answered, so no step may be taken

	begun, named, failed, erased atomic.Bool

	mu    sync.Mutex
	tried []store.Partition
}

// Begun reports whether the handler has come to a step.
func (s *Steps) Begun() bool { return s.begun.Load() }

// UsedIdentity reports whether the handler has come to a step, or asked for a stable id.
func (s *Steps) UsedIdentity() bool { return s.begun.Load() || s.named.Load() }

// Failed reports whether a step has failed, so that the work may be unfinished.
func (s *Steps) Failed() bool { return s.failed.Load() }

// MeetErased is for a step that was taken before an erasure. It returns
// work.ErrErased if the step had a result, and otherwise lets the handler go on.
func (s *Steps) MeetErased(result []byte) error {
	s.erased.Store(true)
	if layout.IsErased(result) {
		return work.ErrErased
	}
	return nil
}

// MetErased reports whether the handler has come to a step that was taken before an erasure.
func (s *Steps) MetErased() bool { return s.erased.Load() }

// Try notes that the handler has come to a commit in one of the user's partitions.
func (s *Steps) Try(p store.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tried) < layout.MostTried && !slices.Contains(s.tried, p) {
		s.tried = append(s.tried, p)
	}
}

// Tried returns the digests of the first few of those partitions.
func (s *Steps) Tried() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var digests []string
	for _, p := range s.tried {
		digests = append(digests, layout.PartitionDigest(p))
	}
	return digests
}
