package main

import (
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"time"

	"github.com/onceward/onceward/bench/matrix/ledger"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

// inject spreads the cell's faults over its writes, and returns when all have
// happened. The load goes on until then, so none can fall on an idle system.
func (r *rig) inject(ctx context.Context, l *load) error {
	if r.fault == storage { // Storage faults happen at random throughout the cell, so just wait for enough.
		return until(ctx, func() bool { return r.lostReplies.Load() >= int64(r.faults) })
	}
	gap := max(r.writes/(r.faults+1), 20)
	for turn := 0; r.injected.Load() < int64(r.faults); turn++ {
		due := gap*(turn+1) - gap/2 + rand.N(gap)
		err := l.await(ctx, max(due-l.acknowledged(), gap/4))
		if err != nil {
			return err
		}
		happened, err := r.strike(ctx, l, turn)
		if err != nil {
			return err
		}
		if happened {
			r.injected.Add(1)
		}
	}
	return nil
}

func (r *rig) strike(ctx context.Context, l *load, turn int) (happened bool, err error) {
	switch r.fault {
	case kill:
		time.Sleep(rand.N(20 * time.Millisecond)) // Otherwise the kill would always come just after a reply.
		return r.hosts[rand.N(r.nodes)].Kill(), nil
	case rolling:
		return launch(ctx, func() (bool, error) { return true, r.hosts[turn%r.nodes].Replace(ctx, r.app) })
	case restart:
		return true, r.postgres.Restart(ctx)
	}
	// An outage lasts for a tenth of the writes, which must succeed in spite of it.
	if r.broker != nil {
		r.broker.Stop()
		return true, errors.Join(l.await(ctx, r.writes/10), r.broker.Restart(ctx))
	}
	before := r.turnedAway.Load()
	r.topicDown.Store(true)
	defer r.topicDown.Store(false)
	err = l.await(ctx, r.writes/10)
	return r.turnedAway.Load() > before, err
}

// topic is the publish API, with its outages.
func (r *rig) topic(w http.ResponseWriter, req *http.Request) {
	if r.topicDown.Load() {
		r.turnedAway.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	r.grid.ServeHTTP(w, req)
}

// flakyTables puts a proxy in front of Azurite's tables, so that the faults meet the SDK's own retries.
func (r *rig) flakyTables(ports azurite.Ports) azurite.Ports {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + strconv.Itoa(ports.Table)})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Second}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	address, _ := url.Parse(r.closers.Serve(func(w http.ResponseWriter, req *http.Request) {
		mishap := ledger.Mishap(req.Method != http.MethodGet)
		switch {
		case mishap == nil:
			proxy.ServeHTTP(w, req)
		case errors.Is(mishap, ledger.ErrLostReply):
			proxy.ServeHTTP(httptest.NewRecorder(), req)
			r.count(mishap)
			panic(http.ErrAbortHandler) // cuts the connection
		default:
			r.count(mishap)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	ports.Table, _ = strconv.Atoi(address.Port())
	return ports
}

func (r *rig) count(mishap error) {
	r.injected.Add(1)
	if errors.Is(mishap, ledger.ErrLostReply) {
		r.lostReplies.Add(1)
	}
}

// until polls done for as long as ctx lasts.
func until(ctx context.Context, done func() bool) error {
	return harness.Until(ctx, 10*time.Millisecond, func() (bool, error) { return done(), nil })
}
