package sweep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Abandoned is the handlers, on every instance, that are still running after their deadlines.
type Abandoned struct {
	// Handlers counts the abandoned handlers, by function.
	Handlers map[string]int
	// Lasting means that an instance has had some for longer than Patience.
	Lasting bool
	// Full means that an instance is full of them, or was until it was replaced just now.
	Full bool

	// obsolete holds the deletes of reports whose processes have gone.
	obsolete []store.Op
}

// Count is how many there are.
func (a Abandoned) Count() (n int) {
	for _, count := range a.Handlers {
		n += count
	}
	return n
}

// String names their functions.
func (a Abandoned) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a.Handlers)) {
		parts = append(parts, fmt.Sprint(name, " ", a.Handlers[name]))
	}
	return strings.Join(parts, ", ")
}

// add counts one instance's report.
func (a *Abandoned) add(row store.Row) {
	report, err := layout.Decode[layout.Abandoned](row)
	if err != nil {
		return // It is another build's.
	}
	if time.Now().After(report.Until) {
		a.obsolete = append(a.obsolete, store.Op{Action: store.Delete, Key: row.Key})
		return
	}
	if a.Handlers == nil {
		a.Handlers = map[string]int{}
	}
	for name, count := range report.Handlers {
		a.Handlers[name] += count
	}
	a.Lasting = a.Lasting || time.Since(report.Since) > Patience
	a.Full = a.Full || report.Full
}

// dropObsolete deletes the reports whose processes have stopped reporting.
func (s *Sweeper) dropObsolete(ctx context.Context, all Abandoned) {
	for _, op := range all.obsolete {
		_ = s.db.Writes.Write(ctx, s.db.Table.Control(), op) // The next status line tries again.
	}
}
