package control_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/wakeup"
)

var charge = manifest.Function{Name: "Charge", Formerly: []string{"Bill"}, Trigger: manifest.Job, JobType: "charge"}

func isPaused(p *parttest.Process) bool {
	p.Helper()
	paused, err := p.Controls.IsPaused(p.Context(), p.Functions.ByName["Charge"])
	p.Must(err)
	return paused
}

func isDiscarded(p *parttest.Process, id string) bool {
	p.Helper()
	mayHold, err := p.Controls.Discards(p.Context())
	p.Must(err)
	return mayHold != nil && mayHold(id)
}

func TestPauseReachesAnotherInstanceWithinTheDelay(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		other := p.Deploy(charge)
		if isPaused(p) || isPaused(other) {
			p.Fatal("a function is paused from the start")
		}
		p.Must(p.Controls.Pause(p.Context(), "Charge"))
		if !isPaused(p) {
			p.Error("the instance that paused it has not noticed")
		}
		p.Must(p.Controls.Await(p.Context()))
		if !isPaused(other) {
			p.Error("another instance has not noticed after Await")
		}
	}, charge)
}

func TestBothQuestionsCostOneRequestForEachDelay(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		for range 100 {
			isPaused(p)
			isDiscarded(p, "a")
			p.Pass(control.Delay / 200)
		}
		if p.Link.Requests() != 1 {
			p.Errorf("made %d requests, want 1", p.Link.Requests())
		}
	}, charge)
}

func TestPauseUnderAFormerNameHoldsAndIsResumed(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Must(p.Controls.Pause(p.Context(), "Bill"))
		if !isPaused(p) {
			p.Error("a rename has ended the pause")
		}
		p.Must(p.Controls.Resume(p.Context(), "Charge"))
		if isPaused(p) {
			p.Error("the pause under the former name has outlived the resume")
		}
	}, charge)
}

func TestResumeBringsBackWhatThePauseParked(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		w := layout.Wakeup{Lane: layout.JobLane.Name, ID: "job", Due: time.Now()}
		p.Must(p.Wakeups.Set(p.Context(), w))
		p.Must(p.Controls.Pause(p.Context(), "Charge"))
		parked, err := p.Controls.ParkIfPaused(p.Context(), w, p.Functions.ByName["Charge"])
		p.Must(err)
		wait := time.Until(p.Watchdogs()[0].Due)
		if !parked || wait != wakeup.ParkFor {
			p.Fatalf("parked is %t, and the task waits for %s", parked, wait)
		}
		p.Must(p.Controls.Resume(p.Context(), "Charge"))
		wait = time.Until(p.Watchdogs()[0].Due)
		if wait != control.Delay {
			p.Errorf("the task waits for %s, want only until every instance knows", wait)
		}
	}, charge)
}

func TestDiscardsOfSeveralInstancesAreAllKept(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		const instances = 8
		var discards sync.WaitGroup
		for i := range instances {
			operator := p.Deploy()
			discards.Go(func() { p.Must(operator.Controls.Discard(p.Context(), fmt.Sprint(i))) })
		}
		discards.Wait()
		for i := range instances {
			if !isDiscarded(p, fmt.Sprint(i)) {
				p.Errorf("discard %d is lost", i)
			}
		}
		if isDiscarded(p, "another") {
			p.Error("an id that nobody discarded matches")
		}
	})
}

func TestDiscardLastsAsLongAsItsTaskAndNotForGood(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		discardAfter := func(wait time.Duration, id string) {
			p.Pass(wait)
			p.Must(p.Controls.Discard(p.Context(), id))
		}
		discardAfter(0, "first")
		discardAfter(p.Clock.Retention-pace.Day, "second")
		discardAfter(2*pace.Day, "third")
		if !isDiscarded(p, "second") {
			p.Error("a discard of two days ago was dropped when the filter began afresh")
		}
		discardAfter(p.Clock.Retention+pace.Day, "fourth")
		if isDiscarded(p, "first") {
			p.Error("a discard is still in the filter after twice the retention")
		}
	})
}
