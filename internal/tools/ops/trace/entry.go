package trace

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

// Entry is one thing that happened to some work.
type Entry struct {
	At       time.Time `json:"at"`
	Function string    `json:"function"`
	// Kind is commit, once, claim, attempt, request, step or inbox, or else the kind of a task.
	Kind string `json:"kind"`
	// State is how a commit, an attempt or a request ended, or where a task is now.
	State   string `json:"state"`
	Summary string `json:"summary"` // for a person; its wording may change

	Name       string    `json:"name,omitempty"`      // of a commit or a Once
	Partition  string    `json:"partition,omitempty"` // of a commit, as table/key
	Error      string    `json:"error,omitempty"`
	Due        time.Time `json:"due,omitzero"`
	Attempt    int       `json:"attempt,omitzero"` // if it is known not to be the first
	Invocation string    `json:"invocation,omitempty"`
	Task       string    `json:"task,omitempty"` // its id, for onceward jobs

	Workflow layout.Phase `json:"workflow,omitempty"` // a workflow's own state, which says more than its task's
	Paused   bool         `json:"paused,omitempty"`   // the task is pending, and its function is paused

	Rows     []string `json:"rows,omitempty"`    // the keys of those that a commit put in its partition
	UsersOwn bool     `json:"-"`                 // the commit's partition is one of the app's
	MoreRows int      `json:"moreRows,omitzero"` // how many more the receipt had no room to name

	Caused   []*Work `json:"caused,omitempty"`
	Unlisted int     `json:"unlisted,omitzero"` // events and jobs that the receipt had no room to name
}

// entries returns one entry for the record itself, and then one for each attempt that it tells of.
func (r record) entries(among siblings) []*Entry {
	switch {
	case r.task.Exists():
		return append(taskEntries(r.task), r.begunEntries(among)...)
	case r.request.Key != "":
		return []*Entry{requestEntry(r.request)}
	case r.receipt.Run != "":
		e := commitEntry(r.partition, r.receipt)
		e.UsersOwn = r.usersOwn
		return []*Entry{e}
	}
	return r.journalEntries(among)
}

func commitEntry(p store.Partition, r layout.TracedReceipt) *Entry {
	e := &Entry{
		At: r.At.UTC(), Function: r.Function, Kind: "commit", State: string(work.Applied), Name: cmp.Or(r.Step.Name, r.Name),
		Partition: p.Table + "/" + layout.UnescapeKey(p.Key), Attempt: r.Attempt, Invocation: r.Invocation, Unlisted: r.Unlinked,
	}
	for _, key := range r.Rows {
		e.Rows = append(e.Rows, layout.UnescapeKey(key))
	}
	e.MoreRows = r.MoreRows
	switch {
	case r.IsErased():
		e.State = "erased"
	case len(r.Refusal) > 0:
		e.State = string(work.Refused)
		e.Error = r.Refusal[0].Text
	case r.Unchanged:
		e.State = "unchanged"
	}
	e.Summary = named("commit", e.Name) + " in " + e.Partition
	if r.Attempt > 1 {
		e.Summary += fmt.Sprintf(", on attempt %d", r.Attempt)
	}
	if r.Unlinked > 0 {
		e.Summary += fmt.Sprintf(", with %d more events or jobs than its receipt names", r.Unlinked)
	}
	return e
}

func named(what, name string) string {
	if name == "" {
		return what
	}
	return what + ` "` + name + `"`
}

func requestEntry(r layout.Request) *Entry {
	e := &Entry{At: r.At.UTC(), Function: r.Function, Kind: "request", State: "answered", Summary: "its answer is kept for any retry"}
	running := time.Now().Before(r.Until)
	if running {
		e.State = "running"
		e.Summary = "a try holds the key"
	} else if r.Parts == 0 {
		e.State = "open"
		e.Summary = "no answer is kept, so a retry runs the handler again"
	}
	if r.Tries > 1 {
		e.Attempt = r.Tries
		e.Summary = fmt.Sprintf("%s; the handler has been tried %d times", e.Summary, r.Tries)
	}
	return e
}

func taskEntries(t layout.Task) []*Entry {
	row := operator.RowOf(t)
	e := &Entry{At: t.Created.UTC(), Function: t.Function, Kind: string(t.Kind), State: string(t.State), Name: t.Name, Task: row.ID, Summary: string(t.Kind)}
	traits := t.Traits()
	if traits.Summary != nil {
		e.Summary = traits.Summary(&t)
	}
	if traits.Passive {
		e.Kind = "claim"
		if t.Name != "" {
			e.Kind = "once"
		}
	}
	e.Workflow = row.Workflow
	e.Paused = row.Paused
	switch {
	case !t.Workflow.NoReturn:
	case t.Watched():
		e.Summary += ", past its point of no return"
	case t.State == layout.Cancelled && !t.Workflow.Undoing:
		e.Summary += ", and left half done past its point of no return"
	}
	if t.Waiting() && (row.Workflow == "" || row.Workflow == layout.PhaseRetrying || len(t.History) == 0) { // otherwise its steps say what it waits for
		e.Due = row.Due
		e.Summary += ", due " + Stamp(e.Due)
	}
	if len(t.History) == 0 || t.Halt.Held != "" {
		e.Error = row.Reason
	}
	entries := []*Entry{e}
	for _, a := range t.History {
		if traits.Passive && len(t.History) == 1 && t.State == layout.Done {
			e.Invocation = a.Invocation // there is nothing more to say of it
			break
		}
		summary := "run"
		switch {
		case t.Workflow.On && a.Outcome == work.Snoozed:
			continue // the step at which it waited says how that ended
		case a.Outcome == task.Released:
			summary = "another build let it try again"
		case a.Invocation == "":
			summary = "a person's decision"
		case t.IsPlan():
			summary = "its time came"
		case a.Outcome == work.Duplicate:
			summary = "run, which found that all had been done before"
		}
		if t.Name != "" {
			summary = strings.Replace(summary, "run", "call", 1) + " of " + named("Once", t.Name)
		}
		entries = append(entries, &Entry{
			At: a.At.UTC(), Function: t.Function, Kind: "attempt", State: string(cmp.Or(a.Outcome, work.Applied)), Summary: summary,
			Name: t.Name, Error: a.Error, Invocation: a.Invocation, Task: row.ID,
		})
	}
	return entries
}

// Stamp writes a time to the millisecond, since a chain of events often fits in one second.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000Z") }

func (e *Entry) isTask() bool { return e.Task != "" && e.Kind != "attempt" }

// Status returns State for a person to read. For a task it adds "now", because that state is the
// current one, and not the one at the entry's time.
func (e *Entry) Status() string {
	if e.isTask() {
		return "now " + e.Word()
	}
	return e.State
}

// Word returns the entry's state in one word. A workflow has states of its own.
func (e *Entry) Word() string {
	return operator.Row{State: layout.State(e.State), Workflow: e.Workflow, Paused: e.Paused}.Status()
}

// NeedsPerson reports whether the entry is a task that waits for an operator.
func (e *Entry) NeedsPerson() bool { return e.isTask() && layout.State(e.State).NeedsPerson() }
