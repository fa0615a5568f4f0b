package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// Signals returns up to limit of the signals in a task's mailbox, in the order in which they came.
func Signals(ctx context.Context, e *engine.Engine, t layout.Task, limit int) ([]layout.Message, error) {
	if !t.MayHaveSignals() {
		return nil, nil
	}
	rows, err := seq.Collect(e.DB.Range(ctx, t.Ref.Partition, layout.WithPrefix(t.InboxPrefix(), limit)))
	if err != nil {
		return nil, fmt.Errorf("read the signals of %s: %w", t.Ref, err)
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return layout.SignalNumber(a.Key) - layout.SignalNumber(b.Key) })
	messages := make([]layout.Message, len(rows))
	for i, row := range rows {
		messages[i], err = layout.LoadMessage(ctx, e.DB, t.Ref.Partition, row)
		if err != nil {
			return nil, fmt.Errorf("read a signal of %s: %w", t.Ref, err)
		}
	}
	return messages, nil
}
