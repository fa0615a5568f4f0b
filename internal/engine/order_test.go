package engine_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// These start the stored keys of a hold, and of a place in one.
const holdPrefix, placePrefix = "k|", "m|"

// In these tests a message is a letter, which is its key, and a number: "a1". As "a1@7" it is the hub's seventh.

type diary struct{ Text string }

// note adds a word to the diary of its key.
func note(ctx context.Context, name, word string) error {
	_, err := onceward.Commit(ctx, counters.Partition(word[:1]), name, func(tx *onceward.Tx) error {
		return onceward.Update(tx, "diary", func(d *diary) error {
			d.Text = strings.TrimSpace(d.Text + " " + word)
			return nil
		})
	})
	return err
}

func (r *rig) diary(key string) string {
	row, err := r.store.Get(r.Context(), store.Partition{Table: string(counters), Key: key}, "diary")
	if !errors.Is(err, store.ErrNotFound) {
		r.must(err)
	}
	return row.Columns["Text"].Text()
}

func (r *rig) onHub(declared idempotency.Declaration, handler func(ctx context.Context, word string) error, options ...runtime.Option) {
	runtime.OnEventHub(r.app, "Handle", "words", declared, func(ctx context.Context, e onceward.Event[string]) error {
		return handler(ctx, e.Data)
	}, options...)
}

// notes registers a handler that notes each word, unless the map has an error for it.
func (r *rig) notes(options ...runtime.Option) (failing *sync.Map) {
	failing = new(sync.Map)
	r.onHub(receipt, func(ctx context.Context, word string) error {
		err, fails := failing.Load(word)
		if fails {
			return err.(error)
		}
		return note(ctx, "note", word)
	}, options...)
	return failing
}

// sendBatch makes the nth delivery of a batch, and reports whether it was acknowledged.
func (p *process) sendBatch(nth int, words string) bool {
	var messages []trigger.Message
	for word := range strings.FieldsSeq(words) {
		sent := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
		word, place, _ := strings.Cut(word, "@")
		sequence, _ := strconv.ParseInt(place, 10, 64)
		messages = append(messages, trigger.Message{ID: word, Sequence: sequence, Headers: event.Headers{Key: word[:1]}, Body: []byte(word), Time: sent, Deliveries: nth})
	}
	fn := manifest.Function{Name: "Handle", Trigger: trigger.EventHub}
	return p.serve(context.Background(), fn.Name, string(trigger.Of(fn).Write(fn, messages...)))
}

func (p *process) batch(words string) {
	p.Helper()
	want(p.rig, "acknowledged", p.sendBatch(1, words), true)
}

// words returns a key's words from one number to another.
func words(key string, from, to int) string {
	var all []string
	for n := from; n <= to; n++ {
		all = append(all, key+strconv.Itoa(n))
	}
	return strings.Join(all, " ")
}

func (r *rig) wantNoHolds() {
	r.Helper()
	want(r, "rows of holds", len(r.keys(holdPrefix))+len(r.keys(placePrefix)), 0)
}

func TestAFailedMessageHoldsItsKeyOnEveryInstance(t *testing.T) {
	bubble(t, func(r *rig) {
		failing := r.notes()
		failing.Store("a2", errInjected)
		first, second := r.start(), r.start()
		first.batch("a1 b1 a2 b2 a3")
		second.batch("a4 b3")
		want(r, "while it fails", r.diary("a")+", "+r.diary("b"), "a1, b1 b2 b3")

		status, err := first.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "held keys", len(status.HeldKeys), 1)
		want(r, "the held key", status.HeldKeys[0].Function+" "+status.HeldKeys[0].Key, "Handle a")

		failing.Clear()
		second.pass(time.Minute, time.Second)
		want(r, "afterwards", r.diary("a"), "a1 a2 a3 a4")
		r.wantNoHolds()
	})
}

