package datatest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/erase"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// eraseWith does what the command does.
func (s *site) eraseWith(e *engine.Engine, dryRun bool, key string, mentions ...string) (erase.Report, error) {
	config := erase.Config{DB: e.DB, Tasks: e.Tasks, Wakeups: e.Wakeups, Blobs: s.on.Blobs, DryRun: dryRun, Room: s.room}
	erasure, err := erase.Begin(s.Context(), config, layout.ErasureJob{Partition: layout.UserPartition("customers", key), Mentions: mentions})
	if err != nil {
		return erase.Report{}, err
	}
	for {
		done, err := erasure.Step(s.Context())
		if errors.Is(err, erase.ErrBusy) {
			<-time.After(time.Second)
		} else if done || err != nil {
			return erasure.Report(), err
		}
	}
}

func (s *site) erase(key string, mentions ...string) erase.Report {
	s.Helper()
	progress, err := s.eraseWith(s.Engine, false, key, mentions...)
	must(s, err)
	return progress
}

func (s *site) wantNowhere(when, text string) {
	s.Helper()
	places := s.placesOf(text)
	if len(places) > 0 {
		s.Errorf("%s, %s is in:\n%s", when, text, strings.Join(places, "\n"))
	}
}

// everyKindOfPlace is where the address must be before an erasure, for its absence afterwards to prove anything.
var everyKindOfPlace = []string{
	`customers/.*/profile`, `customers/.*/!ow:j:`, `customers/.*/!ow:c:j:`, `customers/.*/!ow:r:[0-9a-f]{32}`, `customers/.*/!ow:r:w:`,
	`customers/.*/!ow:c:r:w:.*result`, `customers/.*/!ow:c:r:s:`, `billing/run/!ow:r:w:`, `billing/run/!ow:c:r:w:`, `onceward/job-\d+/!ow:j:`, `onceward/job-\d+/!ow:c:`,
	`onceward/jobs-\d/w\|`, `onceward/jobs-\d/a\|`, `onceward/replays-\d/a\|`, `onceward/holds-\d/k\|`, `archive/both.json`, `archive/one.json`,
}

// answerRows counts the rows that hold part of an answer. Those are encrypted, so no search finds the address in them.
func (s *site) answerRows() (n int) {
	for name, row := range everyRow(s, s.on.Store, "onceward") {
		if strings.Contains(name, "/request-") && len(row.Columns["body"].Text())+len(row.Columns["body1"].Text()) > 0 {
			n++
		}
	}
	return n
}

func eraseOneOfTwo(s *site) {
	s.useEverything(ada, bo)
	places := s.placesOf(ada.Address)
	for _, kind := range everyKindOfPlace {
		if !slices.ContainsFunc(places, regexp.MustCompile(kind).MatchString) {
			s.Errorf("before the erasure, the address is in nothing like %s", kind)
		}
	}
	theOthers := s.placesOf(bo.Address)
	answers := s.answerRows()

	rehearsed, err := s.eraseWith(s.Engine, true, ada.ID)
	must(s, err)
	wantText(s, "after a dry run", fmt.Sprint(s.placesOf(ada.Address)), fmt.Sprint(places))
	erased := s.erase(ada.ID)
	wantText(s, "the dry run's counts", fmt.Sprintf("%+v", rehearsed.Erased), fmt.Sprintf("%+v", erased.Erased))
	wantText(s, "left", fmt.Sprint(erased.Left), "map[]")
	s.wantNowhere("after the erasure", ada.Address)
	kept := s.placesOf(bo.Address)
	lost := slices.DeleteFunc(theOthers, func(place string) bool { return slices.Contains(kept, place) })
	wantText(s, "what the other customer lost", fmt.Sprint(lost), "[]")
	wantText(s, "the rows of answers", fmt.Sprint(s.answerRows()), fmt.Sprint(answers/2))
	wantText(s, "the status of each customer's retry", fmt.Sprint(s.rename(ada).Code, s.rename(bo).Code), "410 200")
}

func TestErasureLeavesTheAddressInNoRowOrBlob(t *testing.T) {
	onFakeClock(t, newShop(), eraseOneOfTwo)
	for kind := range stores {
		t.Run(kind, func(t *testing.T) {
			if kind == "Azurite" {
				testenv.Bulk(t) // Each search reads megabytes.
			}
			t.Parallel()
			eraseOneOfTwo(start(t, newShop(), servicesOn(openStore(t, kind))))
		})
	}
}

func TestErasureSearchesInRoundsWhatDoesNotFitInMemory(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		s.useEverything(ada)
		s.room = 2
		wantText(s, "left", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
		s.wantNowhere("after the erasure", ada.Address)
		wantText(s, "the rows of answers", fmt.Sprint(s.answerRows()), "0")
	})
}

