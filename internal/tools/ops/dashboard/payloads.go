package dashboard

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	// searchedBytes is how much of a task's data is kept for searching.
	searchedBytes = 1000
	readsAtOnce   = 32
)

// payloads is the data of the tasks that wait for a person, by their id. The list of those
// has none, so it costs a read for each task, and only a search asks for it.
type payloads map[string]payload

type payload struct {
	generation string // of the task when it was read
	data       string
}

// readPayloads reads only what the last reading lacks.
func (d *dashboard) readPayloads(ctx context.Context, work *meter) (payloads, error) {
	o := d.meteredOperator(work)
	earlier := d.payloads.latest()
	all := payloads{}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	listed := 0
	for t, err := range o.Tasks(ctx, operator.Filter{States: inspect.Waiting}) {
		if err != nil {
			return nil, cmp.Or(reads.Wait(), err)
		}
		listed++
		if listed > censusLimit {
			break
		}
		reads.Go(func() error {
			id := operator.RowOf(t).ID
			p, known := earlier[id]
			if !known || p.generation != t.Generation {
				data, err := listedData(ctx, o, t)
				if err != nil {
					return err
				}
				p = payload{t.Generation, data}
			}
			mu.Lock()
			defer mu.Unlock()
			all[id] = p
			return nil
		})
	}
	return all, reads.Wait()
}

// listedData reads the data of a task on the attention list. That of an effect is its work's.
func listedData(ctx context.Context, o *operator.Operator, listed layout.Task) (string, error) {
	ref := listed.Ref
	if listed.Traits().Passive {
		if listed.Parent == "" {
			return "", nil
		}
		ref = o.Engine.DB.Table.ParseRef(listed.Parent)
	}
	t, err := o.Engine.Tasks.Load(ctx, ref)
	if err != nil {
		return "", err
	}
	return dataOf(ctx, o, t)
}

// dataOf returns the start of a job's payload, or of a stored event's data.
func dataOf(ctx context.Context, o *operator.Operator, t layout.Task) (string, error) {
	if !t.Exists() || t.Traits().Passive {
		return "", nil
	}
	data, err := o.Engine.Tasks.Payload(ctx, t)
	if t.Traits().HoldsEvent {
		var stored event.Event
		unreadable := json.Unmarshal(data, &stored)
		if unreadable == nil { // A rejected delivery may be any bytes, which are then searched as they are.
			data = stored.Data
		}
	}
	data = asTyped(data)
	return strings.ToValidUTF8(string(data[:min(len(data), searchedBytes)]), ""), err
}

// asTyped returns JSON without its layout, and with its text as a person would type it.
// Publishers in .NET and Python write ë as \u00eb, and the first also escapes + and '.
func asTyped(data []byte) []byte {
	plain, err := jsontext.AppendFormat(nil, data, jsontext.PreserveRawStrings(false), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return data
	}
	return plain
}
