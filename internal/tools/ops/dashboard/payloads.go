package dashboard

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	// startBytes is how much of every task's data is kept, to be shown and searched.
	startBytes = 1000
	// restBytes is how much more one reading keeps for searching, among all of its tasks.
	restBytes   = 32 << 20
	readsAtOnce = 32
)

// payload is what is kept of a task's data.
type payload struct {
	start    string
	searched string // in lower case
	cut      bool   // there was no room for all of it, so only its start is searched
}

// room is the memory that a reading has used of restBytes.
type room struct{ used atomic.Int64 }

// keep returns the payload for some data, which is whole if there is room.
func (r *room) keep(data []byte) payload {
	start := strings.ToValidUTF8(string(data[:min(len(data), startBytes)]), "")
	if len(data) <= startBytes {
		return payload{start: start, searched: strings.ToLower(start)}
	}
	used := r.used.Add(int64(len(data)))
	if used > restBytes {
		return payload{start: start, searched: strings.ToLower(start), cut: true}
	}
	return payload{start: start, searched: strings.ToLower(string(data))}
}

// payloads is the data of the tasks that wait for a person. The list of those
// has none, so it costs a read for each task, and only a search asks for it.
type payloads struct {
	all   []listedPayload
	place map[string]int // of each, by its task's id
}

// of returns a task's payload, and false if there is none.
func (ps *payloads) of(id string) (listedPayload, bool) {
	i, known := ps.place[id]
	if !known {
		return listedPayload{}, false
	}
	return ps.all[i], true
}

type listedPayload struct {
	payload
	id         string
	generation string // of the task when it was read
}

// readPayloads reads only what the last reading lacks.
func (d *dashboard) readPayloads(ctx context.Context, work *meter) (*payloads, error) {
	o := d.meteredOperator(work, manifest.Manifest{})
	earlier := cmp.Or(d.payloads.latest(), &payloads{})
	read := &payloads{place: make(map[string]int, len(earlier.all))}
	var kept room
	for _, p := range earlier.all {
		kept.used.Add(int64(len(p.searched) - len(p.start)))
	}
	var mu sync.Mutex
	add := func(p listedPayload) {
		mu.Lock()
		defer mu.Unlock()
		read.place[p.id] = len(read.all)
		read.all = append(read.all, p)
	}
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
		id := operator.RowOf(t).ID
		p, known := earlier.of(id)
		// An effect may have had no data only because its event was not stored yet.
		if known && p.generation == t.Generation && (p.start != "" || !t.Traits().Passive) {
			add(p)
			continue
		}
		reads.Go(func() error {
			data, err := listedData(ctx, o, t)
			if err == nil {
				add(listedPayload{payload: kept.keep(data), id: id, generation: t.Generation})
			}
			return err
		})
	}
	return read, reads.Wait()
}

// listedData reads the data of a task on the attention list. That of an effect is its work's.
func listedData(ctx context.Context, o *operator.Operator, listed layout.Task) ([]byte, error) {
	ref := listed.Ref
	if listed.Traits().Passive {
		if listed.Parent == "" {
			return nil, nil
		}
		ref = o.Engine.DB.Table.ParseRef(listed.Parent)
	}
	t, err := o.Engine.Tasks.Load(ctx, ref)
	if err != nil {
		return nil, err
	}
	return dataOf(ctx, o, t)
}

// dataOf returns a job's payload, or a stored event's data.
func dataOf(ctx context.Context, o *operator.Operator, t layout.Task) ([]byte, error) {
	if !t.Exists() || t.Traits().Passive {
		return nil, nil
	}
	data, err := o.Engine.Tasks.Payload(ctx, t)
	if t.Traits().HoldsEvent {
		var stored event.Event
		unreadable := json.Unmarshal(data, &stored)
		if unreadable == nil { // A rejected delivery may be any bytes, which are then searched as they are.
			data = stored.Data
		}
	}
	return asTyped(data), err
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
