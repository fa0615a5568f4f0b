package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
)

var oneBusinessKey = runtime.BusinessKey(func(input) string { return "k" })

func TestBusinessKeyHoldsAcrossPartitions(t *testing.T) {
	bubble(t, func(r *rig) {
		tails := r.commits(addOne, oneBusinessKey)
		p := r.start()
		p.deliver("e1", keyA)
		p.deliver("e2", `{"Key":"b"}`)
		want(r, "counts", [2]int{r.count("a"), r.count("b")}, [2]int{1, 0})
		want(r, "tails", tails.Load(), 1)
		want(r, "quarantined", len(p.jobs(layout.Quarantined)), 0)
	})
}

func TestLaterEventWaitsForTheFirstWithItsBusinessKey(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(addOne, oneBusinessKey)
		p := r.start()
		p.once(func(q request) bool { return isCommit(q) && q.partition.Key == "a" }, failBefore)
		want(r, "the first is acknowledged", p.send("e1", keyA), false)
		want(r, "the second is acknowledged", p.send("e2", `{"Key":"b"}`), false)
		p.deliver("e1", keyA)
		p.deliver("e2", `{"Key":"b"}`)
		want(r, "counts", [2]int{r.count("a"), r.count("b")}, [2]int{1, 0})
	})
}

func TestLaterEventIsNotRefusedWhereTheFirstWasApplied(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, in input) error {
			if takeFrom(ctx, in.Key) != nil {
				return addTo(ctx, "refused", "announce")
			}
			return nil
		}, oneBusinessKey)
		r.put("a", "free", 1)
		p := r.start()
		p.deliver("e1", keyA)
		p.deliver("e2", `{"Key":"b"}`)
		want(r, "outcomes", [2]int{r.count("a"), r.count("refused")}, [2]int{1, 0})
	})
}

func takeFrom(ctx context.Context, partition string) error {
	_, err := onceward.Commit(ctx, counters.Partition(partition), "take", func(tx *onceward.Tx) error {
		err := tx.Get("free", &counter{})
		if err != nil {
			return err
		}
		return addOne(tx)
	})
	return err
}

func TestEventWithABusinessKeyMayTakeItsPartitionsInAnyOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		order := strings.Fields("x y z")
		r.handle(receipt, func(ctx context.Context, _ input) error {
			defer slices.Reverse(order)
			for _, partition := range order {
				err := addTo(ctx, partition, "post")
				if err != nil {
					return err
				}
			}
			return nil
		}, oneBusinessKey)
		p := r.start()
		p.once(func(q request) bool { return isCommit(q) && q.partition.Key == "y" }, failBefore)
		want(r, "acknowledged", p.send("e1", keyA), false)
		p.deliver("e1", keyA)
		p.deliver("e2", keyA)
		want(r, "counts", [3]int{r.count("x"), r.count("y"), r.count("z")}, [3]int{1, 1, 1})
	})
}
