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
	// maxTries bounds how often a hold is written while others change it first.
	maxTries = 12
)

// Holds is an app's holds.
type Holds struct{ db *db.DB }

// In returns the holds of the app that has the database.
func In(database *db.DB) Holds { return Holds{database} }

// Among returns which of one function's holds exist, by id. It makes one request, and
// another for each thousand holds whose ids lie between those.
func (h Holds) Among(ctx context.Context, ids []string) (map[string]bool, error) {
	held, _, err := h.search(ctx, ids)
	return held, err
}

// Survey is Among, but also reports whether the function has no hold at all. There must be at least one id.
func (h Holds) Survey(ctx context.Context, ids []string) (held map[string]bool, none bool, err error) {
	lowest, highest := bounds(ids[0])
	held, rows, err := h.search(ctx, append([]string{lowest, highest}, ids...))
	return held, err == nil && rows == 0, err
}

// search also returns how many rows it has read.
func (h Holds) search(ctx context.Context, ids []string) (held map[string]bool, rows int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	held = map[string]bool{}
	wanted := slices.Sorted(slices.Values(ids))
	for len(wanted) > 0 {
		home := h.home(wanted[0])
		span := store.Range{From: headPrefix + wanted[0], To: headPrefix + wanted[len(wanted)-1] + layout.KeyCeiling, Limit: page}
		found := 0
		for row, err := range h.db.Range(ctx, home, span) {
			if err != nil {
				return nil, rows, fmt.Errorf("read which keys are held: %w", err)
			}
			found++
			id := strings.TrimPrefix(row.Key, headPrefix)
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
	return held, rows, nil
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
	id := ID(fn.Lineage(), key)
	hold, version, err := h.read(ctx, id)
	if err != nil {
		return err
	}
	if version == "" {
		hold = head{Function: fn.Name, Key: layout.Clip(key), Since: time.Now()}
	}
	var ops []store.Op
	for _, taskID := range taskIDs {
		taken := place{TaskID: taskID, Invocation: layout.Clip(call.ID), Number: hold.Next, At: time.Now()}
		ops = append(ops, store.Op{Action: store.Insert, Key: placeKey(id, taken.Number), Columns: layout.Encode(&taken)})
		hold.Next++
	}
	own := db.PutOver(version, headPrefix+id, layout.Encode(&hold))
	return h.db.Writes.Write(ctx, h.home(id), append(ops, own)...)
}

// read returns a hold's own row. If there is none, it has no version.
func (h Holds) read(ctx context.Context, id string) (head, store.Version, error) {
	row, err := h.db.Get(ctx, h.home(id), headPrefix+id)
	if errors.Is(err, store.ErrNotFound) {
		return head{}, "", nil
	}
	if err != nil {
		return head{}, "", err
	}
	hold, err := layout.Decode[head](row)
	return hold, row.Version, err
}

// Key is a key that is held.
type Key struct {
	ID       string
	Function string
	Key      string
	Since    time.Time
}

// All yields the keys that are held. A limit above zero applies to each shard.
func (h Holds) All(ctx context.Context, limit int) iter.Seq2[Key, error] {
	return func(yield func(Key, error) bool) {
		for _, shard := range h.db.Table.Shards(shards) {
			for row, err := range h.db.Range(ctx, shard, layout.WithPrefix(headPrefix, limit)) {
				var hold head
				if err == nil {
					hold, err = layout.Decode[head](row)
				}
				key := Key{ID: strings.TrimPrefix(row.Key, headPrefix), Function: hold.Function, Key: hold.Key, Since: hold.Since}
				if !yield(key, err) {
					return
				}
			}
		}
	}
}
