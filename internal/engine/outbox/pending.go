package outbox

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// blocksAtOnce is how many blocks of spares Pending looks into at once.
const blocksAtOnce = 32

// Pending yields the wake-ups of the entries that may not have been relayed. A limit above
// zero applies to each shard. A spare counts only if a run has stored an entry under it.
func (o *Outbox) Pending(ctx context.Context, shards []store.Partition, limit int) iter.Seq2[layout.Wakeup, error] {
	return func(yield func(layout.Wakeup, error) bool) {
		var blocks [][]layout.Wakeup // The keys of a block's spares are next to each other.
		for w, err := range o.firstOfEach(ctx, shards, limit) {
			last := len(blocks) - 1
			switch {
			case err != nil || !w.Spare:
				if !yield(w, err) {
					return
				}
			case last >= 0 && blockID(blocks[last][0]) == blockID(w):
				blocks[last] = append(blocks[last], w)
			default:
				blocks = append(blocks, []layout.Wakeup{w})
			}
		}
		var reads errgroup.Group
		reads.SetLimit(blocksAtOnce)
		for i := range blocks {
			reads.Go(func() (err error) {
				blocks[i], err = o.inUse(ctx, blocks[i])
				return err
			})
		}
		err := reads.Wait()
		for _, block := range blocks {
			for _, w := range block {
				if !yield(w, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(layout.Wakeup{}, err)
		}
	}
}

// firstOfEach yields up to limit ordinary wake-ups of each shard, and as many spares. It reads
// on past the other spares, because an entry that keeps failing is due later than all of them.
func (o *Outbox) firstOfEach(ctx context.Context, shards []store.Partition, limit int) iter.Seq2[layout.Wakeup, error] {
	return func(yield func(layout.Wakeup, error) bool) {
		for _, shard := range shards {
			ordinary := 0
			spares := 0
			for w, err := range o.wakeups.In(ctx, []store.Partition{shard}, time.Time{}, 0) {
				if w.Spare {
					spares++
				} else {
					ordinary++
				}
				if w.Spare && limit > 0 && spares > limit {
					continue
				}
				if !yield(w, err) {
					return
				}
				if limit > 0 && ordinary == limit {
					break
				}
			}
		}
	}
}

func blockID(spare layout.Wakeup) string { return spare.ID[:min(len(spare.ID), blockIDLength)] }

// inUse returns those of a block's spares that have an entry, as the ordinary wake-ups that they stand for.
func (o *Outbox) inUse(ctx context.Context, block []layout.Wakeup) (found []layout.Wakeup, _ error) {
	for row, err := range o.db.Range(ctx, block[0].Target(), layout.WithPrefix(layout.OutboxPrefix+blockID(block[0]), 0)) {
		if err != nil {
			return found, err
		}
		for _, w := range block {
			if w.ID != strings.TrimPrefix(row.Key, layout.OutboxPrefix) {
				continue
			}
			e := &Entry{wakeup: w}
			stored, err := o.read(ctx, e, row)
			if stored {
				found = append(found, e.wakeup)
			} else if err != nil && !errors.Is(err, store.ErrNotFound) { // Its parts go once it is relayed.
				return found, err
			}
		}
	}
	return found, nil
}