func TestOnlyAnUnbrokenRunOfBatchesSkipsTheReadOfTheHolds(t *testing.T) {
	bubble(t, func(r *rig) {
		failing := r.notes()
		failing.Store("a3", errInjected)
		failing.Store("c1", errInjected)
		p, other := r.start(), r.start()
		p.batch("a1@1")
		synctest.Wait()
		before := p.requests.Load()
		p.batch("a2@2")
		want(r, "requests", p.requests.Load()-before, 1)

		other.batch("a3@3")
		p.batch("b1@4")
		p.batch("a4@5")
		want(r, "after another instance has had the partition", r.diary("a"), "a1 a2")

		failing.Delete("a3")
		p.pass(time.Minute, 10*time.Second)
		p.batch("b2@6")
		p.batch("c1@7")
		p.batch("c2@8")
		want(r, "after a failure of its own", r.diary("c"), "")
	})
}

func TestAQuarantinedMessageHoldsItsKeyUntilAPersonDecides(t *testing.T) {
	for decision, after := range map[string]string{"retry": "a1 a2 a3", "discard": "a2 a3"} {
		bubble(t, func(r *rig) {
			failing := r.notes()
			failing.Store("a1", onceward.Reject(errInjected))
			p := r.start()
			p.batch("a1 a2")
			p.pass(time.Hour, time.Minute)
			p.batch("a3")
			want(r, "while it waits", r.diary("a"), "")
			status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
			r.must(err)
			want(r, "problems", fmt.Sprint(status.Problems()), "[1 quarantined]")

			failing.Clear()
			stuck := p.onlyJob(layout.Quarantined)
			want(r, "what the key waits for", status.HeldKeys[0].First, stuck.Ref.ID)
			if decision == "retry" {
				_, err = p.in.Engine.Tasks.Retry(r.Context(), stuck, task.RetryOptions{})
			} else {
				_, err = p.in.Engine.Tasks.Cancel(r.Context(), stuck)
			}
			r.must(err)
			p.pass(10*time.Second, time.Second)
			want(r, decision, r.diary("a"), after)
			r.wantNoHolds()
		})
	}
}

func TestOrderSurvivesAMoveOnRealStores(t *testing.T) {
	onRealStores(t, func(r *rig) {
		own := counters.Partition(rand.Text())
		var snoozed atomic.Bool
		last := make(chan string, 1)
		r.native = true
		r.onHub(receipt, func(ctx context.Context, word string) error {
			if word == "a6" && !snoozed.Swap(true) {
				return onceward.Snooze(200 * time.Millisecond)
			}
			text, tail, err := onceward.CommitResult(ctx, own, "note", func(tx *onceward.Tx) (text string, _ error) {
				err := onceward.Update(tx, "diary", func(d *diary) error {
					d.Text = strings.TrimSpace(d.Text + " " + word)
					text = d.Text
					return nil
				})
				return text, err
			})
			if word == "a9" && tail.Changed() {
				last <- text
			}
			return err
		}, runtime.AnyAge(), runtime.OneCommit())
		r.start().batch(words("a", 1, 7))
		r.start().batch("a8 a9")
		want(r, "the diary", <-last, words("a", 1, 9))
	})
}

func TestOrderSurvivesAPause(t *testing.T) {
	bubble(t, func(r *rig) {
		r.notes()
		p := r.start()
		r.must(p.in.Engine.Controls.Pause(r.Context(), "Handle"))
		p.batch(words("a", 1, 5))
		p.pass(7*time.Minute, time.Minute)
		p.batch(words("a", 6, 9))
		want(r, "while paused", r.diary("a"), "")
		r.must(p.in.Engine.Controls.Resume(r.Context(), "Handle"))
		p.pass(30*time.Second, time.Second)
		want(r, "after the pause", r.diary("a"), words("a", 1, 9))
	})
}

func TestOrderSurvivesALimit(t *testing.T) {
	bubble(t, func(r *rig) {
		r.notes(runtime.Rate(2, 10*time.Second))
		p := r.start()
		p.batch(words("a", 1, 5) + " " + words("b", 1, 5))
		p.pass(15*time.Second, time.Second)
		p.batch("a6 b6")
		p.pass(2*time.Minute, time.Second)
		want(r, "a", r.diary("a"), words("a", 1, 6))
		want(r, "b", r.diary("b"), words("b", 1, 6))
	})
}

