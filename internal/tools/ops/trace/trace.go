// Package trace answers "what happened to this?" from stored rows alone. It never writes.
//
// Receipts and effects are stored under hashes, in any partition, so nothing leads
// from an id to them. search.go scans for the rows that name an id, record.go and
// entry.go read one, and this file follows the chain of what they caused.
package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// A trace's bounds. A job that schedules the next makes a chain with no end.
const (
	maxDepth = 12
	maxWork  = 500
)

// Trace is all that the store says about an id. Scripts rely on its JSON.
type Trace struct {
	ID    string   `json:"id"`
	Found bool     `json:"found"`
	Work  []*Work  `json:"work"`  // a key can belong to several events, and one id to jobs in several partitions
	Notes []string `json:"notes"` // what cannot be known
}

// Kind is a kind of work.
type Kind string

// The kinds of work.
const (
	Event   Kind = "event" // or a message
	Job     Kind = "job"
	Request Kind = "request"
	Run     Kind = "run" // a tick, or a request without a key
)

// Work is an event, a job or a request, and what became of it.
type Work struct {
	Kind     Kind       `json:"kind"`
	ID       string     `json:"id"` // for a request, its key if that was asked for: the store has only a hash
	Type     string     `json:"type,omitempty"`
	Act      layout.Act `json:"act,omitempty"`     // what the commit above did to it
	CausedBy *Cause     `json:"causedBy,omitzero"` // of the work that was asked for
	Entries  []*Entry   `json:"entries"`           // the earliest first
	Notes    []string   `json:"notes,omitempty"`

	owner    owner
	instance string // if set, which of the jobs that have had the key
	unsent   bool   // its commit's outbox entry is still there
}

// Cause is the commit that published an event or scheduled a job.
type Cause struct {
	At       time.Time `json:"at"`
	Function string    `json:"function"`
	Commit   string    `json:"commit"`
	Kind     Kind      `json:"kind"`
	ID       string    `json:"id,omitempty"` // to trace next; for a request, its invocation's
}

// For says what the commit was made for, in words that its ID follows.
func (c *Cause) For() string {
	switch c.Kind {
	case Request:
		return "a request, in invocation"
	case Run:
		return "invocation"
	}
	return string(c.Kind)
}

// Progress is told the table that is being scanned, and how many rows have been read in all.
type Progress func(table string, rows int)

// Follow traces an event's id, a business key, an idempotency key, or the id or key of a task.
func Follow(ctx context.Context, e *engine.Engine, id string, progress Progress) (*Trace, error) {
	return follow(ctx, &search{engine: e, progress: progress, indexRoom: maxIndexed}, id)
}

func follow(ctx context.Context, s *search, id string) (*Trace, error) {
	if strings.TrimSpace(id) == "" {
		return nil, errors.New("the id is empty")
	}
	halts, err := s.engine.Controls.Halts(ctx)
	if err != nil {
		return nil, err
	}
	t := tracer{search: s, halts: halts, shown: map[string]bool{}}
	roots, err := t.roots(ctx, id)
	if err == nil && len(roots) == 0 && strings.TrimSpace(id) != id { // An id may end in a space, but more often one was copied with it.
		id = strings.TrimSpace(id)
		roots, err = t.roots(ctx, id)
	}
	for depth, generation := 0, roots; err == nil && len(generation) > 0; depth++ {
		generation, err = t.fill(ctx, generation, depth)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(roots, func(a, b *Work) int { return a.began().Compare(b.began()) })
	return &Trace{ID: id, Found: len(roots) > 0, Work: roots, Notes: t.limits(roots)}, nil
}

type tracer struct {
	*search
	halts control.Halts
	shown map[string]bool // the work that has a place in the trace
}

// labelsOf returns the labels under which rows may name an id.
func (t *tracer) labelsOf(id string) []string {
	labels := []string{id, layout.ClipID(id), layout.Clip(id), layout.KeyDigest(id), layout.EscapeKey(id), refLabel(t.engine.DB.Table.ParseRef(id))}
	parts := strings.SplitN(id, "/", 3)
	if len(parts) == 3 { // as a person would write a job, with nothing escaped
		labels = append(labels, refLabel(layout.TaskRef{Partition: layout.UserPartition(parts[0], parts[1]), ID: layout.EscapeKey(parts[2])}))
	}
	return labels
}

// roots returns the work that an id names.
func (t *tracer) roots(ctx context.Context, id string) ([]*Work, error) {
	digest := layout.KeyDigest(id)
	sought := t.labelsOf(id)
	among := func(labels []string) bool {
		return slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(sought, label) })
	}
	records, err := t.find(ctx, sought)
	var roots []*Work
	add := func(w *Work) {
		if w.owner.kind == Request && w.owner.id == digest {
			w.ID = id
		}
		if !slices.ContainsFunc(roots, func(other *Work) bool { return other.owner.label() == w.owner.label() }) {
			t.cut = t.cut || len(roots) == maxWork
			if len(roots) < maxWork {
				roots = append(roots, w)
			}
		}
	}
	for _, r := range records {
		if among(r.names()) {
			add(r.owner.work())
		}
		for _, link := range r.links() {
			target := r.target(link)
			if among(target.names()) {
				add(target.work())
			}
		}
	}
	return roots, err
}

