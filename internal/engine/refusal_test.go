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
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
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
				r.wantOnlyTheRefusal()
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
		r.wantOnlyTheRefusal()
		want(r, "the log names the fix", r.logged("match it with errors.Is") > 0, true)
	})
}

func TestDecisionThatWasActedOnStandsThoughTheHandlerAsksForAnother(t *testing.T) {
	snooze := func(error) error { return onceward.Snooze(time.Minute) }
	for name, c := range map[string]struct {
		declared idempotency.Declaration
		refusal  error
		returns  func(refusal error) error
	}{
		"Returned":          {receipt, errRefused, func(err error) error { return err }},
		"ReturnedByLeased":  {leased, errRefused, func(err error) error { return err }},
		"Snoozed":           {receipt, errRefused, snooze},
		"NoChangeAndSnooze": {receipt, nil, snooze},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.handle(c.declared, func(ctx context.Context, _ input) error {
					taken, err := takeStock(ctx, c.refusal)
					if taken {
						return nil
					}
					return cmp.Or(addTo(ctx, "refused", "announce"), c.returns(err))
				}, runtime.MaxAttempts(2))
				r.native = true
				p := r.start()
				r.must(p.in.Engine.Controls.Pause(r.Context(), "Handle")) // so that the event is stored
				p.deliver("e1", keyA)
				r.must(p.in.Engine.Controls.Resume(r.Context(), "Handle"))
				for r.count("refused") == 0 {
					p.pass(time.Second, time.Second)
				}
				r.put("taken", "free", 1)
				p.pass(time.Hour, time.Minute)
				r.wantOnlyTheRefusal()
				stuck := p.onlyJob(layout.Quarantined)
				want(r, "the reason names the fix", strings.Contains(stuck.Reason, "return Snooze from the closure"), true)

				_, err := p.in.Engine.Tasks.Retry(r.Context(), stuck, task.RetryOptions{Force: true})
				r.must(err)
				p.pass(time.Hour, time.Minute)
				want(r, "taken once a person has forced it", r.count("taken"), 1)
			})
		})
	}
}

func TestRefusalStandsThoughEachDeliveryTriesItsCommitAgain(t *testing.T) {
	for name, between := range map[string]func(context.Context) error{
		"AtOnce":     func(context.Context) error { return nil },
		"AfterAStep": func(ctx context.Context) error { return addTo(ctx, "ordered", "order more") },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.handle(receipt, func(ctx context.Context, _ input) error {
					_, err := takeStock(ctx, errRefused)
					if err != nil {
						r.must(between(ctx))
						_, err = takeStock(ctx, errRefused)
					}
					if !errors.Is(err, errRefused) {
						return err
					}
					return addTo(ctx, "refused", "announce")
				})
				r.deliverBeforeAndAfterRestocking()
				r.wantOnlyTheRefusal()
			})
		})
	}
}

func TestAnItemThatSnoozesDecidesAfreshWhateverFollowsTheFanOut(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			err := onceward.Each(ctx, []string{"tea"}, strings.Clone, func(ctx context.Context, _ string) error {
				taken, _ := takeStock(ctx, errRefused)
				if !taken {
					return onceward.Snooze(time.Hour)
				}
				return nil
			})
			return cmp.Or(addTo(ctx, "seen", "note"), err)
		})
		r.deliverBeforeAndAfterRestocking()
		want(r, "taken", r.count("taken"), 1)
	})
}

type missingItems []string

func (m missingItems) Error() string { return strings.Join(m, ", ") }

func TestRefusalThatCannotBeComparedCanStillBeReturned(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(leased, func(ctx context.Context, _ input) error {
			_, err := takeStock(ctx, missingItems{"tea"})
			if err != nil {
				return fmt.Errorf("taking: %w", err)
			}
			return nil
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
	stored := layout.Task{
		State:    layout.Quarantined,
		RunsPart: layout.RunsPart{Reason: `commit "add" in a/b: the same id came before with other data`},
	}
	if !errors.Is(task.Doubt(stored), onceward.ErrIDReused) {
		t.Error("a reason that was stored without a code was not understood")
	}
	stored.Code = "other"
	if task.Doubt(stored) != nil {
		t.Error("another error's words were taken for a reused id")
	}
}