func TestABusyKeyCatchesUpWithItsStoredMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		r.notes()
		p := r.start()
		r.must(p.in.Engine.Controls.Pause(r.Context(), "Handle"))
		p.batch(words("a", 1, 120))
		r.must(p.in.Engine.Controls.Resume(r.Context(), "Handle"))
		time.Sleep(control.Delay)
		p.batch("a121")
		want(r, "with no sweep", r.diary("a"), words("a", 1, 121))
		r.wantNoHolds()
	})
}

func TestOrderSurvivesAFaultAtEveryRequest(t *testing.T) {
	eachStrike(t, slices.Concat(deaths, failures), func(r *rig, arm func(*process)) {
		failing := r.notes(runtime.OneCommit())
		p := r.start()
		p.batch("a0")
		failing.Store("a4", errInjected)
		arm(p)
		acknowledged := p.sendBatch(1, words("a", 1, 5))
		failing.Clear()
		if acknowledged {
			p.pass(30*time.Second, 10*time.Second)
		}
		p.mend()

		heir := r.start()
		if !acknowledged {
			want(r, "acknowledged by the next instance", heir.sendBatch(2, words("a", 1, 5)), true)
		}
		heir.batch("a6")
		heir.pass(12*time.Minute, 30*time.Second)
		want(r, "the diary", r.diary("a"), words("a", 0, 6))
		r.wantNoHolds()
	})
}

func TestAHoldThatLandsAfterItsMessageWasHandledEndsByItself(t *testing.T) {
	bubble(t, func(r *rig) {
		failing := r.notes()
		failing.Store("a0", errInjected)
		failing.Store("b1", errInjected)
		p, heir := r.start(), r.start()
		var late []func() error
		p.always(func(q request) bool { return q.has(store.Insert, placePrefix) }, func(_ request, do func() error) error {
			late = append(late, do)
			return errInjected
		})
		want(r, "acknowledged", p.sendBatch(1, "a0 a1 a2") || p.sendBatch(1, "b1"), false)
		failing.Clear()
		want(r, "the first is stored, and runs", heir.sendBatch(2, "a0"), true)
		heir.batch("a1 a2 b1")
		for _, land := range late {
			r.must(land())
		}
		heir.batch("a3")
		heir.pass(20*time.Minute, time.Minute)
		want(r, "the diary", r.diary("a"), "a0 a1 a2 a3")
		r.wantNoHolds()
	})
}

func TestStoredMessagesWaitForTheRedeliveryOfOneThatWasNot(t *testing.T) {
	bubble(t, func(r *rig) {
		failing := r.notes()
		failing.Store("a1", errInjected)
		p := r.start()
		p.always(func(q request) bool {
			return slices.ContainsFunc(q.ops, func(op store.Op) bool { return strings.HasPrefix(op.Columns["eventId"].Text(), "0-2-") })
		}, failBefore)
		want(r, "acknowledged", p.sendBatch(1, "a1@1 a2@2 a3@3"), false)
		failing.Clear()
		p.mend()
		p.pass(time.Hour, time.Minute)
		want(r, "still stored", len(p.jobs(layout.Pending)), 1)
		want(r, "acknowledged", p.sendBatch(2, "a1@1 a2@2 a3@3"), true)
		p.pass(10*time.Second, time.Second)
		want(r, "the diary", r.diary("a"), "a1 a2 a3")
	})
}

func TestABatchThatRunsOutOfTimeStoresTheRest(t *testing.T) {
	bubble(t, func(r *rig) {
		r.onHub(receipt, func(ctx context.Context, word string) error {
			time.Sleep(8 * time.Second)
			return note(ctx, "note", word)
		})
		p := r.start()
		began := time.Now()
		p.batch(words("a", 1, 8))
		want(r, "answered within a lock", time.Since(began) < 45*time.Second, true)
		p.pass(time.Minute, time.Second)
		want(r, "in the end", r.diary("a"), words("a", 1, 8))
	})
}

