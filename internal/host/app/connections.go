package app

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxConnections is twice the requests that may run, so that there are always some to close.
	maxConnections = 4096
	// Past crowded, a connection is closed after its answer, which makes room without surprising its client.
	crowded = 3072
	// connectionGrace is how long a connection has to bring a whole request, when its place is
	// needed. In a flood the host can take seconds between opening a connection and using it.
	connectionGrace = 6 * time.Second
	// stopGrace is the same for a process that has been asked to stop.
	stopGrace = 2 * time.Second
	graceStep = 10 * time.Millisecond
)

// connections bounds a server's connections, each of which costs a goroutine and two buffers.
// Merely refusing to accept more would let idle ones shut out the sweep.
type connections struct {
	open atomic.Int64
	// all maps each net.Conn to its *connection.
	all sync.Map

	// stale holds what closeWaiting last found, and has not come to.
	stale []*connection
	// mu guards stale.
	mu sync.Mutex
}

// connection is one of them. Requests touch only this, so that they share no lock.
type connection struct {
	net.Conn
	// waitingSince is when it became idle, or began a request that has not all come. It is nil while an answer is made.
	waitingSince atomic.Pointer[time.Time]
}

type connectionKey struct{}

// accept makes room for a new connection. The server accepts no other meanwhile.
func (cs *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	for !cs.closeWaiting(maxConnections-1, connectionGrace) {
		time.Sleep(graceStep)
	}
	c := &connection{Conn: conn}
	c.wait()
	cs.all.Store(conn, c)
	cs.open.Add(1)
	return context.WithValue(ctx, connectionKey{}, c)
}

func (cs *connections) track(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		cs.forget(conn)
	}
}

func (cs *connections) forget(conn net.Conn) {
	_, found := cs.all.LoadAndDelete(conn)
	if found {
		cs.open.Add(-1)
	}
}

// around returns a handler that keeps each request's connection up to date.
func (cs *connections) around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connectionKey{}).(*connection)
		c.wait()
		defer c.wait()
		if cs.open.Load() > crowded {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

func (c *connection) wait() { c.waitingSince.Store(new(time.Now())) }

// waited returns how long the connection has been waiting, which is zero while an answer is made.
func (c *connection) waited() time.Duration {
	since := c.waitingSince.Load()
	if since != nil {
		return time.Since(*since)
	}
	return 0
}

// startAnswer says that no more of a request is awaited, so its connection must be left open for the answer.
func startAnswer(ctx context.Context) {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if ok {
		c.waitingSince.Store(nil)
	}
}

// closeWaiting closes connections that have had their grace, until no more than
// keep are open. It reports whether it got that far.
func (cs *connections) closeWaiting(keep int64, grace time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for cs.open.Load() > keep {
		if len(cs.stale) == 0 {
			cs.findStale(grace)
			if len(cs.stale) == 0 {
				return false
			}
		}
		last := len(cs.stale) - 1
		c := cs.stale[last]
		if c.waited() >= grace {
			_ = c.Close() // Its goroutine finds out, and ends.
			cs.forget(c.Conn)
		}
		cs.stale = slices.Delete(cs.stale, last, last+1)
	}
	return true
}

func (cs *connections) findStale(grace time.Duration) {
	for _, c := range cs.all.Range {
		c := c.(*connection)
		if c.waited() >= grace {
			cs.stale = append(cs.stale, c)
		}
	}
}
