package simulation

import (
	"flag"
	"fmt"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/testkit/testenv"
)

var (
	firstSeed = flag.Uint64("from", 1, "the first seed to simulate")
	seedCount = flag.Int("seeds", 120, "how many seeds to simulate")
	tellAll   = flag.Bool("story", false, "log the whole story of every seed")
)

const (
	// busyFor is the time in which work is sent, and stormFor the time in which faults begin.
	busyFor  = 90 * time.Second
	stormFor = 150 * time.Second
)

func TestSeeds(t *testing.T) {
	for i := range testenv.Rounds(*seedCount) {
		playSeed(t, *firstSeed+uint64(i))
	}
}

// With this seed, an instance whose clock was ahead answered a line's wake-up that another took to be still there.
func TestLineKeepsAWakeupThoughClocksDisagree(t *testing.T) {
	for range testenv.Rounds(8) { // It failed in three runs of four.
		playSeed(t, 9467)
	}
}

func playSeed(t *testing.T, seed uint64) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		simulate(t, settingOf(seed), func(w *world) {
			w.planMishaps(w.luck.roll("mishaps"))
			for _, f := range w.features {
				f.plan(w.luck.roll(fmt.Sprintf("%T", f)))
			}
			time.Sleep(stormFor)
		})
	})
}

// simulate starts a world and lets storm loose on it. Then it waits for the work to end,
// checks what it came to, and lets the retention pass.
func simulate(t *testing.T, s setting, storm func(w *world)) {
	cryptotest.SetGlobalRandom(t, s.seed)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, s)
		defer w.end()
		storm(w)
		if w.settle() {
			for _, f := range w.features {
				f.check()
			}
			w.age()
		}
		w.story.report(t, s)
	})
}
