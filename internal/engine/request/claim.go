package request

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// This file is how a try keeps its claim while the handler runs, and lets go of it afterwards.

// keepRenewed renews the claim until the try ends. A claim that lapses only lets a retry run the handler too.
func (t *Try) keepRenewed() {
	t.stopRenewing = t.requests.background.KeepClaim(t.record.Until, t.lease, func(until time.Time) error {
		ctx, cancel := pace.Aside(t.ctx)
		defer cancel()
		t.writing <- struct{}{}
		defer t.writing.Release()
		if t.ended.Load() {
			return pace.ErrNotHeld
		}
		return t.checkClaim(ctx, t.holdUntil(ctx, until))
	})
}

// holdUntil moves the claim's deadline. The zero time gives the claim up.
func (t *Try) holdUntil(ctx context.Context, until time.Time) error {
	t.record.Until = until
	return t.write(ctx, nil)
}

// end stops renewing the claim, and has record store in the background how the try ended. Only the first call counts.
func (t *Try) end(record func(context.Context) error) {
	endedBefore := t.ended.Swap(true)
	if endedBefore {
		return
	}
	t.stopRenewing()
	t.requests.background.Go(func() {
		t.writing <- struct{}{}
		defer t.writing.Release()
		err := t.persist(record)
		if err != nil {
			t.requests.log.Warn("a request's answer could not be recorded, so a retry will run its handler again", zap.Error(err))
		}
	})
}

// persist repeats a write while the claim is still the try's own, unless the process is stopping.
func (t *Try) persist(write func(context.Context) error) error {
	ctx, cancel := pace.Aside(t.ctx)
	defer cancel()
	pause := pace.Backoff()
	for {
		err := t.checkClaim(ctx, write(ctx))
		if err == nil || errors.Is(err, pace.ErrNotHeld) { // The write did land, or another try has taken over.
			return nil
		}
		if t.requests.background.IsClosing() {
			return err
		}
		interrupted := pause(ctx)
		if interrupted != nil {
			return err
		}
	}
}

// checkClaim follows a write, and returns its error. If the write failed, it reads the row, so that the
// next has the right version. It returns pace.ErrNotHeld if that shows that the try has no claim any more.
func (t *Try) checkClaim(ctx context.Context, failure error) error {
	if failure == nil {
		return nil
	}
	row, found, err := t.read(ctx, t.ownKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return pace.ErrNotHeld
	case err != nil:
		return failure
	case found.Run != t.token || found.Until.IsZero():
		return pace.ErrNotHeld
	}
	t.row.Version = row.Version
	return failure
}
