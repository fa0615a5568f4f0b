package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// rig is an app, a store and a topic, on which a test starts processes and
// steers each of their requests. Interleavings that are rare in production are
// exact here.
type rig struct {
	*testing.T
	app    *runtime.App
	store  store.Store
	table  string
	build  string
	native bool
	mirror bool // adds a second backbone, "mirror"

	mu      sync.Mutex
	topics  map[string][]event.Event
	console bytes.Buffer
	live    []string // broadcasts
}

// bubble runs a test on the memory store, with a fake clock.
func bubble(t *testing.T, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, memory.New())) })
}

func newRig(t *testing.T, s store.Store) *rig {
	return &rig{T: t, app: runtime.New(), store: s, topics: map[string][]event.Event{}}
}

// Write is the console.
func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.console.Write(p)
}

// logged counts the lines, in replies and on the console, that hold the text.
func (r *rig) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(strings.ReplaceAll(r.console.String(), `\"`, `"`), text)
}

// published returns what a backbone has confirmed, without job-due events.
func (r *rig) published(backbone string) []event.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.topics[backbone]), isJobDue)
}

func isJobDue(ev event.Event) bool { return ev.Type == "onceward.job.due" }

// takeJobDue removes the job-due events from the topic.
func (r *rig) takeJobDue() (due []event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ev := range r.topics["eventgrid"] {
		if isJobDue(ev) {
			due = append(due, ev)
		}
	}
	r.topics["eventgrid"] = slices.DeleteFunc(r.topics["eventgrid"], isJobDue)
	return due
}

// keys returns the stored row keys with a prefix, across the memory store.
func (r *rig) keys(prefix string) (keys []string) {
	for _, p := range r.store.(*memory.Store).Partitions() {
		for row, err := range r.store.Range(r.Context(), p, store.Range{}) {
			r.must(err)
			if strings.HasPrefix(row.Key, prefix) && !strings.HasPrefix(p.Key, "expiry") {
				keys = append(keys, row.Key)
			}
		}
	}
	return keys
}

// count reads the counter that the test handlers add to.
func (r *rig) count(key string) int {
	row, err := r.store.Get(r.Context(), store.Partition{Table: string(counters), Key: key}, "counter")
	if !errors.Is(err, store.ErrNotFound) {
		r.must(err)
	}
	return int(row.Columns["N"].Int())
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func want[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Fatalf("%s: got %v, want %v\n%.6000s", what, got, want, r.console.String())
	}
}

// request is one call to the store or to a backbone.
type request struct {
	partition store.Partition
	read      string // the key of a Get, or the start of a Range
	ops       []store.Op
	backbone  string
	events    []event.Event
}

func (q request) has(action store.Action, prefix string) bool {
	return slices.ContainsFunc(q.ops, func(op store.Op) bool { return op.Action == action && strings.HasPrefix(op.Key, prefix) })
}

func (q request) setsJob(state layout.State) bool {
	return slices.ContainsFunc(q.ops, func(op store.Op) bool {
		return strings.HasPrefix(op.Key, "!ow:j:") && op.Columns["state"].Text() == string(state)
	})
}

func isCommit(q request) bool    { return q.has(store.Insert, "!ow:r:") }
func isTombstone(q request) bool { return q.has(store.Insert, "!ow:o:") && !isCommit(q) }
func isClaim(q request) bool     { return q.setsJob(layout.Claimed) }
func isPublish(q request) bool   { return q.backbone != "" }
func isWakeup(q request) bool    { return q.has(store.Upsert, "w|") && q.partition.Key != "expiry-0" }

// A fault stands between a process and one request, which do makes.
type fault func(q request, do func() error) error

var errInjected = errors.New("injected failure")

func failBefore(request, func() error) error { return errInjected }

func loseReply(_ request, do func() error) error {
	_ = do()
	return errInjected
}

// sdkRetry is a client that loses the reply and sends the request again.
func sdkRetry(_ request, do func() error) error {
	_ = do()
	return do()
}

// process is one running instance of the app.
type process struct {
	*rig
	in       *inprocess.Instance
	dead     atomic.Bool
	requests atomic.Int64
	faults   atomic.Pointer[fault]
}

func (r *rig) start() *process {
	r.Helper()
	p := &process{rig: r}
	on := &services.Services{Store: p, Table: r.table, Build: r.build, Native: r.native, Broadcaster: p, Publishers: map[string]event.Publisher{}}
	if !r.native {
		on.Publishers["eventgrid"] = backbone{p, "eventgrid"}
	}
	if r.mirror {
		on.Publishers["mirror"] = backbone{p, "mirror"}
	}
	if db, ok := r.store.(store.SQL); ok {
		on.Store = db
	}
	var err error
	p.in, err = inprocess.Start(r.app, on, r, r, zapcore.InfoLevel)
	r.must(err)
	r.Cleanup(func() { r.must(p.in.Close(context.Background())) })
	return p
}

// always applies a fault to every request that matches, in place of any other.
func (p *process) always(match func(request) bool, f fault) {
	matching := fault(func(q request, do func() error) error {
		if match(q) {
			return f(q, do)
		}
		return do()
	})
	p.faults.Store(&matching)
}

