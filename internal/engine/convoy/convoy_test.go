package convoy_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/store"
)

var (
	account   = store.Partition{Table: "accounts", Key: "a"}
	errFailed = errors.New("the handler failed")
)

// key is the messages of one key. It notes what their handlers do, and the batches that are stored.
type key struct {
	*parttest.Process
	habit  convoy.Habit
	memory rowset.Memory

	mu    sync.Mutex
	notes []string
}

func withKey(t *testing.T, test func(*key)) {
	parttest.Run(t, func(p *parttest.Process) { test(&key{Process: p}) })
}

func (k *key) note(format string, args ...any) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notes = append(k.notes, fmt.Sprintf(format, args...))
}

func (k *key) want(notes ...string) {
	k.Helper()
	if !slices.Equal(k.notes, notes) {
		k.Errorf("got %q, want %q", k.notes, notes)
	}
}

// commit stores the receipt of message i, by the steps that package commit takes.
func (k *key) commit(i int, place *convoy.Place) error {
	ctx := k.Context()
	place, err := place.BeginCommit(ctx)
	if err != nil {
		return err
	}
	ride, err := place.Board(ctx, account, true)
	if err != nil {
		return err
	}
	receipt := []store.Op{{Action: store.Insert, Key: layout.ReceiptPrefix + strconv.Itoa(i), Columns: store.Columns{}}}
	if ride != nil {
		outcome := ride.Join(ride.Rows(ctx).Batch(receipt, nil))
		return errors.Join(outcome.Err, place.EndCommit(ctx))
	}
	batch := rowset.New(ctx, account, k.DB, &k.memory).Batch(receipt, nil)
	if place.Leads() {
		place.Lead(batch)
	}
	outcome, _ := batch.Send(ctx, k.DB.Commit)
	k.note("stored %d", len(outcome.Ops))
	return errors.Join(outcome.Err, place.EndCommit(ctx))
}

func TestMessagesRunInOrderUntilOneFails(t *testing.T) {
	withKey(t, func(k *key) {
		succeeded, err := convoy.Run(5, nil, func(i int, _ *convoy.Place) error {
			time.Sleep(time.Duration(5-i) * time.Second)
			k.note("ran %d", i)
			if i == 2 {
				return errFailed
			}
			return nil
		})
		if succeeded != 2 || !errors.Is(err, errFailed) {
			k.Errorf("%d succeeded before %v", succeeded, err)
		}
		k.want("ran 0", "ran 1", "ran 2")
	})
}

func TestCommitsShareABatchOnceAHandlerHasEndedSoonAfterItsCommit(t *testing.T) {
	withKey(t, func(k *key) {
		_, err := convoy.Run(5, &k.habit, k.commit)
		k.Must(err)
		k.want("stored 1", "stored 4")
	})
}

func TestHandlerWithALongTailIsNeverStartedEarly(t *testing.T) {
	withKey(t, func(k *key) {
		_, err := convoy.Run(3, &k.habit, func(i int, place *convoy.Place) error {
			defer time.Sleep(time.Second)
			return k.commit(i, place)
		})
		k.Must(err)
		k.want("stored 1", "stored 1", "stored 1")
	})
}

func TestHandlerThatWasStartedEarlyTakesNoStepBehindAFailure(t *testing.T) {
	withKey(t, func(k *key) {
		succeeded, _ := convoy.Run(3, &k.habit, func(i int, place *convoy.Place) error {
			switch i {
			case 0:
				return k.commit(i, place)
			case 1:
				return errors.Join(k.commit(i, place), errFailed)
			}
			k.note("started early")
			err := place.Step(k.Context())
			k.note("kept behind: %t", errors.Is(err, convoy.ErrBehind))
			return err
		})
		if succeeded != 1 {
			k.Errorf("%d succeeded, want 1", succeeded)
		}
		k.want("stored 1", "started early", "stored 1", "kept behind: true")
	})
}
