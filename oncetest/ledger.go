package oncetest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// promise says whether a fault may lose or repeat something. The zero value means exactly once.
type promise struct {
	mayLose   bool // it comes from a tail step, however indirectly
	mayRepeat bool
}

// effect is something that has left the app.
type effect struct {
	kind    kind
	name    string
	id      string // effects with the same id count as one
	subject string
	data    []byte
	event   event.Event
	by      string // the function and the event or job that made it
	promise promise
}

func (e effect) fact() fact {
	return fact{group: group{e.kind, e.name}, promise: e.promise, fields: flatten([]field{{"(subject)", e.subject}}, "", string(e.data))}
}

// ledger is what the app has done, and under which promise.
type ledger struct {
	effects    []effect
	effectIDs  map[string]int // to positions in effects
	blobs      map[string]fact
	tails      map[string]int // the steps that succeeded, by function and name
	sentUnsafe map[string]bool

	causes   []cause
	tailRows map[string]bool // the rows that a tail step inserted
	soft     map[column]bool // the columns that a tail step changed
	trimmed  []fact          // what a tail step deleted
}

// cause is a write whose events and jobs may be lost or repeated.
type cause struct {
	text string // contains the ids of those events and jobs, in quotes
	promise
}

func newLedger() ledger {
	return ledger{
		effectIDs: map[string]int{}, blobs: map[string]fact{}, tails: map[string]int{},
		sentUnsafe: map[string]bool{}, tailRows: map[string]bool{}, soft: map[column]bool{},
	}
}

// promiseOf returns the promise of the write that made an event or a job.
func (w *World) promiseOf(id string) promise {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.ledger.causes {
		if id != "" && strings.Contains(c.text, `"`+id+`"`) {
			return c.promise
		}
	}
	return promise{}
}

// promiseAt returns the promise for an outside effect made with ctx.
func (w *World) promiseAt(ctx context.Context) promise {
	at := placeOf(ctx)
	h := handlingOf(ctx)
	return promise{
		mayLose:   at.tail != "" || w.promiseOf(h.id).mayLose,
		mayRepeat: at.once == "" && (h.declared == declaration.Converges || h.declared == declaration.Leased),
	}
}

func (w *World) noteEffect(ctx context.Context, e effect) {
	e.promise = w.promiseAt(ctx)
	if e.kind == published {
		e.promise = w.promiseOf(e.id) // the sweep may be the one to send it
	} else if handlingOf(ctx).workflow && (!placeOf(ctx).inStep || strings.HasPrefix(e.name, http.MethodPost+" ")) {
		e.promise.mayRepeat = false // only a Step may repeat, and its key must keep a POST from counting twice
	}
	e.by = handlingOf(ctx).identity
	w.mu.Lock()
	defer w.mu.Unlock()
	at := placeOf(ctx)
	betweenSteps := !at.inStep && at.once == "" && at.commit == "" && at.tail == ""
	if handlingOf(ctx).workflow && betweenSteps && e.kind != published && e.id == "" {
		w.clues.outsideSteps = e.fact().group.count(1)
	}
	id := e.name + " " + e.id
	first, repeated := w.ledger.effectIDs[id]
	if repeated && e.id != "" {
		w.clues.noteRepeat(placeOf(ctx).function, w.ledger.effects[first], e)
		return
	}
	w.ledger.effectIDs[id] = len(w.ledger.effects)
	w.ledger.effects = append(w.ledger.effects, e)
}

func (w *World) noteBlob(ctx context.Context, eventID, container, name string, content []byte, exists bool) {
	p := promise{mayLose: w.promiseAt(ctx).mayLose}
	f := fact{group: group{blob, container}, label: container + "/" + name, promise: p, fields: []field{
		{"(name)", name}, {"(content)", fmt.Sprintf("%d bytes, SHA-256 %.4x", len(content), sha256.Sum256(content))},
	}}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledger.blobs[f.label] = f
	if !exists {
		delete(w.ledger.blobs, f.label)
	}
	if p.mayLose {
		w.ledger.causes = append(w.ledger.causes, cause{`"` + eventID + `"`, p})
		w.ledger.soft[column{f.group, "(content)"}] = true
		if !exists {
			w.ledger.trimmed = append(w.ledger.trimmed, f)
		}
	}
}

// commit applies a commit's batch, and notes which parts of it a fault may lose or repeat.
func (w *World) commit(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	made := promise{mayLose: w.promiseAt(ctx).mayLose, mayRepeat: handlingOf(ctx).declared == declaration.Converges}
	before := make([]store.Row, len(ops))
	for i, op := range ops {
		before[i], _ = w.rows.Get(ctx, p, op.Key) // an absent row has no columns
	}
	versions, err := w.rows.Apply(ctx, p, ops)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	at := placeOf(ctx)
	w.clues.noteCommit(at.commit, ops[0].Key, p)
	var bodies strings.Builder
	for i, op := range ops {
		if !strings.HasPrefix(op.Key, layout.ReservedPrefix) {
			w.ledger.noteRow(p, before[i], op, made.mayLose)
			if w.plan.keepsWrites && (op.Action != store.Replace || !maps.Equal(op.Columns, before[i].Columns)) {
				at.call.writes = append(at.call.writes, rowFact(p, store.Row{Key: op.Key, Columns: op.Columns}))
			}
			continue
		}
		for _, value := range op.Columns {
			if value.Kind() == store.KindBinary && made != (promise{}) {
				bodies.WriteString(value.Text())
			}
		}
	}
	if bodies.Len() > 0 {
		w.ledger.causes = append(w.ledger.causes, cause{bodies.String(), made})
	}
	return versions, nil
}

