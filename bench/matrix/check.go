package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/bench/matrix/ledger"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/store"
)

// This file is the checker. It knows nothing of receipts, outboxes or claims: it
// compares what the clients were told with the app's own rows and a subscriber's record.

// answers is what the clients were told, by request number.
type answers struct {
	acknowledged, refused map[int]bool
}

// evidence is what happened. Each effect is in it as often as it happened.
type evidence struct {
	writes, events, jobs  []ledger.Record
	firstSteps, lastSteps []ledger.Record // of workflows
	counted               int             // the writes, by the rows that they all update
}

// findings are all zero if nothing went wrong.
type findings struct {
	writesMissing int // acknowledged, but not stored, or stored but not counted
	eventsMissing int // a stored write, acknowledged or not, whose event never arrived
	withoutWrite  int // an event or a job whose write is not stored, or a row of a refused write
	doubled       int // each row, event or job run beyond a request's first
	jobsLost      int // scheduled by a stored write, but never run
	workflowsLost int // started by a stored write, but without its first or its last step
}

func check(told answers, seen evidence) (f findings) {
	stored := map[ledger.Record]bool{}
	requests := map[int]bool{}
	for _, w := range seen.writes {
		if requests[w.Number] {
			f.doubled++
		}
		if told.refused[w.Number] {
			f.withoutWrite++
		}
		stored[w] = true
		requests[w.Number] = true
	}
	for number := range told.acknowledged {
		if !requests[number] {
			f.writesMissing++
		}
	}
	f.doubled += max(seen.counted-len(seen.writes), 0)
	f.writesMissing += max(len(seen.writes)-seen.counted, 0)
	tally := func(effects []ledger.Record) map[ledger.Record]bool {
		happened := map[ledger.Record]bool{}
		for _, e := range effects {
			if !stored[e] {
				f.withoutWrite++
			} else if happened[e] {
				f.doubled++
			}
			happened[e] = true
		}
		return happened
	}
	arrived := tally(seen.events)
	ran := tally(seen.jobs)
	began := tally(seen.firstSteps)
	ended := tally(seen.lastSteps)
	for w := range stored {
		if !arrived[w] {
			f.eventsMissing++
		}
		if w.HasJob && !ran[w] {
			f.jobsLost++
		}
		if w.HasWorkflow && (!began[w] || !ended[w]) {
			f.workflowsLost++
		}
	}
	return f
}

// gather reads the evidence.
func (r *rig) gather(ctx context.Context) (seen evidence, err error) {
	seen.writes, err = readRows(ctx, r.direct.Store, ledger.Entries, ledger.WritePrefix)
	if err != nil {
		return seen, err
	}
	seen.jobs, err = readRows(ctx, r.direct.Store, ledger.Entries, ledger.JobPrefix)
	if err != nil {
		return seen, err
	}
	seen.firstSteps, err = readRows(ctx, r.direct.Store, ledger.Steps, ledger.FirstPrefix)
	if err != nil {
		return seen, err
	}
	seen.lastSteps, err = readRows(ctx, r.direct.Store, ledger.Steps, ledger.LastPrefix)
	if err != nil {
		return seen, err
	}
	for n := range accounts {
		count, err := r.direct.Store.Get(ctx, store.Partition{Table: string(ledger.Entries), Key: account(n)}, ledger.CountKey)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return seen, err
		}
		seen.counted += int(count.Columns["Writes"].Int())
	}
	if r.broker == nil {
		seen.events, err = readRows(ctx, r.direct.Store, ledger.Copies, ledger.CopyPrefix)
		return seen, err
	}
	held, err := r.broker.Events(ctx)
	if err != nil {
		return seen, err
	}
	seen.events, err = consume(held)
	return seen, err
}

func readRows(ctx context.Context, from store.Reader, table onceward.Table, prefix string) (records []ledger.Record, _ error) {
	for n := range accounts {
		for row, err := range from.Range(ctx, store.Partition{Table: string(table), Key: account(n)}, store.Range{From: prefix, To: prefix + "~"}) {
			if err != nil {
				return nil, err
			}
			c := row.Columns
			records = append(records, ledger.Record{Number: int(c["number"].Int()), Account: c["account"].Text(), Run: c["run"].Text(), HasJob: c["hasJob"].Bool(), HasWorkflow: c["hasWorkflow"].Bool()})
		}
	}
	return records, nil
}

// consume reads a broker's messages as its consumers must: an event sent again
// under the same source and id is the same event, and under another id is a double.
func consume(held []event.Event) (records []ledger.Record, _ error) {
	seen := map[[2]string]bool{}
	for _, e := range held {
		id := [2]string{e.Source, e.ID}
		if seen[id] {
			continue
		}
		var record ledger.Record
		err := json.Unmarshal(e.Data, &record)
		if err != nil {
			return nil, fmt.Errorf("event %s: %w", e.ID, err)
		}
		seen[id] = true
		records = append(records, record)
	}
	return records, nil
}
