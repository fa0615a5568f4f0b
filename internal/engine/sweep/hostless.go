package sweep

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// KeepSweeping stands in for the host's timer until the engine is closed. It
// calls sweep now, and then at intervals.
func (s *Sweeper) KeepSweeping(sweep func()) {
	s.background.Go(func() {
		if s.background.IsClosing() {
			return
		}
		next := s.clock.In(manifest.LocalSweepInterval)
		sweep()
		s.background.After(time.Until(next), func() { s.KeepSweeping(sweep) })
	})
}