func (l *ledger) noteRow(p store.Partition, before store.Row, op store.Op, inTail bool) {
	after := store.Row{Key: op.Key, Columns: op.Columns}
	id := rowLabel(p, op.Key)
	switch {
	case op.Action == store.Insert:
		l.tailRows[id] = inTail
	case op.Action == store.Delete && inTail:
		l.trimmed = append(l.trimmed, rowFact(p, before))
	case op.Action != store.Delete && (inTail || l.tailRows[id]):
		was := rowFact(p, before)
		is := rowFact(p, after)
		for _, f := range slices.Concat(without(was.fields, is.fields), without(is.fields, was.fields)) {
			l.soft[column{is.group, f.name}] = true
		}
	}
}

// outcome is all that a run left behind.
type outcome struct {
	facts, trimmed []fact
	soft           map[column]bool
	tails          map[string]int
	held           int // how many tasks wait for a person because they are stranded, or failed their only attempt
	declared       map[string]declaration.Kind

	isWorkflow    map[string]bool // by function
	heldWorkflows []Held
	unfinished    int                       // workflows
	endings       map[layout.TaskRef]string // of each workflow, in words
}

func (w *World) takeStock() outcome {
	l := &w.ledger
	o := outcome{trimmed: l.trimmed, soft: l.soft, tails: l.tails, held: len(w.Stranded()), declared: map[string]declaration.Kind{}}
	o.endings = map[layout.TaskRef]string{}
	o.isWorkflow = map[string]bool{}
	for _, fn := range w.functions {
		o.isWorkflow[fn.Name] = fn.Workflow
		o.declared[fn.Name] = declaration.Kind(fn.Declaration)
	}
	for _, p := range w.rows.Partitions() {
		if p.Table != settings.DefaultTable {
			w.takeStockOf(p, &o)
		}
	}
	if w.db != nil {
		for _, r := range w.db.rows {
			o.facts = append(o.facts, l.factOf(r.table, r.Row))
		}
	}
	for _, label := range slices.Sorted(maps.Keys(l.blobs)) {
		o.facts = append(o.facts, l.blobs[label])
	}
	for _, e := range l.effects {
		o.facts = append(o.facts, e.fact())
	}
	for _, h := range w.held(layout.Quarantined) {
		if h.job.Workflow.On {
			o.heldWorkflows = append(o.heldWorkflows, h)
		}
		if h.job.Outcome == work.Failed && h.Attempts == 1 {
			o.held++
			continue
		}
		o.facts = append(o.facts, fact{group: group{rejection, h.Function}, label: h.Reason, promise: w.promiseOf(h.EventID)})
	}
	for _, queue := range slices.Sorted(maps.Keys(w.poison)) {
		for range w.poison[queue] {
			o.facts = append(o.facts, fact{group: group{rejection, queue}, label: "moved to the poison queue"})
		}
	}
	return o
}

// takeStockOf adds a partition's rows and jobs to an outcome.
func (w *World) takeStockOf(p store.Partition, o *outcome) {
	for _, row := range w.rowsIn(p) {
		job, isJob := scheduledIn(row)
		job.Ref.Partition = p
		switch {
		case isJob:
			f := fact{group: group{scheduled, job.Type}, promise: promise{mayLose: w.promiseOf(job.Ref.ID).mayLose}}
			if job.Workflow.On && !job.IsPlan() {
				f.fields = o.noteWorkflow(job)
			}
			o.facts = append(o.facts, f)
		case !strings.HasPrefix(row.Key, layout.ReservedPrefix):
			o.facts = append(o.facts, w.ledger.factOf(p, row))
		}
	}
}

// noteWorkflow notes how a workflow has ended, and returns what callers can see of that.
func (o *outcome) noteWorkflow(job layout.Task) []field {
	if job.Watched() {
		o.unfinished++
		o.endings[job.Ref] = "it has not ended"
		return nil
	}
	phase := job.Phase()
	ending := []field{{"(outcome)", string(phase)}}
	if phase != layout.PhaseSucceeded {
		o.endings[job.Ref] = "it was undone"
		return ending
	}
	o.endings[job.Ref] = "it succeeded all the same"
	return flatten(ending, "result", string(job.Result))
}

func (l *ledger) factOf(p store.Partition, r store.Row) fact {
	f := rowFact(p, r)
	f.promise.mayLose = l.tailRows[f.label]
	return f
}
