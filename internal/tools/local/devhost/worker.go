package devhost

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/tools/local/child"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

const (
	startTimeout = 30 * time.Second // the real host's
	drainTimeout = 5 * time.Second
)

var errNotRunning = errors.New("the app is not running")

// worker keeps one build of the app running, and fires its timers and queue triggers.
type worker struct {
	host   *Host
	app    App
	router *front.Router

	process atomic.Pointer[process]
	stop    context.CancelFunc
	stopped <-chan struct{}
	running sync.WaitGroup
	serving sync.RWMutex // read-locked by each request
}

// process is one run of the binary, listening at addr.
type process struct {
	*child.Process
	addr     string
	killed   atomic.Bool   // on purpose
	replaced chan struct{} // closed when the next one is listening
}

func (p *process) kill() {
	p.killed.Store(true)
	p.Kill()
}

func startWorker(ctx context.Context, h *Host, app App) (*worker, error) {
	router, err := front.For(app.Manifest.Functions)
	if err != nil {
		return nil, err
	}
	w := &worker{host: h, app: app, router: router}
	triggers, err := w.triggers()
	if err != nil {
		return nil, err
	}
	p, err := w.launch(ctx)
	if err != nil {
		return nil, err
	}
	w.process.Store(p)
	ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	w.stopped = ctx.Done()
	for _, run := range append(triggers, w.supervise) {
		w.running.Go(func() { run(ctx) })
	}
	return w, nil
}

// awaitRequests waits for the requests that were routed to this build, so that they reach it before it
// stops listening.
func (w *worker) awaitRequests() {
	idle := make(chan struct{})
	go func() {
		w.serving.Lock()
		defer w.serving.Unlock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(drainTimeout):
	}
}

func (w *worker) close() {
	w.stop()
	w.running.Wait()
}

// supervise restarts the app whenever it ends. It does so at once, unless the app keeps ending within
// a second of its start.
func (w *worker) supervise(ctx context.Context) {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval = 50 * time.Millisecond
	pace.MaxInterval = 5 * time.Second
	for p := w.process.Load(); ; {
		started := time.Now()
		select {
		case <-ctx.Done():
			p.Stop(drainTimeout)
			return
		case <-p.Done():
		}
		asked := p.ExitCode() == wire.ExitRestart
		if asked {
			w.host.opts.Logf("the app asked to be replaced; restarting it")
		} else {
			w.host.opts.Logf("the app ended (%s); restarting it", p.Status())
		}
		if asked || p.killed.Load() || time.Since(started) > time.Second {
			pace.Reset()
		} else if harness.Sleep(ctx, pace.NextBackOff()) != nil {
			return
		}
		next, err := w.launch(ctx)
		for ; err != nil; next, err = w.launch(ctx) {
			if ctx.Err() == nil {
				w.host.opts.Logf("%v", err)
			}
			if harness.Sleep(ctx, pace.NextBackOff()) != nil {
				return
			}
		}
		w.process.Store(next)
		close(p.replaced)
		p = next
	}
}

// live returns the process if it is running.
func (w *worker) live() *process {
	p := w.process.Load()
	select {
	case <-p.Done():
		return nil
	default:
		return p
	}
}

// await returns the running process, waiting out a restart.
func (w *worker) await(ctx context.Context) (*process, error) {
	for {
		p := w.process.Load()
		if p == w.live() {
			return p, nil
		}
		select {
		case <-p.replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.stopped:
			return nil, errNotRunning
		case <-time.After(startTimeout):
			return nil, errNotRunning
		}
	}
}
