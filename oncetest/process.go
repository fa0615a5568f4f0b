package oncetest

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/host/logs"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// process is one life of the app. Once it is dead its goroutines run on to their
// ends, but nothing that they do reaches the world.
type process struct {
	world   *World
	handler *runtime.Handler
	front   http.Handler // the host's router and proxy before the handler
	pool    *sql.DB      // what onceward.DB returns, if the world has a database
	life    context.Context
	kill    context.CancelFunc
}

func (w *World) start() *process {
	w.t.Helper()
	p := &process{world: w}
	p.life, p.kill = context.WithCancel(context.Background())
	w.processes = append(w.processes, p)
	a, err := w.version.start()
	w.must(err)
	a.Observe(observer{p})
	var rows store.Store = rowStore{p}
	if w.db != nil {
		w.db.abort() // the transaction of a dead process, or one that a duplicate is about to overtake
		rows = sqlStore{rowStore{p}}
		p.pool = sql.OpenDB(connector{p})
	}
	on := &services.Services{
		Store: rows, Table: settings.DefaultTable, Blobs: blobStore{p}, Broadcaster: outlet{p},
		Publishers: map[string]event.Publisher{services.EventGrid: outlet{p}},
	}
	on.Build = fmt.Sprint("test-", w.deployedAt) // It is the same for every process of one deployment.
	p.handler, err = inprocess.Open(a, on, console{w, p}, console{w, p}, zapcore.DebugLevel)
	w.must(err)
	// A closing engine works as ever, but does not wait for writes to batch. So an action takes no time.
	w.must(p.handler.Close(context.Background()))
	p.front = w.version.router.Before(p.handler)
	if w.office == nil {
		w.openOffice(w.version.manifest)
	}
	return p
}

// openOffice learns the app's functions, and starts the operator's engine.
func (w *World) openOffice(m manifest.Manifest) {
	w.t.Helper()
	out := console{world: w}
	w.functions = m.Functions
	w.office = inprocess.Operator(m, &services.Services{Store: w.rows}, logs.NewConsole(out, out, zapcore.DebugLevel))
	w.must(w.office.Close(context.Background()))
}

// Deploy replaces the running app with another version of it, which has the same
// functions. Use it to check that a change does not break the workflows in flight.
func (w *World) Deploy(newApp func() *runtime.App) {
	w.t.Helper()
	w.act(func() {
		w.process.kill()
		w.version = &version{newApp: newApp}
		w.deployedAt = len(w.processes)
	})
	if len(w.Quarantined()) > 0 { // The new build's first sweep releases the workflows that the old one held.
		w.act(w.sweep)
	}
}

func (p *process) dead() bool { return p.life.Err() != nil }

// errand is something that the host asks of the app, and may ask again.
type errand struct {
	function string // if it is known before the app has routed it
	request  func() *http.Request
	delivery *delivery // if it is one
	content  string    // of an HTTP request, to find it again in another run
	public   bool      // it is a request to an HTTP function
	sent     bool      // by the scenario itself
	once     bool      // nobody would ask again, so nothing is promised after a fault
}

// call is one try at an errand.
type call struct {
	errand
	process *process
	number  int
	action  int
	began   time.Time
	waited  bool   // it was already due when the call before it began
	broken  bool   // the scenario had broken some step at the time
	writes  []fact // the rows that its commits wrote
	done    chan struct{}
	answer  *httptest.ResponseRecorder // nil if none arrived
}

// invoke makes a call, and takes the steps that it leads to.
func (w *World) invoke(e errand) *call {
	c := w.madeAhead(e)
	if c != nil {
		return c
	}
	if w.process.dead() {
		w.process = w.start()
	}
	return w.invokeOn(w.process, e)
}

// invokeElsewhere makes a call on another instance of the app, which lives for that call only.
func (w *World) invokeElsewhere(e errand) *call {
	other := w.start()
	defer other.kill()
	return w.invokeOn(other, e)
}

func (w *World) invokeOn(p *process, e errand) *call {
	c := &call{
		errand: e, process: p, number: len(w.calls) + 1, action: len(w.spans), began: time.Now(),
		waited: e.delivery != nil && e.delivery == w.nextInLine, broken: len(w.breaks) > 0, done: make(chan struct{}),
	}
	w.calls = append(w.calls, c)
	w.nextInLine = w.peek()
	ctx := context.WithValue(p.life, placeKey{}, place{call: c})
	request := e.request().WithContext(ctx)
	entrance := p.entrance(e)
	go func() {
		defer close(c.done)
		answer := httptest.NewRecorder()
		entrance.ServeHTTP(answer, request)
		if !e.public {
			console{w, p}.writeReply(answer.Body.Bytes())
		}
		reply := step{what: replyStep}
		if e.function == manifest.SweepFunction {
			reply.what = ""
		}
		_ = p.do(ctx, reply, func() error { // a failure leaves no answer
			c.answer = answer
			return nil
		})
	}()
	w.drive(c)
	return c
}

// place is where in the app a step is taken. It rides in the context.
type place struct {
	call                         *call
	function, commit, once, tail string
	inStep                       bool // of a workflow
}

type placeKey struct{}

func placeOf(ctx context.Context) place {
	at, _ := ctx.Value(placeKey{}).(place)
	return at
}

// observer keeps each context's place up to date.
type observer struct{ *process }

func (o observer) Start(ctx context.Context, span work.Span) (context.Context, func(error)) {
	at := placeOf(ctx)
	end := func(error) {}
	w := o.world
	if at.call != nil && at.call.delivery == nil && hasKey(ctx) {
		w.locked(func() { at.call.once = false }) // the function found a key where the world did not look
	}
	switch span.Kind {
	case work.SpanInvocation:
		ctx = workflow.Probing(ctx, o)
		at.function = span.Function
		w.locked(func() { at.call.function = span.Function })
		end = func(err error) { w.noteFailure(span.Function, err) }
	case work.SpanCommit:
		at.commit = span.Name
		if handlingOf(ctx).item != "" {
			// A fan-out's commits begin in turn. Otherwise chance would decide which of them share a request.
			_ = o.do(ctx, step{what: "begin a commit", harmless: true}, func() error { return nil }) // a dead process's commit fails at its first step
		}
	case work.SpanOnce:
		at.once = span.Name
	case work.SpanStep:
		at.inStep = true
	case work.SpanTail:
		at.tail = span.Name
		end = func(err error) {
			if err == nil && !o.dead() {
				w.locked(func() { w.ledger.tails[span.Function+"/"+span.Name]++ })
			}
		}
	}
	return context.WithValue(ctx, placeKey{}, at), end
}

func (observer) Trace(context.Context) event.Trace { return event.Trace{} }

func (o observer) Record(ctx context.Context, m work.Measurement) { o.world.noteMeasurement(ctx, m) }

func (w *World) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}
