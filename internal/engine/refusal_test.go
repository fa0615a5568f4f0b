package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
)

func TestNoLaterErrorWithdrawsARefusal(t *testing.T) {
	once := func(failure error) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := onceward.Once(ctx, "mail", func(context.Context, string) (int, error) { return 0, onceward.NotHappened(failure) })
			return err
		}
	}
	for name, later := range map[string]func(context.Context) error{
		"TheSameWords":         func(context.Context) error { return errors.New("mail: " + errRefused.Error()) },
		"TheSameErrorFromOnce": once(errRefused),
		"ASnoozeFromOnce":      once(onceward.Snooze(time.Hour)),
		"TheSameErrorFromACommit": func(ctx context.Context) error {
			_, err := onceward.Commit(ctx, counters.Partition("other"), "other", func(*onceward.Tx) error { return errRefused })
			return err
		},
		"TheSameErrorFromAnItem": func(ctx context.Context) error {
			return onceward.Each(ctx, []string{"x"}, strings.Clone, func(ctx context.Context, _ string) error { return once(errRefused)(ctx) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.handle(receipt, func(ctx context.Context, _ input) error {
					_, err := takeStock(ctx, errRefused)
					if !errors.Is(err, errRefused) {
						return err
					}
					return cmp.Or(addTo(ctx, "refused", "announce"), later(ctx))
				})
				p := r.start()
				p.send("e1", keyA)
				r.put("taken", "free", 1)
				p.send("e1", keyA)
				want(r, "outcomes", [2]int{r.count("taken"), r.count("refused")}, [2]int{0, 1})
			})
		})
	}
}

func TestRefusalStandsEvenIfItsCopyIsNotRecognised(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			_, err := takeStock(ctx, errRefused)
			if err != errRefused { //nolint:errorlint // this is the mistake
				return err
			}
			return addTo(ctx, "refused", "announce")
		})
		p := r.start()
		p.deliver("e1", keyA)
		r.put("taken", "free", 1)
		p.send("e1", keyA)
		p.send("e1", keyA)
		want(r, "outcomes", [2]int{r.count("taken"), r.count("refused")}, [2]int{0, 1})
		want(r, "the log names the fix", r.logged("match it with errors.Is") > 0, true)
	})
}

type missingItems []string

func (m missingItems) Error() string { return strings.Join(m, ", ") }

func TestRefusalThatCannotBeComparedCanStillBeReturned(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			_, err := takeStock(ctx, missingItems{"tea"})
			return errors.Join(err, addTo(ctx, "seen", "note"))
		})
		p := r.start()
		p.send("e1", keyA)
		r.put("taken", "free", 1)
		p.deliver("e1", keyA)
		want(r, "taken", r.count("taken"), 1)
	})
}

func TestForceReleasesAReusedIDWhateverItsErrorSays(t *testing.T) {
	for name, reword := range map[string]func(error) error{
		"Buried":   func(err error) error { return fmt.Errorf("%s: %w", strings.Repeat("x", 1100), err) },
		"Replaced": func(error) error { return onceward.Reject(errInjected) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.handle(receipt, func(ctx context.Context, _ input) error {
					err := addTo(ctx, "a", "add")
					if err != nil {
						return reword(err)
					}
					return nil
				})
				p := r.start()
				p.deliver("e1", keyA)
				p.deliver("e1", `{"Key":"b"}`)
				_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{Force: true})
				r.must(err)
				p.recover()
				want(r, "count", r.count("a"), 2)
			})
		})
	}
}

func TestOnlyAReasonWithoutACodeIsReadByItsWords(t *testing.T) {
	stored := layout.Task{State: layout.Quarantined, Reason: `commit "add" in a/b: the same id came before with other data`}
	if !errors.Is(task.Doubt(stored), onceward.ErrIDReused) {
		t.Error("a reason that was stored without a code was not understood")
	}
	stored.Code = "other"
	if task.Doubt(stored) != nil {
		t.Error("another error's words were taken for a reused id")
	}
}