// fill gives one generation of work its entries, and returns the work that it caused.
func (t *tracer) fill(ctx context.Context, generation []*Work, depth int) (next []*Work, _ error) {
	var labels []string
	for _, w := range generation {
		t.shown[w.owner.label()+w.instance] = true
		labels = append(labels, w.owner.label())
	}
	records, err := t.find(ctx, labels)
	if err != nil {
		return nil, err
	}
	owned := map[string][]record{}
	for _, r := range records {
		r.task = t.halts.Mark(r.task)
		owned[r.owner.label()] = append(owned[r.owner.label()], r)
	}
	for _, w := range generation {
		if depth == 0 {
			err := t.findCause(ctx, w, records)
			if err != nil {
				return nil, err
			}
		}
		among := siblingsOf(owned[w.owner.label()])
		for _, r := range owned[w.owner.label()] {
			if !r.isOf(w.instance) {
				continue
			}
			w.Type = cmp.Or(w.Type, r.workType())
			entries := r.entries(among)
			w.Entries = append(w.Entries, entries...)
			if len(r.links()) > 0 {
				entries[0].Caused, err = t.caused(ctx, r)
				if err != nil {
					return nil, err
				}
				next = append(next, t.toFollow(entries[0].Caused, depth+1)...)
			}
		}
		slices.SortStableFunc(w.Entries, func(a, b *Entry) int { return a.At.Compare(b.At) })
		w.Notes = append(mixedTypes(w, owned[w.owner.label()]), t.gaps(w)...)
	}
	return next, nil
}

// findCause looks among records for the last commit that published or scheduled the work.
func (t *tracer) findCause(ctx context.Context, w *Work, records []record) (err error) {
	for _, r := range records {
		for _, link := range r.links() {
			began := link.Act == layout.Published || link.Act == layout.ScheduledJob
			if !began || r.target(link).label() != w.owner.label() || r.owner.label() == w.owner.label() {
				continue
			}
			w.Type = link.Type
			w.CausedBy = &Cause{At: r.at.UTC(), Function: r.receipt.Function, Commit: r.receipt.Name, Kind: r.owner.kind, ID: cmp.Or(r.owner.work().ID, r.receipt.Invocation)}
			w.unsent, err = t.inOutbox(ctx, r)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// caused returns the events and jobs of a commit, without their entries.
func (t *tracer) caused(ctx context.Context, r record) (caused []*Work, _ error) {
	unsent, err := t.inOutbox(ctx, r)
	for _, link := range r.links() {
		w := r.target(link).work()
		w.Act = link.Act
		w.Type = link.Type
		w.instance = link.Instance
		w.unsent = unsent
		caused = append(caused, w)
	}
	return caused, err
}

// toFollow returns the work that is new to the trace and within its bounds. The rest gets a note.
func (t *tracer) toFollow(caused []*Work, depth int) (next []*Work) {
	for _, w := range caused {
		label := w.owner.label()
		switch {
		case t.shown[label] || t.shown[label+w.instance]:
			w.Notes = []string{"It has its own place in this trace."}
		case depth > maxDepth || len(t.shown) >= maxWork:
			w.Notes = []string{"The trace stops here. Trace this id to go on."}
		default:
			t.shown[label+w.instance] = true
			next = append(next, w)
		}
	}
	return next
}

// inOutbox reports whether a commit's events have yet to be confirmed.
func (t *tracer) inOutbox(ctx context.Context, r record) (bool, error) {
	if r.receipt.Run == "" {
		return false, nil
	}
	row, err := t.engine.DB.Get(ctx, r.partition, layout.OutboxPrefix+r.receipt.Run)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read the outbox in %s: %w", r.partition, err)
	}
	head, err := layout.Decode[layout.OutboxHead](row)
	return !head.Tombstone, err
}

func (w *Work) began() time.Time {
	if len(w.Entries) == 0 {
		return time.Time{}
	}
	return w.Entries[0].At
}

// Heading says what the work is to the commit above it, as in "published event".
func (w *Work) Heading() string {
	noun := string(w.Kind)
	if slices.ContainsFunc(w.Entries, func(e *Entry) bool { return e.Workflow != "" || e.Kind == "step" }) {
		noun = "workflow"
	}
	return strings.TrimSpace(string(w.Act) + " " + noun)
}
