package sweep

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// KeepSweeping stands in for the host's timer until the engine is closed. It
// calls sweep now, and then at intervals.
func (s *Sweeper) KeepSweeping(sweep func()) {
	s.background.Go(func() {
		tick := time.NewTicker(s.clock.Scaled(manifest.LocalSweepInterval))
		defer tick.Stop()
		for !s.background.IsClosing() {
			sweep()
			select {
			case <-s.background.Closing():
			case <-tick.C:
			}
		}
	})
}