// once applies a fault to the next request that matches. The test fails if none does.
func (p *process) once(match func(request) bool, f fault) {
	var struck atomic.Bool
	p.always(func(q request) bool { return match(q) && struck.CompareAndSwap(false, true) }, f)
	p.Cleanup(func() {
		if !struck.Load() {
			p.Error("the fault never struck")
		}
	})
}

func (p *process) mend() { p.faults.Store(nil) }

func (p *process) dieBefore(request, func() error) error {
	p.dead.Store(true)
	return errInjected
}

func (p *process) dieAfter(q request, do func() error) error {
	_ = do()
	return p.dieBefore(q, do)
}

// gate holds the next matching request until open is called.
func (p *process) gate(match func(request) bool) (open func()) {
	opened := make(chan struct{})
	p.once(match, func(_ request, do func() error) error {
		<-opened
		return do()
	})
	return sync.OnceFunc(func() { close(opened) })
}

func (p *process) make(q request, do func() error) error {
	if p.dead.Load() {
		return errInjected
	}
	p.requests.Add(1)
	if f := p.faults.Load(); f != nil {
		return (*f)(q, do)
	}
	return do()
}

func (p *process) Get(ctx context.Context, in store.Partition, key string) (row store.Row, err error) {
	err = p.make(request{partition: in, read: key}, func() (err error) {
		row, err = p.store.Get(ctx, in, key)
		return err
	})
	return row, err
}

func (p *process) Range(ctx context.Context, in store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	if err := p.make(request{partition: in, read: r.From}, func() error { return nil }); err != nil {
		return func(yield func(store.Row, error) bool) { yield(store.Row{}, err) }
	}
	return p.store.Range(ctx, in, r)
}

func (p *process) Apply(ctx context.Context, in store.Partition, ops []store.Op) (versions []store.Version, err error) {
	err = p.make(request{partition: in, ops: ops}, func() (err error) {
		versions, err = p.store.Apply(context.WithoutCancel(ctx), in, ops) // once sent, it cannot be called back
		return err
	})
	return versions, err
}

func (p *process) Broadcast(_ context.Context, group string, message []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = append(p.live, group+" "+string(message))
	return nil
}

type backbone struct {
	*process
	name string
}

func (b backbone) Publish(_ context.Context, events []event.Event) error {
	return b.make(request{backbone: b.name, events: events}, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.topics[b.name] = append(b.topics[b.name], events...)
		return nil
	})
}

// post sends the host's request for a function, and reports whether it was acknowledged.
func (p *process) post(function, binding, value string) bool {
	return p.postOn(context.Background(), function, binding, value)
}

// postOn is post over a connection that ends with the context.
func (p *process) postOn(connection context.Context, function, binding, value string) bool {
	return p.serve(connection, function, fmt.Sprintf(`{"Data":{%q:%s},"Metadata":{}}`, binding, value))
}

func (p *process) serve(connection context.Context, function, body string) bool {
	reply := httptest.NewRecorder()
	p.in.ServeHTTP(reply, httptest.NewRequestWithContext(connection, http.MethodPost, "/"+function, strings.NewReader(body)))
	if reply.Body.Len() > len("{}") {
		_, _ = fmt.Fprintln(p.rig, reply.Body)
	}
	return reply.Code == http.StatusOK && !p.dead.Load()
}

func rawEvent(id, data string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/test","type":%q,"data":%s}`, id, added, data)
}

// send delivers an event to the function "Handle".
func (p *process) send(id, data string) bool { return p.post("Handle", "event", rawEvent(id, data)) }

func (p *process) deliver(id, data string) {
	p.Helper()
	want(p.rig, "acknowledged", p.send(id, data), true)
}

func (p *process) sweep() { p.post("OncewardSweep", "timer", "{}") }

func (p *process) runJob(due event.Event) {
	raw, err := due.MarshalJSON()
	p.must(err)
	p.post(strings.Split(due.Subject, "/")[2], "event", string(raw))
}

// pass moves the clock on, with a sweep every step and the jobs that it starts.
func (p *process) pass(total, step time.Duration) {
	for end := time.Now().Add(total); time.Now().Before(end); {
		time.Sleep(step) // on the bubble's clock
		p.sweep()
		for _, due := range p.takeJobDue() {
			p.runJob(due)
		}
		synctest.Wait()
	}
}

// recover gives the sweep long enough to finish anything but a long back-off.
func (p *process) recover() { p.pass(10*time.Minute, 10*time.Second) }

func (p *process) jobs(states ...layout.State) (jobs []layout.Task) {
	for job, err := range inspect.Tasks(p.Context(), p.in.Engine, inspect.Query{States: states}) {
		p.must(err)
		jobs = append(jobs, job)
	}
	return jobs
}

func (p *process) onlyJob(state layout.State) layout.Task {
	p.Helper()
	jobs := p.jobs(state)
	want(p.rig, string(state)+" jobs", len(jobs), 1)
	return jobs[0]
}

// background runs work beside the test until it blocks, and returns a function that waits for its end.
func background(work func()) (wait func()) {
	var wg sync.WaitGroup
	wg.Go(work)
	synctest.Wait()
	return wg.Wait
}
