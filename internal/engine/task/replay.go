package task

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// maxDiagnosticBytes keeps a dead letter's diagnostics inside one column, however JSON escapes them.
const maxDiagnosticBytes = store.MaxTextLength / 3

// DeadLetter is an event that Event Grid gave up delivering to a function.
type DeadLetter struct {
	Function string
	// Event is the event as it was published, in either schema.
	Event []byte
	// Published is when Event Grid accepted the event. If that is unknown it is zero, which counts as too old.
	Published   time.Time
	Reason      string
	Diagnostics map[string]string
}

// Ingest stores a dead letter for its function. It is due now or, if it must not
// run unasked, quarantined. An event that is already stored keeps its task and
// that task's attempts, and added is false.
func (ts *Tasks) Ingest(ctx context.Context, call work.Call, letter DeadLetter) (t layout.Task, added bool, err error) {
	return ts.add(ctx, call, ts.fromLetter(letter), letter.Event)
}

// WouldIngest answers as Ingest would, and writes nothing.
func (ts *Tasks) WouldIngest(ctx context.Context, letter DeadLetter) (t layout.Task, added bool, err error) {
	fresh := ts.fromLetter(letter)
	for {
		t, err = ts.Load(ctx, fresh.Ref)
		if err != nil || !t.Exists() || !t.Watched() && ts.clock.Expired(t.Updated) {
			return fresh, err == nil, err
		}
		moved, err := ts.moveIfOtherSubject(ctx, &fresh, letter.Event, t)
		if !moved {
			return t, false, err
		}
	}
}

func (ts *Tasks) fromLetter(letter DeadLetter) layout.Task {
	t := ts.newStoredEvent(letter.Function, letter.Event)
	t.Published = letter.Published
	t.Reason = layout.Clip(letter.Reason)
	t.Diagnostics = clipAll(letter.Diagnostics)
	t.Code = work.CodeOther // Whatever the letter says, no check of this app has failed.
	n, _ := strconv.Atoi(letter.Diagnostics[layout.DeliveriesField])
	if n > 0 {
		t.Delivery = n + 1
	}
	year := t.Published.UTC().Year()
	if year < 1601 || year > 9999 {
		t.Published = time.Time{}
	}
	obstacle := ts.Obstacle(t)
	if obstacle != nil {
		t.State = layout.Quarantined
		t.Reason = obstacle.Error()
	}
	return t
}

