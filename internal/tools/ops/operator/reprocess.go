package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/spill"
)

const (
	maxLabelBytes = 100
	// reprocessTries keeps one stall of a busy store from ending a run of many events.
	reprocessTries = 3
	// The events that are being stored at once are at most so many, and so large together. They are
	// spread over the shards of the framework's table, so it takes many for their writes to share requests.
	reprocessWidth = 512
	reprocessBytes = 32 << 20
)

// Reprocessing is a request to run events through a function once more.
type Reprocessing struct {
	Function string
	Label    string // names the occasion; an event runs once under each
	Force    bool
	DryRun   bool
	Rate     float64 // at most so many a second; zero for no limit
}

// Original is an event as it was first delivered.
type Original struct {
	Event     []byte
	Published time.Time // zero if only the event itself can say
}

// What Reprocess may make of an event, besides Queued and Refused.
const (
	QueuedBefore Verdict = "queued before"
	NotItsOwn    Verdict = "not for this function"
)

// Reprocessed is what became of one event. Scripts rely on its JSON.
type Reprocessed struct {
	EventID string  `json:"eventId"`
	Type    string  `json:"type"`
	Verdict Verdict `json:"action"`
	Why     string  `json:"why,omitempty"`
}

// Originals yields the stored events that the filter selects, whether or not they have ended.
func (o *Operator) Originals(ctx context.Context, f Filter) iter.Seq2[Original, error] {
	f.Kinds = []layout.Kind{layout.Replay}
	return seq.From(func(yield func(Original) bool) error {
		for t, err := range o.Tasks(ctx, f) {
			if err == nil && t.Version == "" { // An entry of the attention list has no payload.
				t, err = o.Engine.Tasks.Get(ctx, t.Ref)
			}
			if err != nil {
				return err
			}
			if t.Watched() && t.Reprocess == "" {
				return fmt.Errorf("the event %s is %s, so it has yet to be handled for the first time: replay it or discard it", t.EventID, t.State)
			}
			raw, err := o.Engine.Tasks.Payload(ctx, t)
			if err != nil || !yield(Original{Event: raw, Published: t.Published}) {
				return err
			}
		}
		return nil
	})
}

// Named yields those of the events that have one of the filter's ids. It yields none until it has
// found every id, so that a mistyped one stops a command before it acts.
func Named(ctx context.Context, f Filter, events iter.Seq2[Original, error]) iter.Seq2[Original, error] {
	return seq.From(func(yield func(Original) bool) error {
		found, err := spill.New[Original](ctx)
		if err != nil {
			return err
		}
		defer found.Close()
		err = findEvents(ctx, f, events, found)
		if err != nil {
			return err
		}
		for original, err := range found.AsAdded(ctx) {
			if err != nil || !yield(original) {
				return err
			}
		}
		return nil
	})
}

func findEvents(ctx context.Context, f Filter, events iter.Seq2[Original, error], found *spill.Map[Original]) error {
	missing, err := spill.NewChecklist(ctx)
	if err != nil {
		return err
	}
	defer missing.Close()
	for id, err := range f.ids() {
		if err == nil {
			err = missing.Add(id)
		}
		if err != nil {
			return err
		}
	}
	for original, err := range events {
		err = cmp.Or(err, context.Cause(ctx))
		if err != nil {
			return err
		}
		ev, _ := event.Parse(original.Event) // One with a bad field still has its id.
		wanted, err := missing.Wants(ev.ID)
		if wanted {
			_, err = found.Add(layout.Hash(string(original.Event)), original)
			err = errors.Join(err, missing.Strike(ev.ID))
		}
		if err != nil {
			return err
		}
	}
	return notFound(ctx, missing)
}

// Reprocess stores each event for the running app to handle again. It calls report for
// one event at a time, in no set order. Running it again adds nothing.
func (o *Operator) Reprocess(ctx context.Context, r Reprocessing, events iter.Seq2[Original, error], report func(Reprocessed)) error {
	fn, err := o.reprocessor(r)
	if err != nil {
		return err
	}
	pace := rate.NewLimiter(rate.Inf, 1)
	if r.Rate > 0 && !r.DryRun {
		pace.SetLimit(rate.Limit(r.Rate))
	}
	var reporting sync.Mutex
	room := semaphore.NewWeighted(reprocessBytes)
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(reprocessWidth)
	for original, err := range events {
		size := min(int64(len(original.Event)), reprocessBytes)
		if err == nil {
			err = errors.Join(pace.Wait(writing), room.Acquire(writing, size))
		}
		if err != nil {
			return errors.Join(writes.Wait(), err)
		}
		writes.Go(func() error {
			defer room.Release(size)
			result, err := o.reprocess(writing, r, fn, original)
			for tries := 1; err != nil && tries < reprocessTries && writing.Err() == nil; tries++ {
				result, err = o.reprocess(writing, r, fn, original)
			}
			if err != nil {
				return err
			}
			reporting.Lock()
			defer reporting.Unlock()
			report(result)
			return nil
		})
	}
	return writes.Wait()
}

// reprocessor returns the function, unless the request can be refused without seeing an event.
func (o *Operator) reprocessor(r Reprocessing) (*work.Function, error) {
	described, err := o.Function(r.Function)
	if err != nil {
		return nil, err
	}
	fn := &work.Function{Function: described}
	switch {
	case r.Label == "" || len(r.Label) > maxLabelBytes || layout.Clip(r.Label) != r.Label:
		return nil, fmt.Errorf("the label must be plain text of 1 to %d bytes", maxLabelBytes)
	case !trigger.Storable(described) || fn.Trigger == manifest.Job:
		return nil, fmt.Errorf("%s takes no events or messages: its trigger is %s", fn.Name, fn.Trigger)
	case fn.Is(declaration.SingleShot):
		return nil, task.ErrSingleShot
	}
	return fn, nil
}

func (o *Operator) reprocess(ctx context.Context, r Reprocessing, fn *work.Function, original Original) (Reprocessed, error) {
	ev, err := event.Parse(original.Event)
	result := Reprocessed{EventID: ev.ID, Type: ev.Type, Verdict: Refused}
	if err != nil {
		result.Why = err.Error()
		return result, nil //nolint:nilerr // one bad event holds back no other
	}
	if !fn.Filter.Matches(ev.Type, ev.Subject) {
		result.Verdict = NotItsOwn
		return result, nil
	}
	stored, added, err := o.Engine.Tasks.Reprocess(ctx, task.Rerun{
		Function: fn, Event: original.Event, Published: original.Published, Label: r.Label, Force: r.Force, DryRun: r.DryRun,
	})
	switch {
	case errors.Is(err, task.ErrTooOld), errors.Is(err, task.ErrAgeUnknown), errors.Is(err, task.ErrUnsafe):
		result.Why = err.Error() + "; --force runs it anyway"
	case errors.Is(err, task.ErrNotHandled):
		result.Why = err.Error()
	case err != nil:
		return result, err
	case added:
		result.Verdict = Queued
	default:
		result.Verdict = QueuedBefore
		result.Why = "it is " + string(stored.State)
	}
	return result, nil
}