func TestAKeysMessagesShareABatch(t *testing.T) {
	bubble(t, func(r *rig) {
		var ended sync.Map
		r.onHub(receipt, func(ctx context.Context, word string) error {
			err := note(ctx, "note", word)
			if !strings.Contains(r.diary(word[:1]), word) {
				r.Errorf("the commit of %s returned before it was stored", word)
			}
			before, _ := ended.LoadOrStore(word[:1], "")
			ended.Store(word[:1], strings.TrimSpace(before.(string)+" "+word))
			return err
		}, runtime.OneCommit())
		p := r.start()
		batch := words("a", 1, 150) + " " + words("b", 1, 25)
		p.batch("a0 b0")
		time.Sleep(time.Second) // The first commits leave the roster and the notes of expiry to be written in the background.
		var mu sync.Mutex
		var made []string
		p.always(func(q request) bool {
			mu.Lock()
			defer mu.Unlock()
			made = append(made, q.partition.String())
			return false
		}, nil)
		p.batch(batch)
		want(r, fmt.Sprintf("requests: the holds, and three batches, in %q", made), len(made), 4)
		a, _ := ended.Load("a")
		want(r, "the order in which the handlers ended", a.(string), words("a", 0, 150))

		p.batch(batch + " b25 b26 b26 b27")
		want(r, "a, after duplicates", r.diary("a"), words("a", 0, 150))
		want(r, "b, after duplicates", r.diary("b"), words("b", 0, 27))
	})
}

func TestASharedBatchThatLosesARaceRunsAgainInOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		r.notes(runtime.OneCommit())
		p, other := r.start(), r.start()
		p.batch("a1")
		other.batch("a2")
		synctest.Wait()
		before := p.requests.Load()
		p.batch(words("a", 3, 30))
		want(r, "the diary", r.diary("a"), words("a", 1, 30))
		want(r, "requests: the holds, the batch that lost, a read and a batch", p.requests.Load()-before, 4)
	})
}

func TestNoCommitSharesABatchBehindARefusal(t *testing.T) {
	bubble(t, func(r *rig) {
		var mended atomic.Bool
		r.onHub(receipt, func(ctx context.Context, word string) error {
			if word != "a3" || mended.Load() {
				return note(ctx, "note", word)
			}
			_, err := onceward.Commit(ctx, counters.Partition("a"), "note", func(*onceward.Tx) error { return errInjected })
			return err
		}, runtime.OneCommit())
		p := r.start()
		p.batch(words("a", 0, 5))
		want(r, "while it refuses", r.diary("a"), words("a", 0, 2))
		mended.Store(true)
		p.pass(time.Minute, time.Second)
		want(r, "afterwards", r.diary("a"), words("a", 0, 5))
	})
}

func TestAHandlerOfSeveralStepsEndsBeforeTheNextBegins(t *testing.T) {
	bubble(t, func(r *rig) {
		r.onHub(receipt, func(ctx context.Context, word string) error {
			return errors.Join(note(ctx, "open", word), note(ctx, "close", word+"."))
		})
		r.start().batch("a1 a2 a3")
		want(r, "the diary", r.diary("a"), "a1 a1. a2 a2. a3 a3.")
	})
}

func TestAMessageThatReadsOrActsWaitsForThoseAhead(t *testing.T) {
	bubble(t, func(r *rig) {
		var read diary
		var actedOn string
		r.onHub(receipt, func(ctx context.Context, word string) error {
			var err error
			switch word {
			case "a3":
				err = counters.Partition("a").Get(ctx, "diary", &read)
			case "b3":
				actedOn, err = onceward.Once(ctx, "act", func(context.Context, string) (string, error) { return r.diary("b"), nil })
			}
			if err != nil || word[1] == '3' {
				return err
			}
			return note(ctx, "note", word)
		}, runtime.OneCommit())
		p := r.start()
		p.batch(words("a", 0, 4))
		p.batch(words("b", 0, 4))
		want(r, "what it read", read.Text, words("a", 0, 2))
		want(r, "what it acted on", actedOn, words("b", 0, 2))
	})
}