// clipAll keeps what fits. The archived file still has the rest.
func clipAll(diagnostics map[string]string) map[string]string {
	kept := map[string]string{}
	room := maxDiagnosticBytes
	for _, name := range slices.Sorted(maps.Keys(diagnostics)) {
		key := layout.Clip(name)
		text := layout.Clip(diagnostics[name])
		size := len(key) + len(text) + len(`"":"",`)
		if size <= room {
			kept[key] = text
			room -= size
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}

func (ts *Tasks) newStoredEvent(function string, raw []byte) layout.Task {
	lineage := function
	fn := ts.functions.ByName[function]
	if fn != nil {
		function = fn.Name
		lineage = fn.Lineage()
	}
	ev, err := event.Parse(raw)
	if err != nil {
		ev.Data = raw // There is nothing else to tell it apart by.
	}
	now := time.Now()
	t := layout.Task{
		Ref: ts.db.Table.StoredEvent(lineage, ev), Kind: layout.Replay, State: layout.Pending, Function: layout.Clip(function),
		Type: layout.Clip(ev.Type), Created: now, Due: now,
		CausePart: layout.CausedBy(ev),
		EventPart: layout.EventPart{Published: now},
	}
	if fn != nil && fn.Decode != nil && err == nil {
		unit, _ := fn.Decode.Call(ev) // Data that cannot be decoded has no business key.
		t.Key = layout.KeyDigest(unit.BusinessKey)
	}
	if ev.Headers.Key != "" {
		t.Hold = hold.ID(lineage, ev.Headers.Key)
	}
	t.SetPayload(raw)
	return t
}

// Keep stores a delivery that did not succeed, so that it can be acknowledged.
func (ts *Tasks) Keep(ctx context.Context, call work.Call, fn *work.Function, raw []byte, cause error) error {
	ctx = context.WithoutCancel(ctx)
	err := ts.roster.Admit(ctx, nil)
	if err != nil {
		return err
	}
	fresh := ts.newStoredEvent(fn.Name, raw)
	outcome := work.OutcomeOf(cause)
	ts.Record(&fresh, call, outcome, cause)
	fresh.Trace.Parent = layout.Clip(call.Trace.Parent)
	if call.Attempt.Known {
		fresh.Delivery = call.Attempt.N
	}
	unsafe := fn.Is(declaration.Unsafe)
	switch {
	case outcome == work.Refused, outcome == work.Failed && unsafe:
		fresh.State = layout.Quarantined
	case outcome == work.Failed:
		fresh.Attempts = 1
		ts.retryOrGiveUp(&fresh, ts.retryAt(&fresh))
	default: // It has not run, or has asked to run again.
		fresh.Due = work.VerdictOf(cause).Until
		fresh.AllowUnsafe = unsafe
	}
	t, added, err := ts.add(ctx, call, fresh, raw)
	if err == nil && ts.givesWay(t) && fresh.State == layout.Pending {
		err = ts.revive(ctx, &t, fresh)
	}
	if err != nil {
		return fmt.Errorf("%s; then the event could not be stored: %w", cause.Error(), err)
	}
	if !added || t.State == layout.Pending {
		call.Logger(fn.Name, t.EventID).Info(work.LogStored,
			zap.Stringer("job", t.Ref), zap.String("state", string(t.State)), zap.String("outcome", string(outcome)), zap.NamedError("reason", cause),
			zap.String("code", string(work.CodeOf(cause))))
	}
	return nil
}

// Quarantine stores an event for one of the app's functions as rejected, unless it is stored already.
func (ts *Tasks) Quarantine(ctx context.Context, call work.Call, function string, raw []byte, cause error) error {
	fn := ts.functions.ByName[function]
	if fn == nil {
		return fmt.Errorf("the app has no function %q", function)
	}
	call.Attempt = work.Attempt{} // The attempt is the caller's own, and not the event's.
	return ts.Keep(ctx, call, fn, raw, work.Reject(cause))
}

// KeepUnsent quarantines an event that a function committed at a time, and that only
// the backbones in sentTo have confirmed.
func (ts *Tasks) KeepUnsent(ctx context.Context, call work.Call, function, eventID string, raw []byte, committed time.Time, sentTo []string) error {
	t := ts.newStoredEvent(function, raw)
	t.Ref = ts.db.Table.Task(layout.Hash("unsent", eventID))
	t.SetPayload(raw)
	t.Kind = layout.Unsent
	t.State = layout.Quarantined
	t.Published = committed
	t.Reason = ErrTooOld.Error()
	t.SentTo = sentTo
	_, _, err := ts.add(ctx, call, t, raw)
	return err
}

// givesWay reports whether an ended task proves nothing about a new delivery of its
// event. That is so if its receipts may have expired.
func (ts *Tasks) givesWay(t layout.Task) bool {
	return t.State == layout.Done && !t.Erased && ts.clock.TooOld(t.Created)
}

// revive puts a new delivery in the place of one that gives way. The new one would
// have run, had it not been made to wait.
func (ts *Tasks) revive(ctx context.Context, ended *layout.Task, fresh layout.Task) error {
	return unlessUnchanged(ts.transition(ctx, ended, func(t *layout.Task) error {
		if !ts.givesWay(*t) {
			return ErrUnchanged
		}
		resume(t)
		t.Due = fresh.Due
		t.Published = fresh.Published
		t.Attempts = fresh.Attempts
		t.Delivery = fresh.Delivery
		t.AllowOld = false
		t.Apart = false
		t.AllowUnsafe = fresh.AllowUnsafe
		delivery, _ := fresh.LastAttempt() // Keep has just recorded it.
		addToHistory(t, delivery)
		return nil
	}))
}

// add stores a task for the event raw, unless there is one already.
func (ts *Tasks) add(ctx context.Context, call work.Call, fresh layout.Task, raw []byte) (stored layout.Task, added bool, err error) {
	for {
		stored, added, err = ts.insert(ctx, call, fresh)
		if added || err != nil {
			return stored, added, err
		}
		again, err := ts.DropIfExpired(ctx, stored.Ref.Partition, stored.Row())
		if !again && err == nil {
			again, err = ts.moveIfOtherSubject(ctx, &fresh, raw, stored)
		}
		if !again {
			return stored, false, err
		}
	}
}

// moveIfOtherSubject gives fresh another id if the task that has its id is about
// another subject. A stored event's first id does not cover the subject.
func (ts *Tasks) moveIfOtherSubject(ctx context.Context, fresh *layout.Task, raw []byte, stored layout.Task) (bool, error) {
	theirs, err := ts.subjectOf(ctx, stored)
	own, _ := event.Parse(raw)
	if err != nil || own.Subject == theirs || stored.Erased {
		return false, err
	}
	fresh.Ref = ts.underSubject(fresh.Ref, own.Subject)
	fresh.SetPayload(raw)
	return true, nil
}

// subjectOf reads the subject of a stored event.
func (ts *Tasks) subjectOf(ctx context.Context, stored layout.Task) (string, error) {
	payload, err := ts.Payload(ctx, stored)
	ev, _ := event.Parse(payload) // What is not an event has no subject.
	return ev.Subject, err
}

// underSubject locates the task of an event whose first id is taken by one with another subject.
func (ts *Tasks) underSubject(first layout.TaskRef, subject string) layout.TaskRef {
	return ts.db.Table.Task(layout.Hash(first.ID, subject))
}

// insert is Add for a task that may need a person from the start.
func (ts *Tasks) insert(ctx context.Context, call work.Call, fresh layout.Task) (stored layout.Task, added bool, err error) {
	stored, added, err = ts.Add(ctx, fresh)
	if !added {
		return stored, false, err
	}
	if stored.State.NeedsPerson() {
		logAttention(call, stored)
		_ = ts.Align(ctx, ts.WatchdogOf(stored), stored) // The watchdog does the same when it fires.
	}
	return stored, true, nil
}