func TestLateDuplicatesBringNothingBack(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		s.useEverything(ada)
		s.erase(ada.ID)

		s.deliver("Join", joining(ada))
		s.deliver("Move", cloudEvent("move "+ada.ID, moved, ada))
		s.meter(ada, 1)
		wantText(s, "the status of a retry", fmt.Sprint(s.rename(ada).Code, s.rename(ada).Code), "410 410")
		time.Sleep(time.Minute)
		s.wantNowhere("after the duplicates", ada.Address)
		wantText(s, "the rows of answers", fmt.Sprint(s.answerRows()), "0")

		s.deliver("Join", cloudEvent("anew", joined, ada))
		wantText(s, "after new work", s.columns("customers", ada.ID, "profile")["address"].Text(), ada.Address)
	})
}

func TestDuplicateThatWasStoredIsErasedOnceItHasRun(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		s.deliver("Join", joining(ada))
		time.Sleep(time.Minute)
		s.erase(ada.ID)
		must(s, s.operator().Pause(s.Context(), "Join"))
		s.deliver("Join", joining(ada))
		if len(s.placesOf(ada.Address)) == 0 {
			s.Fatal("the duplicate was not stored")
		}
		must(s, s.operator().Resume(s.Context(), "Join"))
		time.Sleep(time.Minute)
		s.wantNowhere("once the duplicate has run", ada.Address)
	})
}

func TestRunningWorkflowOfAnotherPartitionKeepsItsCopyUntilItEnds(t *testing.T) {
	onFakeClock(t, shopThatBillsIn(5*time.Minute), func(s *site) {
		s.deliver("Join", joining(ada))
		time.Sleep(time.Minute)
		left := slices.Collect(maps.Keys(s.erase(ada.ID).Left))
		if len(left) != 1 || !strings.HasPrefix(left[0], "workflow billing/run/") {
			s.Errorf("these were left: %v", left)
		}
		time.Sleep(10 * time.Minute)
		wantText(s, "left once it has ended", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
		s.wantNowhere("after the second erasure", ada.Address)
	})
}

func TestKilledErasureIsFinishedByTheNext(t *testing.T) {
	for writes, died := 1, true; died; writes++ {
		synctest.Test(t, func(t *testing.T) {
			rows := memory.New()
			s := start(t, newShop(), servicesOn(rows))
			s.useEverything(ada)
			s.stop()
			doomed := mortalAfter(rows, writes)
			_, _ = s.eraseWith(operatorOf(t, doomed), false, ada.ID)
			died = doomed.died()
			_, err := s.eraseWith(operatorOf(t, rows), false, ada.ID)
			must(t, err)
			s.wantNowhere(fmt.Sprint("after a death at write ", writes), ada.Address)
			wantText(t, "the rows of answers", fmt.Sprint(s.answerRows()), "0")
		})
	}
}

// erasures returns the state of each erasure's task in a customer's partition.
func (s *site) erasures() (states []layout.State) {
	for _, row := range everyRow(s, s.on.Store, "customers") {
		if row.Columns["kind"].Text() == string(layout.Erasure) {
			states = append(states, layout.StateOf(row.Columns))
		}
	}
	return states
}

func TestHandlerErasesOnceAndItsOwnEventIsStillOwed(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		s.useEverything(ada, bo)
		s.deliver("Garble", strings.Replace(cloudEvent("never tried", garbled, ada), "@", `\u0040`, 1))
		must(s, s.on.Blobs.Put(s.Context(), manifest.ArchiveContainer, "set-aside/Meter/"+layout.Hash("large"), strings.NewReader("to "+ada.Address+".")))
		leaving := cloudEvent("leave", left, ada)
		s.deliver("Leave", leaving)
		time.Sleep(time.Minute)
		wantText(s, "the erasure", fmt.Sprint(s.erasures()), "[done]")
		s.wantNowhere("after the erasure", "example.com")
		owed := 0
		for _, row := range everyRow(s, s.on.Store, "onceward") {
			if row.Columns["function"].Text() == "Tell" && layout.StateOf(row.Columns) == layout.Pending {
				owed++
			}
		}
		wantText(s, "events that announce it", fmt.Sprint(owed), "1")

		s.deliver("Join", cloudEvent("anew", joined, ada))
		s.deliver("Leave", leaving)
		time.Sleep(time.Minute)
		wantText(s, "after a duplicate of the request to leave", s.columns("customers", ada.ID, "profile")["address"].Text(), ada.Address)
	})
}