func TestAHandlerThatOnlySometimesGoesOnKeepsItsOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		var seen []string
		var read diary
		r.onHub(receipt, func(ctx context.Context, word string) error {
			seen = append(seen, "("+word)
			defer func() { seen = append(seen, ")") }()
			err := note(ctx, "note", word)
			switch {
			case err == nil && word == "a2":
				return counters.Partition("a").Get(ctx, "diary", &read)
			case err == nil && word == "a4":
				return note(ctx, "again", word+".")
			}
			return err
		})
		r.start().batch(words("a", 0, 5))
		want(r, "the diary", r.diary("a"), "a0 a1 a2 a3 a4 a4. a5")
		want(r, "what it read", read.Text, "a0 a1 a2")
		want(r, "the handlers", strings.Join(seen, ""), "(a0)(a1)(a2)(a3)(a4)(a5)")
	})
}

func TestAMessageThatFailsAfterItsCommitIsNotOvertaken(t *testing.T) {
	bubble(t, func(r *rig) {
		var failed atomic.Bool
		r.onHub(receipt, func(ctx context.Context, word string) error {
			err := note(ctx, "note", word)
			if word == "a2" && !failed.Swap(true) {
				return errInjected
			}
			return err
		})
		p := r.start()
		p.batch(words("a", 0, 4))
		want(r, "while it waits", r.diary("a"), words("a", 0, 2))
		p.pass(time.Minute, time.Second)
		want(r, "afterwards", r.diary("a"), words("a", 0, 4))
	})
}

func TestOneMessageShowsThatAHandlerBreaksItsPromiseOfOneCommit(t *testing.T) {
	for name, step := range map[string]func(context.Context) error{
		"a commit": func(ctx context.Context) error { return note(ctx, "again", "a1.") },
		"a read":   func(ctx context.Context) error { return counters.Partition("a").Get(ctx, "diary", &diary{}) },
		"a Once": func(ctx context.Context) error {
			_, err := onceward.Once(ctx, "act", func(context.Context, string) (int, error) { return 1, nil })
			return err
		},
	} {
		bubble(t, func(r *rig) {
			r.onHub(receipt, func(ctx context.Context, word string) error {
				return errors.Join(note(ctx, "note", word), step(ctx))
			}, runtime.OneCommit())
			p := r.start()
			p.batch("a1")
			want(r, "the diary after "+name, r.diary("a"), "a1")
			want(r, "the fix is named for "+name, strings.Contains(p.onlyJob(layout.Quarantined).Reason, "runtime.OneCommit"), true)
		})
	}
}

func TestAClosureThatReadsElsewhereKeepsNoBatchWaiting(t *testing.T) {
	bubble(t, func(r *rig) {
		r.put("settings", "rate", 1)
		r.onHub(receipt, func(ctx context.Context, _ string) error {
			_, err := onceward.Commit(ctx, counters.Partition("a"), "add", func(tx *onceward.Tx) error {
				return errors.Join(counters.Partition("settings").Get(ctx, "rate", &counter{}), addOne(tx))
			})
			return err
		}, runtime.OneCommit())
		p := r.start()
		began := time.Now()
		p.batch(words("a", 1, 10))
		want(r, "count", r.count("a"), 10)
		want(r, "within a second", time.Since(began) < time.Second, true)
	})
}

func TestAnUnsafeMessageThatFailsRepeatsNoOther(t *testing.T) {
	bubble(t, func(r *rig) {
		var ran []string
		r.onHub(idempotency.Unsafe("a test"), func(_ context.Context, word string) error {
			ran = append(ran, word)
			if word == "a2" {
				return errInjected
			}
			return nil
		})
		p := r.start()
		p.batch("a1 a2 a3")
		p.recover()
		synctest.Wait()
		want(r, "runs", fmt.Sprint(ran), "[a1 a2 a2]")
		p.onlyJob(layout.Quarantined)
	})
}
