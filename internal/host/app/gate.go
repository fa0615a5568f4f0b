package app

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/host/route"
	"github.com/onceward/onceward/internal/host/wire"
)

// gate stops new work while a process that is to be replaced finishes what it has.
//
// The host holds invocations back only once the process has exited. Until then a closed port, or
// any quick refusal, would fail each delivery of a message at once, until it had none left.
// So a trigger's request waits here for the exit, which costs it one delivery.
type gate struct {
	inside atomic.Int64
	shut   atomic.Bool
	// ended is closed once the server has dropped its connections.
	ended <-chan struct{}
}

func (g *gate) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.inside.Add(1) // This comes before the check, so that drain misses nobody.
		if !g.shut.Load() {
			defer g.inside.Add(-1)
			next.ServeHTTP(w, r)
			return
		}
		g.inside.Add(-1)
		if r.Method == http.MethodPost && !route.IsUnder(r.URL.Path) {
			<-g.ended
		}
		w.Header().Set("Retry-After", "1")
		wire.Fail(w, http.StatusServiceUnavailable, "the instance is being replaced; try again")
	})
}

// drain shuts the gate, and waits for the requests that are inside.
func (g *gate) drain(ctx context.Context) error {
	g.shut.Store(true)
	for {
		empty := g.inside.Load() == 0
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(graceStep): // The last answer is sent just after its handler has returned.
		}
		if empty {
			return nil
		}
	}
}
