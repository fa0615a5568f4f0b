package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/bench/matrix/ledger"
	"github.com/onceward/onceward/brokers/brokertest"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
)

// nodeSetting makes this program run as the app.
const nodeSetting = "MATRIX_NODE"

// pace returns how much shorter back-offs and leases are, and the gap between sweeps
// over all nodes together. Short leases make the test harder: a sweep takes over commits
// and claims that a busy node is still working on. Azurite is slow enough for that
// to be most of them, and scans a whole table for each query of a sweep.
func (c cell) pace() (timeScale float64, sweepEvery time.Duration) {
	if c.store == onAzurite && c.writes > 1000 {
		return 10, 2 * time.Second
	}
	return 50, 500 * time.Millisecond
}

// rig is everything that one cell runs on. Cells share nothing.
type rig struct {
	cell
	settings map[string]string  // the app's
	direct   *services.Services // the app's storage, with no faults in the way
	app      devhost.App
	hosts    []*devhost.Host
	grid     *localgrid.Grid    // nil on another backbone
	broker   *brokertest.Server // nil unless one is the backbone
	postgres *pgserver.Server   // nil on another store

	topicDown             atomic.Bool
	turnedAway            atomic.Int64 // publishes that met a topic outage
	injected, lostReplies atomic.Int64
	lastLine              atomic.Pointer[string] // of the app's log
	closers               harness.Closers
}

func (r *rig) start(ctx context.Context) (err error) {
	r.app.Dir, err = r.closers.TempDir("onceward-matrix-")
	if err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{r.startStorage, r.startBackbone, r.startNodes} {
		err := step(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) startStorage(ctx context.Context) (err error) {
	r.settings = services.Embedded(r.app.Dir)
	var emulator *azurite.Server
	switch r.store {
	case onAzurite:
		emulator, err = azurite.Start(ctx, azurite.Options{})
		if err != nil {
			return err
		}
		r.closers.AddFunc(func() { _ = emulator.Stop() }) // an interrupt has already reached it
		r.settings = map[string]string{settings.Storage: emulator.ConnectionString()}
	case onPostgres:
		r.postgres, err = pgserver.Start(ctx, pgserver.Options{})
		if err != nil {
			return err
		}
		r.closers.Add(r.postgres.Stop)
		r.settings[settings.Store], err = r.postgres.CreateDatabase(ctx)
		if err != nil {
			return err
		}
	}
	r.direct, err = services.OpenStorage(settings.From(r.settings))
	if err != nil {
		return err
	}
	r.closers.Add(r.direct.Close)

	switch {
	case r.fault != storage:
	case emulator != nil:
		r.settings[settings.Storage] = r.flakyTables(emulator.Ports).ConnectionString()
	default:
		r.settings[settings.Store] = ledger.FlakyScheme + ":" + r.settings[settings.Store]
	}
	return nil
}

func (r *rig) startBackbone(ctx context.Context) (err error) {
	r.settings[settings.Backbone] = r.backbone
	switch r.backbone {
	case native:
	case eventGrid:
		timeScale, _ := r.pace()
		r.grid, err = localgrid.Open(localgrid.Options{DeadLetters: r.direct.Blobs, TimeScale: timeScale, Transport: r})
		if err != nil {
			return err
		}
		r.closers.Add(r.grid.Close)
		r.settings[settings.TopicEndpoint] = r.closers.Serve(r.topic)
		r.settings[settings.TopicKey] = dev.TopicKey
	default:
		r.broker, err = brokertest.Start(ctx, r.backbone)
		if err != nil {
			return err
		}
		r.closers.Add(r.broker.Close)
		maps.Copy(r.settings, r.broker.Settings())
	}
	return nil
}

func (r *rig) startNodes(ctx context.Context) (err error) {
	timeScale, sweepEvery := r.pace()
	maps.Copy(r.settings, map[string]string{nodeSetting: "1", "GOGC": "400", settings.LogLevel: "warn", settings.TimeScale: fmt.Sprint(timeScale)})
	if r.control {
		r.settings[ledger.ControlSetting] = "1"
	}
	// Nothing of the caller's environment reaches a node, so neither can its Azure settings.
	r.app, err = devhost.Self(ctx, r.app.Dir, r.settings)
	if err != nil {
		return err
	}
	r.closers.AddFunc(func() { devhost.CloseAll(r.hosts) })
	opts := devhost.Options{TimeScale: float64(manifest.LocalSweepInterval) / float64(sweepEvery) / float64(r.nodes), OnLine: r.readLine}
	var urls []string
	for node := range r.nodes {
		host, err := launch(ctx, func() (*devhost.Host, error) { return devhost.Start(ctx, r.app, opts) })
		if err != nil {
			return err
		}
		r.hosts = append(r.hosts, host)
		urls = append(urls, nodeURL(node))
	}
	if r.grid == nil {
		return nil
	}
	r.closers.AddFunc(r.grid.StopDelivering)
	return r.grid.Subscribe(ctx, localgrid.Subscriptions(r.app.Manifest, urls...)...)
}

// launch tries again if a node does not start: a connection can take the free port that it was given.
func launch[T any](ctx context.Context, start func() (T, error)) (T, error) {
	return backoff.Retry(ctx, start, backoff.WithMaxTries(3))
}

func (r *rig) readLine(l devhost.Line) {
	switch l.Text {
	case ledger.ErrLostReply.Error():
		r.count(ledger.ErrLostReply)
	case ledger.ErrDropped.Error():
		r.count(ledger.ErrDropped)
	default:
		r.lastLine.Store(&l.Text)
	}
}

// nodeURL names a node's host to RoundTrip. It is never dialled.
func nodeURL(node int) string { return "http://" + strconv.Itoa(node) }

// RoundTrip hands a request to a node's host, which is in this process. The host
// then speaks HTTP to the app's process.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	node, err := strconv.Atoi(req.URL.Host)
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Host = "ledger.test" // The instances of an app have one name, and a retry under another is not the same request.
	reply := httptest.NewRecorder()
	r.hosts[node].ServeHTTP(reply, req)
	return &http.Response{StatusCode: reply.Code, Body: io.NopCloser(reply.Body)}, nil
}
