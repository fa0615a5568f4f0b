// Package hold keeps a stored message from being overtaken by the later messages of its key.
//
// A hold is one row for the key, and one numbered row for each stored message that has yet to
// end. They share a partition, so the key's row comes with the first message and goes with the
// last. A message takes its place before it is stored, and it is stored before it is
// acknowledged. So whichever instance gets the key's next message finds the hold.
package hold

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// page is how many holds one request reads.
	page = 1000
	// mostInABatch is more than the places that one delivery takes.
	mostInABatch = 20_000
	// maxTries bounds how often a hold is written while others change it first.
	maxTries = 12
)

// Holds is an app's holds.
type Holds struct{ db *db.DB }

// In returns the holds of the app that has the database.
func In(database *db.DB) Holds { return Holds{database} }

// Found is the holds that a search has found.
type Found struct {
	None bool // the function is known to have no hold at all
	ids  map[string]bool
}

// Has reports whether a hold that was looked for exists.
func (f Found) Has(id string) bool { return f.ids[id] }

// Among finds which of one function's holds exist. It makes one request, and
// another for each thousand holds whose ids lie between those.
func (h Holds) Among(ctx context.Context, ids []string) (Found, error) {
	found, _, err := h.search(ctx, ids)
	return found, err
}

// Survey is Among, but also finds whether the function has no hold at all. There must be at least one id.
func (h Holds) Survey(ctx context.Context, ids []string) (Found, error) {
	lowest, highest := layout.HoldBounds(ids[0])
	found, rows, err := h.search(ctx, append([]string{lowest, highest}, ids...))
	found.None = err == nil && rows == 0
	return found, err
}

// search also returns how many rows it has read.
func (h Holds) search(ctx context.Context, ids []string) (_ Found, rows int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	held := map[string]bool{}
	wanted := slices.Sorted(slices.Values(ids))
	for len(wanted) > 0 {
		home := h.db.Table.HomeOfHold(wanted[0])
		span := store.Range{From: layout.HoldPrefix + wanted[0], To: layout.HoldPrefix + wanted[len(wanted)-1] + layout.KeyCeiling, Limit: page}
		found := 0
		for row, err := range h.db.Range(ctx, home, span) {
			if err != nil {
				return Found{}, rows, fmt.Errorf("read which keys are held: %w", err)
			}
			found++
			id := strings.TrimPrefix(row.Key, layout.HoldPrefix)
			for len(wanted) > 0 && wanted[0] <= id {
				held[wanted[0]] = wanted[0] == id
				wanted = wanted[1:]
			}
		}
		rows += found
		if found < page {
			break
		}
	}
	return Found{ids: held}, rows, nil
}

// Append gives the tasks the next places in the hold on a function's key, which it makes if there
// is none. A task may come to have two places. The later one is passed over, like any that has ended.
func (h Holds) Append(ctx context.Context, call work.Call, fn *work.Function, key string, taskIDs []string) error {
	for some := range slices.Chunk(taskIDs, store.MaxBatchOps-1) {
		err := h.append(ctx, call, fn, key, some)
		for tries := 1; db.IsConflict(err) && tries < maxTries; tries++ {
			err = h.append(ctx, call, fn, key, some)
		}
		if err != nil {
			return fmt.Errorf("hold the message's key: %w", err)
		}
	}
	return nil
}

func (h Holds) append(ctx context.Context, call work.Call, fn *work.Function, key string, taskIDs []string) error {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	id := layout.HoldID(fn.Lineage(), key)
	hold, version, err := h.read(ctx, id)
	if err != nil {
		return err
	}
	own := store.Op{Action: store.Replace, Key: layout.HoldPrefix + id, Version: version}
	if version == "" {
		own.Action = store.Insert
		hold = layout.Hold{Function: fn.Name, Key: layout.Clip(key), Since: time.Now()}
	}
	var ops []store.Op
	for _, taskID := range taskIDs {
		place := layout.HeldMessage{TaskID: taskID, Invocation: layout.Clip(call.ID), Number: hold.Next, At: time.Now()}
		ops = append(ops, store.Op{Action: store.Insert, Key: layout.HeldKey(id, place.Number), Columns: layout.Encode(&place)})
		hold.Next++
	}
	own.Columns = layout.Encode(&hold)
	return h.db.Writes.Write(ctx, h.db.Table.HomeOfHold(id), append(ops, own)...)
}

// read returns a hold's own row. If there is none, it has no version.
func (h Holds) read(ctx context.Context, id string) (layout.Hold, store.Version, error) {
	row, err := h.db.Get(ctx, h.db.Table.HomeOfHold(id), layout.HoldPrefix+id)
	if errors.Is(err, store.ErrNotFound) {
		return layout.Hold{}, "", nil
	}
	if err != nil {
		return layout.Hold{}, "", err
	}
	hold, err := layout.Decode[layout.Hold](row)
	return hold, row.Version, err
}

// Front is the first place in a hold.
type Front struct {
	layout.HeldMessage

	id       string
	version  store.Version
	followed bool // there was a place behind it
}

// Front returns a hold's first place, or nil if the key is not held.
func (h Holds) Front(ctx context.Context, id string) (*Front, error) {
	var front *Front
	for row, err := range h.db.Range(ctx, h.db.Table.HomeOfHold(id), layout.WithPrefix(layout.HeldPrefix+id, 2)) {
		if err != nil {
			return nil, fmt.Errorf("read the hold on a key: %w", err)
		}
		if front != nil {
			front.followed = true
			break
		}
		place, err := layout.Decode[layout.HeldMessage](row)
		if err != nil {
			return nil, err
		}
		front = &Front{HeldMessage: place, id: id, version: row.Version}
	}
	return front, nil
}

// Behind yields the places that follow a hold's first, as far as one batch could reach.
func (h Holds) Behind(ctx context.Context, front *Front) iter.Seq2[layout.HeldMessage, error] {
	rest := layout.WithPrefix(layout.HeldPrefix+front.id, mostInABatch)
	rest.From = layout.HeldKey(front.id, front.Number+1)
	return layout.Records[layout.HeldMessage](h.db.Range(ctx, h.db.Table.HomeOfHold(front.id), rest))
}

// Remove takes the first place out of its hold, and ends the hold if that was the last.
// It does nothing if the hold has changed in the meantime, so the caller must look again.
func (h Holds) Remove(ctx context.Context, front *Front) error {
	ops := []store.Op{{Action: store.Delete, Key: layout.HeldKey(front.id, front.Number), Version: front.version}}
	if !front.followed {
		hold, version, err := h.read(ctx, front.id)
		if err != nil {
			return err
		}
		if hold.Next == front.Number+1 {
			ops = append(ops, store.Op{Action: store.Delete, Key: layout.HoldPrefix + front.id, Version: version})
		}
	}
	return db.UnlessConflict(h.db.Writes.Write(ctx, h.db.Table.HomeOfHold(front.id), ops...))
}

// Key is a key that is held.
type Key struct {
	layout.Hold
	ID string
}

// All yields the keys that are held. A limit above zero applies to each shard.
func (h Holds) All(ctx context.Context, limit int) iter.Seq2[Key, error] {
	return func(yield func(Key, error) bool) {
		for _, shard := range h.db.Table.Shards(layout.Holds) {
			for row, err := range h.db.Range(ctx, shard, layout.WithPrefix(layout.HoldPrefix, limit)) {
				key := Key{ID: strings.TrimPrefix(row.Key, layout.HoldPrefix)}
				if err == nil {
					key.Hold, err = layout.Decode[layout.Hold](row)
				}
				if !yield(key, err) {
					return
				}
			}
		}
	}
}
