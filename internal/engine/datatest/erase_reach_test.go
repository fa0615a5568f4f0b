package datatest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// forgetSources makes the rows as a release that recorded no event's source wrote them.
func (s *site) forgetSources() {
	for name, row := range everyRow(s, s.on.Store, "customers", "onceward") {
		columns := maps.Clone(row.Columns)
		delete(columns, "source")
		if len(columns) < len(row.Columns) {
			place := strings.Split(name, "/")
			put(s, s.on.Store, place[0], place[1], row.Key, columns)
		}
	}
}

func TestErasureSparesAnotherSourcesEventWithTheSameID(t *testing.T) {
	app := runtime.New()
	runtime.OnEvent(app, "Join", joined, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		_, err := onceward.Once(ctx, "mail", echo(e.Data))
		return errors.Join(err, commit(ctx, customers.Partition("of "+e.Data.ID), "join", func(tx *onceward.Tx) { tx.Put("profile", e.Data) }))
	})
	for _, withSources := range []bool{true, false} {
		onFakeClock(t, app, func(s *site) {
			s.deadLetters("both.json", cloudEvent("1", joined, ada), strings.Replace(cloudEvent("1", joined, bo), "/test", "/other", 1))
			time.Sleep(time.Minute)
			if !withSources {
				s.forgetSources()
			}
			theOthers := s.placesOf(bo.Address)
			wantText(s, "the other's row, stored event, effect and file", fmt.Sprint(len(theOthers)), "4")
			s.erase("of " + ada.ID)
			s.wantNowhere("after the erasure", ada.Address)
			wantText(s, "the other's places", fmt.Sprint(s.placesOf(bo.Address)), fmt.Sprint(theOthers))
		})
	}
}

func TestErasureKnowsEveryEventOfALargeCommit(t *testing.T) {
	const events = 80
	const capitalised onceward.Table = "Customers"
	app := runtime.New()
	runtime.OnEvent(app, "Join", joined, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, capitalised.Partition(e.Data.ID), "join", func(tx *onceward.Tx) {
			for range events {
				welcomed.Publish(tx, person{Address: e.Data.Address})
			}
		})
	})
	runtime.OnEvent(app, "Leave", left, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, e.Data.home(), "leave", func(tx *onceward.Tx) {
			e.Data.home().Erase(tx, e.Data.Address)
			for range events {
				welcomed.Publish(tx, e.Data)
			}
		})
	})
	runtime.OnEvent(app, "Welcome", welcomed, idempotency.Receipt("nothing"), func(context.Context, onceward.Event[person]) error { return nil })
	onFakeClock(t, app, func(s *site) {
		must(s, s.operator().Pause(s.Context(), "Welcome"))
		s.deliver("Join", joining(ada))
		time.Sleep(10 * time.Second)
		must(s, s.operator().Resume(s.Context(), "Welcome"))
		time.Sleep(time.Minute)
		wantText(s, "stored events erased", fmt.Sprint(s.erase(ada.ID).Erased.Events), fmt.Sprint(events))
		s.wantNowhere("after the erasure", ada.Address)

		must(s, s.operator().Pause(s.Context(), "Welcome"))
		s.deliver("Leave", cloudEvent("leave", left, bo))
		time.Sleep(time.Minute)
		wantText(s, "events of the erasing commit that are spared", fmt.Sprint(len(s.placesOf(bo.Address))), fmt.Sprint(events))
	})
}

// runningAWorkflow returns an app in which each joining starts the code as a workflow of billing.
func runningAWorkflow(code func(ctx context.Context) error) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Join", joined, idempotency.Receipt("two commits"), func(ctx context.Context, e onceward.Event[person]) error {
		return errors.Join(
			commit(ctx, e.Data.home(), "join", func(tx *onceward.Tx) { tx.Put("profile", e.Data) }),
			commit(ctx, billing.Partition("run"), "bill", func(tx *onceward.Tx) { bill.Start(tx, e.ID, "") }))
	})
	runtime.OnWorkflow(app, "Bill", bill, func(ctx context.Context, _ onceward.Job[string]) (string, error) { return "", code(ctx) })
	return app
}

func TestErasureTakesOnlyTheScansThatCameToThePartition(t *testing.T) {
	app := runningAWorkflow(func(ctx context.Context) error {
		for _, err := range customers.Scan(ctx, onceward.TableRange{}, new(person)) {
			if err != nil {
				return err
			}
		}
		return onceward.Sleep(ctx, "due", time.Hour)
	})
	onFakeClock(t, app, func(s *site) {
		for _, p := range []person{bo, ada} {
			s.deliver("Join", joining(p))
			time.Sleep(time.Minute)
		}
		wantText(s, "left while the workflows run", fmt.Sprint(len(s.erase(ada.ID).Left)), "1")
		time.Sleep(time.Hour)
		wantText(s, "left once they have ended", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
		s.wantNowhere("after the second erasure", ada.Address)
		wantText(s, "the other's row, and the scan that found only that", fmt.Sprint(len(s.placesOf(bo.Address))), "2")

		s.stop()
		time.Sleep(100 * 24 * time.Hour)
		s = start(s.TB, app, s.on)
		time.Sleep(time.Minute)
		for name, row := range everyRow(s, s.on.Store, "onceward") {
			if strings.HasPrefix(row.Key, layout.ReadNotePrefix(store.Partition{Table: "customers"})) {
				s.Errorf("the note %s has not expired", name)
			}
		}
	})
}

func TestWorkflowThatWaitsForAnErasureDoesNotHoldItUp(t *testing.T) {
	var erasure string
	var seen onceward.JobState
	app := runningAWorkflow(func(ctx context.Context) error {
		err := commit(ctx, ada.home(), "erase", func(tx *onceward.Tx) { erasure = ada.home().Erase(tx) })
		if err == nil {
			err = onceward.Sleep(ctx, "wait", time.Minute)
		}
		if err != nil {
			return err
		}
		job, err := ada.home().Job(ctx, erasure)
		seen = job.State
		return errors.Join(err, onceward.Sleep(ctx, "go on", time.Hour))
	})
	onFakeClock(t, app, func(s *site) {
		s.deliver("Join", joining(ada))
		time.Sleep(2 * time.Minute)
		wantText(s, "left by a second erasure", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
		s.stop()
		wantText(s, "the first erasure, as the workflow saw it", string(seen), "done")
	})
}
