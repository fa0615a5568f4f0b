package pace_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/engine/pace"
)

var (
	realTime = pace.Clock{Scale: 1}
	errAway  = errors.New("the store is away")
)

// calls records when something was called, counted from the start of the test.
type calls struct {
	start time.Time

	mu    sync.Mutex
	times []time.Duration
}

func (c *calls) note() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.times = append(c.times, time.Since(c.start))
}

func (c *calls) all() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.times)
}

func (c *calls) want(t *testing.T, want ...time.Duration) {
	t.Helper()
	if !slices.Equal(c.all(), want) {
		t.Errorf("called at %v, want %v", c.all(), want)
	}
}

func inBackground(t *testing.T, test func(*testing.T, *pace.Background, *calls)) {
	synctest.Test(t, func(t *testing.T) { test(t, pace.NewBackground(), &calls{start: time.Now()}) })
}

func mustClose(t *testing.T, b *pace.Background) {
	t.Helper()
	err := b.Close(t.Context())
	if err != nil {
		t.Fatal(err)
	}
}

func TestCloseWaitsForAStepThatHasBegunAndDropsTheRest(t *testing.T) {
	inBackground(t, func(t *testing.T, b *pace.Background, called *calls) {
		b.After(time.Second, func() {
			time.Sleep(2 * time.Second)
			called.note()
		})
		b.After(time.Minute, called.note)
		time.Sleep(2 * time.Second)
		mustClose(t, b)
		called.note()
		time.Sleep(time.Hour)
		called.want(t, 3*time.Second, 3*time.Second)
	})
}

func TestKeepTryingOutlastsAnOutageWithFewTries(t *testing.T) {
	inBackground(t, func(t *testing.T, b *pace.Background, called *calls) {
		b.KeepTrying(func() error {
			called.note()
			if time.Since(called.start) < time.Hour {
				return errAway
			}
			return nil
		})
		mustClose(t, b)
		time.Sleep(pace.Day)
		tries := called.all()
		last := tries[len(tries)-1]
		if len(tries) > 100 || last < time.Hour || last > 70*time.Minute {
			t.Errorf("made %d tries, the last after %s", len(tries), last)
		}
	})
}

func TestClaimIsRenewedInGoodTimeUntilItIsStopped(t *testing.T) {
	inBackground(t, func(t *testing.T, b *pace.Background, called *calls) {
		stop := b.KeepClaim(time.Now().Add(time.Minute), realTime.Renewal(), func(time.Time) error {
			called.note()
			return nil
		})
		mustClose(t, b)
		time.Sleep(80 * time.Second)
		stop()
		time.Sleep(time.Hour)
		called.want(t, 45*time.Second, 60*time.Second, 75*time.Second)
	})
}

func TestClaimSurvivesAnOutageThatEndsJustBeforeItsDeadline(t *testing.T) {
	inBackground(t, func(t *testing.T, b *pace.Background, called *calls) {
		deadline := time.Now().Add(time.Minute)
		stop := b.KeepClaim(deadline, realTime.Renewal(), func(time.Time) error {
			if time.Until(deadline) > time.Second {
				return errAway
			}
			called.note()
			return nil
		})
		defer stop()
		time.Sleep(time.Until(deadline))
		if len(called.all()) != 1 {
			t.Errorf("renewed at %v, want once before the deadline", called.all())
		}
	})
}

func TestRenewalEndsWithALostClaimOrWithAStopWhileItRuns(t *testing.T) {
	inBackground(t, func(t *testing.T, b *pace.Background, called *calls) {
		b.KeepClaim(time.Now().Add(10*time.Second), realTime.Renewal(), func(time.Time) error {
			called.note()
			return pace.ErrNotHeld
		})
		stop := b.KeepClaim(time.Now().Add(time.Minute), realTime.Renewal(), func(time.Time) error {
			called.note()
			time.Sleep(2 * time.Second)
			return nil
		})
		time.Sleep(46 * time.Second)
		stop()
		time.Sleep(time.Hour)
		called.want(t, 5*time.Second, 45*time.Second)
	})
}
