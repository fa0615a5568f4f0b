package simulation

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/blobs/memory"
	"github.com/onceward/onceward/internal/config/manifest"
)

// retentionDays is the shortest retention that an app may have.
const retentionDays = 3

// world is an app's instances, and everything that they talk to.
type world struct {
	setting
	t        *testing.T
	began    time.Time
	luck     *luck
	story    *story
	storage  *storage
	blobs    blobs.Store
	provider *provider
	features []feature
	app      manifest.Manifest // of the first release

	tries      tally         // how often each script has been played
	rejections tally         // how often each script has asked for quarantine
	discards   tally         // what the operator has discarded
	underWay   atomic.Int64  // what has been planned or sent, and has not been seen through
	release    atomic.Int64  // which version of the code a new process runs
	resting    atomic.Bool   // the work is over, and only old age is left
	over       chan struct{} // closed when the test ends

	mu        sync.Mutex // guards what follows and the state of each process; it is never held while waiting
	slots     []*process // the latest process of each instance
	processes []*process
	running   []*run
	weather   weather
}

func newWorld(t *testing.T, s setting) *world {
	w := &world{setting: s, t: t, began: time.Now(), luck: &luck{seed: s.seed}, over: make(chan struct{})}
	w.story = &story{began: w.began}
	w.storage = newStorage(t, s.sql, w.checkWrite)
	w.blobs = memory.New()
	w.provider = &provider{w: w}
	for _, newFeature := range s.features {
		w.features = append(w.features, newFeature(w))
	}
	app, err := manifest.Of(w.newApp(&process{w: w}))
	if err != nil {
		t.Fatal(err)
	}
	w.app = app
	w.slots = make([]*process, s.instances)
	for slot := range w.slots {
		w.start(slot)
	}
	go w.runTimer()
	return w
}

// now returns the time since the world began.
func (w *world) now() time.Duration { return time.Since(w.began) }

// after calls do in a goroutine once the wait is over. The world is not settled until do has returned.
func (w *world) after(wait time.Duration, do func()) {
	w.underWay.Add(1)
	time.AfterFunc(wait, func() {
		defer w.underWay.Add(-1)
		if !w.isOver() {
			do()
		}
	})
}

func (w *world) isOver() bool {
	select {
	case <-w.over:
		return true
	default:
		return false
	}
}

// current returns the latest process of each instance.
func (w *world) current() []*process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.slots)
}

// end lets every goroutine finish, as the bubble demands.
func (w *world) end() {
	close(w.over)
	for _, p := range w.current() {
		p.die("is switched off")
	}
	time.Sleep(10 * time.Minute)
	w.storage.close(w.t)
}

// sleep waits for as long as the context lets it.
func sleep(ctx context.Context, wait time.Duration) error {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
