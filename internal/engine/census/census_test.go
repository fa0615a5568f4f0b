package census_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
)

// startLoans stores a workflow each second, with the keys 0, 1 and so on.
func startLoans(p *parttest.Process, n int) (*census.Census, []layout.Task) {
	var loans []layout.Task
	for i := range n {
		loan := layout.Task{
			Ref:  layout.TaskRef{Partition: layout.UserPartition("books", "a"), ID: fmt.Sprint(i)},
			Kind: layout.Scheduled, State: layout.Pending, Function: "Loan", Type: "loan", Created: time.Now(), Due: time.Now().Add(time.Hour),
		}
		loan.Workflow.On = true
		stored, _, err := p.Tasks.Add(p.Context(), loan)
		p.Must(err)
		loans = append(loans, stored)
		p.Pass(time.Second)
	}
	return census.New(p.DB, p.Wakeups, p.Tasks, p.Controls, p.Functions), loans
}

func TestLatestAreListedOnceThoughTheyHaveTwoWakeups(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		cs, loans := startLoans(p, 12)
		for _, loan := range loans {
			loan.Generation = "stale-" + loan.Ref.ID
			p.Must(p.Wakeups.Set(p.Context(), p.Tasks.WatchdogOf(loan)))
		}
		for _, q := range []census.Query{{Phases: layout.UnfinishedPhases, Limit: 3}, {Tables: []string{"books"}, Limit: 3}} {
			found, err := cs.Workflows(p.Context(), q)
			p.Must(err)
			var keys []string
			for _, loan := range found {
				keys = append(keys, loan.Ref.ID)
			}
			if fmt.Sprint(keys) != "[11 10 9]" {
				p.Errorf("%+v lists %v", q, keys)
			}
		}
	})
}

func TestChangeToAListedWorkflowKeepsWhatTheListingLeftOut(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		cs, loans := startLoans(p, 1)
		p.Must(p.Tasks.Reopen(p.Context(), loans[0]))
		found, err := cs.Workflows(p.Context(), census.Query{Phases: layout.UnfinishedPhases})
		p.Must(err)
		after, err := p.Tasks.Cancel(p.Context(), found[0])
		p.Must(err)
		if len(after.History) != 2 {
			p.Errorf("the history is %v, want the retry and the cancellation", after.History)
		}
	})
}

func TestUnsortedYieldsBeforeItHasReadThemAll(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		cs, loans := startLoans(p, 100)
		before := p.Link.Requests()
		yielded := false
		for _, err := range cs.Unsorted(p.Context(), census.Query{Phases: layout.UnfinishedPhases}) {
			p.Must(err)
			yielded = true
			break
		}
		requests := p.Link.Requests() - before
		if !yielded || requests > len(loans)/2 {
			p.Errorf("the first of %d workflows took %d requests, and yielded is %t", len(loans), requests, yielded)
		}
	})
}