func TestWorkThatOthersMayBeOwedIsLeftUnlessItIsMentioned(t *testing.T) {
	app := newShop()
	runtime.OnEvent(app, "Gift", deposited, idempotency.Receipt("two commits"), func(ctx context.Context, e onceward.Event[deposit]) error {
		err := commit(ctx, customers.Partition(e.Data.Account), "debit", func(tx *onceward.Tx) { tx.Put("gift", e.Data) })
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, bo.home(), "credit", func(*onceward.Tx) error { return onceward.Reject(errors.New("not yet")) })
		return err
	})
	onFakeClock(t, app, func(s *site) {
		s.deliver("Gift", cloudEvent("shared", deposited, deposit{ada.ID, 5}))
		s.deliver("Garble", cloudEvent("hinted", garbled, ada))
		s.deliver("Garble", cloudEvent("another's", garbled, bo))
		must(s, s.on.Blobs.Put(s.Context(), manifest.ArchiveContainer, "set-aside/cut.json", strings.NewReader(`[{"data":{"id":"cust-1",`)))
		reasons := func(p erase.Report) string { return strings.Join(slices.Sorted(maps.Values(p.Left)), "\n") }
		const damaged = "it is not JSON, so one dead letter cannot be taken out of it"

		first := s.erase(ada.ID)
		wantText(s, "left", reasons(first), damaged+"\nit is unfinished work for another partition too\nit is unfinished work, and names the partition's key")
		wantText(s, "events dropped", fmt.Sprint(first.Erased.Events), "0")

		second := s.erase(ada.ID, strings.ToUpper(ada.ID))
		wantText(s, "left with a mention", reasons(second), damaged)
		wantText(s, "events dropped with a mention", fmt.Sprint(second.Erased.UnfinishedEvents), "2")
		wantText(s, "places of the other's event", fmt.Sprint(len(s.placesOf(bo.Address))), "2")

		s.deliver("Leave", cloudEvent("leave", left, ada))
		time.Sleep(time.Minute)
		wantText(s, "an erasure that has left something", fmt.Sprint(s.erasures()), "[quarantined]")
		s.wantNowhere("while the erasure is quarantined", ada.Address)
	})
}

func TestErasureOutlastsAJobThatIsRunning(t *testing.T) {
	const slow onceward.JobType[person] = "slow"
	app := runtime.New()
	runtime.OnEvent(app, "Join", joined, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, e.Data.home(), "join", func(tx *onceward.Tx) { slow.Schedule(tx, time.Now(), e.Data) })
	})
	runtime.OnJob(app, "Slow", slow, idempotency.Leased("one commit"), func(ctx context.Context, job onceward.Job[person]) error {
		time.Sleep(20 * time.Second)
		_, err := onceward.Once(ctx, "mail", echo(job.Data))
		return errors.Join(err, commit(ctx, job.Partition, "late", func(tx *onceward.Tx) { tx.Put("late", job.Data) }))
	})
	onFakeClock(t, app, func(s *site) {
		s.deliver("Join", joining(ada))
		time.Sleep(5 * time.Second)
		s.erase(ada.ID)
		time.Sleep(time.Minute)
		s.wantNowhere("after the job's run", ada.Address)
	})
}

func TestTwoErasuresOfOneFileBothHold(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		cy := person{ID: "cust-3", Address: "cy@example.net"}
		s.deadLetters("all.json", cloudEvent("1", moved, ada), cloudEvent("2", moved, bo), cloudEvent("3", moved, cy))
		time.Sleep(time.Minute)
		s.on.Blobs = slowBlobs{s.on.Blobs}
		var both sync.WaitGroup
		for _, p := range []person{ada, bo} {
			both.Go(func() {
				_, err := s.eraseWith(s.Engine, false, p.ID)
				if err != nil {
					s.Error(err)
				}
			})
		}
		both.Wait()
		s.wantNowhere("after both", ada.Address)
		s.wantNowhere("after both", bo.Address)
		if !strings.Contains(s.blob(manifest.ArchiveContainer, "all.json"), cy.Address) {
			s.Error("the third dead letter has gone from the file")
		}
	})
}

// slowRows is a store on which a write takes a second.
type slowRows struct{ store.Store }

func (s slowRows) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	time.Sleep(time.Second)
	return s.Store.Apply(ctx, p, ops)
}

func TestErasureThatTakesManyRunsGoesOnWhereItStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := memory.New()
		for i := range 6000 {
			put(t, rows, "customers", ada.ID, fmt.Sprint("row-", i), store.Columns{"address": store.String(ada.Address)})
		}
		s := start(t, newShop(), servicesOn(slowRows{rows}))
		s.deliver("Leave", cloudEvent("leave", left, ada))
		time.Sleep(3 * time.Minute)
		s.on.Store = rows
		wantText(t, "the erasure", fmt.Sprint(s.erasures()), "[done]")
		s.wantNowhere("after it", ada.Address)
	})
}

func TestErasureRefusesWhatWouldMatchTooMuch(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		_, err := s.eraseWith(s.Engine, false, ada.ID, " a ")
		wantError(s, err, "3 to 1000 characters")
		_, err = s.eraseWith(s.Engine, false, "")
		wantError(s, err, "key is empty")
	})
}

// slowBlobs is a blob store on which a write lands a second after its content was read.
type slowBlobs struct{ blobs.Store }

func (s slowBlobs) Put(ctx context.Context, container, name string, content io.Reader) error {
	all, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	return s.Store.Put(ctx, container, name, bytes.NewReader(all))
}
