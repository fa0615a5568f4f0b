package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/hold"
)

const (
	// namedKeys is how many held keys a status names.
	namedKeys = 10
	// tidyPage is how many holds of a shard are tidied at a time.
	tidyPage = 50
)

// HeldKey is a key whose messages wait behind one that is stored.
type HeldKey struct {
	Function string    `json:"function"`
	Key      string    `json:"key"`
	Since    time.Time `json:"since"`
	// First is the id of the stored message that the rest wait for.
	First string `json:"first"`
}

// countHolds counts the held keys, and names those that have been held longest.
func countHolds(ctx context.Context, holds hold.Holds, limit int, st *Status) error {
	var oldest []hold.Key
	for key, err := range holds.All(ctx, limit) {
		if err != nil {
			return err
		}
		st.Holds++
		oldest = append(oldest, key)
		slices.SortStableFunc(oldest, func(a, b hold.Key) int { return a.Since.Compare(b.Since) })
		oldest = oldest[:min(len(oldest), namedKeys)]
	}
	for _, key := range oldest {
		first, err := holds.FirstID(ctx, key.ID)
		if err != nil {
			return err
		}
		if first != "" {
			st.HeldKeys = append(st.HeldKeys, HeldKey{Function: key.Function, Key: key.Key, Since: key.Since.UTC(), First: first})
		}
	}
	return nil
}

// tidiesHoldsAt is true for one minute in ten.
func tidiesHoldsAt(t time.Time) bool { return t.Minute()%10 == 9 }

// tidyHolds ends the holds that a process left behind with no unfinished message in them. Nothing
// waits for that, since a key's next message does the same, but a status would go on showing them.
func (s *Sweeper) tidyHolds(ctx context.Context) error {
	for key, err := range hold.In(s.db).All(ctx, tidyPage) {
		if err == nil {
			_, err = s.tasks.FirstHeld(ctx, key.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
