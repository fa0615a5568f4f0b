package trigger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	// EventBinding names the event in the host's request.
	EventBinding = "event"
	// maxBatchSize is Event Grid's limit on the events in one delivery.
	maxBatchSize = 5000
)

// Event delivers Event Grid's events. One that keeps failing becomes a dead letter.
var Event = define(manifest.Event, overEventGrid(Trigger{
	detail: func(f manifest.Function) string { return strings.Join(f.Filter.Types, ", ") },
	check: func(f manifest.Function, _ []manifest.Function) error {
		if slices.Contains(f.Filter.Types, "") || f.Filter.MatchesType(manifest.JobDueType) {
			return fmt.Errorf("an event type cannot be empty, or Onceward's own %q", manifest.JobDueType)
		}
		if f.BatchSize < 0 || f.BatchSize > maxBatchSize {
			return fmt.Errorf("a batch of %d is outside Event Grid's limit of 1 to %d", f.BatchSize, maxBatchSize)
		}
		return nil
	},
}))

// Job delivers the events with which the sweep starts jobs. A job is always claimed, whatever its declaration.
var Job = define(manifest.Job, overEventGrid(Trigger{
	declarations: []declaration.Kind{declaration.Receipt, declaration.Leased, declaration.SingleShot},
	detail:       func(f manifest.Function) string { return f.JobType },
	check: func(f manifest.Function, others []manifest.Function) error {
		if f.JobType == "" && !f.BuiltIn {
			return errors.New("its job type is empty: give it a name")
		}
		i := slices.IndexFunc(others, func(o manifest.Function) bool { return o.JobType == f.JobType })
		if i >= 0 && !f.BuiltIn {
			return fmt.Errorf("function %q already handles the job type %q: a job has one handler", others[i].Name, f.JobType)
		}
		return nil
	},
}))

func overEventGrid(t Trigger) Trigger {
	t.EventGrid = true
	t.Write = writeEvents
	t.Read = readEvents
	t.Retry = always(Retry{manifest.MaxDeliveryAttempts, manifest.RedeliveryWait})
	t.Config = func(f manifest.Function) Config {
		if f.BatchSize > 0 {
			return input("eventGridTrigger", EventBinding, members{"cardinality": "many"})
		}
		return input("eventGridTrigger", EventBinding, nil)
	}
	return t
}

// writeEvents sends the event, or an array of them, with a second copy of the data.
func writeEvents(f manifest.Function, messages ...Message) []byte {
	var events, data [][]byte
	for _, m := range messages {
		d, err := codec.Lookup(m.Body, "data")
		if err != nil {
			d = []byte("null")
		}
		events = append(events, m.Body)
		data = append(data, d)
	}
	join := func(values [][]byte) []byte {
		if f.BatchSize == 0 {
			return wire.Encode(values[0])
		}
		return wire.Encode(fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(","))))
	}
	return wire.Request(f.Name, EventBinding, join(events), wire.Metadata{"data": join(data)})
}

func readEvents(_ manifest.Function, request []byte) (deliveries []Delivery, err error) {
	events, err := wire.Events(request, EventBinding)
	for _, raw := range events {
		deliveries = append(deliveries, Delivery{Event: raw})
	}
	return deliveries, err
}
