package workflow

import (
	"sync"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// worthKeeping is a number of steps. A shorter journal is cheap to read.
	worthKeeping = 50
	// mostBytes bounds all the journals together.
	mostBytes = 16 << 20
	// entryBytes is about what an entry takes, without its result.
	entryBytes = 600
)

// recentJournals holds the long journals of workflows that this process has left waiting.
// The zero value is empty, and is safe for concurrent use.
//
// A fan-out resumes once for each item that ends its wait. If each resume read the
// whole journal, the rows read would grow with the square of the items.
type recentJournals struct {
	mu sync.Mutex
	// byRun holds each journal under the claim of the run that left it.
	byRun map[string]keptJournal
	bytes int
}

type keptJournal struct {
	entries map[string]layout.Receipt
	bytes   int
}

// keep remembers the journal as a run leaves it. Others make room for it, in no particular order.
func (r *recentJournals) keep(run string, entries map[string]layout.Receipt) {
	kept := keptJournal{entries: entries}
	for _, entry := range entries {
		kept.bytes += entryBytes + len(entry.Result)
	}
	if len(entries) < worthKeeping || kept.bytes > mostBytes {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for other := range r.byRun {
		if r.bytes+kept.bytes <= mostBytes {
			break
		}
		r.remove(other)
	}
	if r.byRun == nil {
		r.byRun = map[string]keptJournal{}
	}
	r.byRun[run] = kept
	r.bytes += kept.bytes
}

// take returns a job's journal if nothing can have changed it since this process kept it, and otherwise nil.
// A run that has died since then has left the job with another outcome.
func (r *recentJournals) take(job layout.Task) map[string]layout.Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := r.remove(job.Workflow.LastRun)
	if job.Outcome != work.Snoozed {
		return nil
	}
	return entries
}

func (r *recentJournals) remove(run string) map[string]layout.Receipt {
	kept := r.byRun[run]
	delete(r.byRun, run)
	r.bytes -= kept.bytes
	return kept.entries
}
