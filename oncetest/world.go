package oncetest

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	blobmemory "github.com/onceward/onceward/blobs/memory"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// Scenario does things to a world and checks what came of them. Under [Explore]
// it is played many times, so it must keep its state, fakes included, inside itself.
type Scenario func(t testing.TB, w *World)

// World is an app with everything around it: the host, Event Grid, storage and
// the clock. Use it only from the scenario's own goroutine.
type World struct {
	t          testing.TB
	deployedAt int // how many processes had run before the last Deploy
	version    *version
	plan       plan
	earlier    hindsight
	began      time.Time

	rows      *memory.Store
	db        *database // nil until the scenario calls SQL
	blobs     *blobmemory.Store
	functions []manifest.Function
	office    *engine.Engine // acts for the person on call, and gets no faults
	process   *process
	processes []*process

	transcript
	invariants  []func() error
	lastFailure string // what a muted check last said
	acting      bool
	idleSweep   time.Time           // when a sweep last failed to move the earliest wake-up
	changes     int                 // steps so far that were not reads
	reached     []string            // the steps that came to a fake
	past        *memory.Store       // what the struck commit reads from now on, if the plan rewinds it
	nextInLine  *delivery           // the delivery that was waiting when the latest call began
	ids         int                 // how many ids the scenario's events and requests have used
	poison      map[string][]string // by queue
	enqueued    sync.Map            // when each message id was first sent
	arrived     chan struct{}       // signals that a step is waiting for its turn
	progress    *atomic.Int64       // rises with each step, so that the watchdog can tell a stall

	mu         sync.Mutex // guards the fields below, which the app's goroutines use
	waiting    []*step
	queue      []*delivery
	blobEvents int
	breaks     map[*string]bool
	fakes      map[string]http.Handler
	wakeups    map[string]int // numbers the wake-ups by id, in the order of their first write
	logLines   []string
	ledger     ledger
}

// Run plays a scenario once, against the app that newApp returns. It calls newApp
// each time a process starts, as the host would run main.
func Run(t *testing.T, newApp func() *runtime.App, scenario Scenario) {
	t.Helper()
	play(t, &version{newApp: newApp}, scenario, plan{checked: true}, hindsight{})
}

// plan says how one run of a scenario differs from a plain one. Actions are counted from 1.
type plan struct {
	checked bool // the scenario's own checks count
	settles bool // it ends with Settle, and its outcome is kept

	fault       fault
	at          stepID
	stall       time.Duration // the step only waits this long, in place of the fault
	rewind      bool          // after the fault, the struck commit reads its rows as they were before it
	ahead       *call         // the clean run's call that a race or a reordering brings forward
	describes   bool          // it ends with a description of the world
	keepsWrites bool          // each call notes the rows that it writes

	interruption interruption
	lasts        time.Duration // the clock is moved this far, even if the scenario stops early

	reverseDeliveries, reverseSteps bool // work that is ready together goes in the opposite order

	shift  time.Duration // how far the clock is moved before the run starts
	stopAt int           // the action before which the scenario is cut short, if not zero
	slowed int           // the action that is slow, if not zero
	before time.Duration // how long the slow action waits before it begins
	until  time.Duration // when the slow action ends, counted from the start of the run
}

// transcript is the record of one run.
type transcript struct {
	steps    []*step
	seen     map[stepID]int
	spans    []timeSpan // when each action began and ended
	calls    []*call
	answers  []answer
	failedIn int // how many actions had begun when a muted check last failed
	clues    clues
	stopAt   int // the action that the scenario did not reach

	struck      *step // where the fault happened, if it did
	struckIn    int   // the action in which the fault happened
	recovering  bool
	early       *call // the call that was brought forward
	caughtUp    bool  // the scenario has come to the call that went ahead
	recovered   state // the state at the end of the action with the fault
	converged   bool  // an earlier run went on from that state and passed, so this one stopped there
	late        *delivery
	story       []string
	description []byte // the world at the end, as text
	stuck       string // why the app never came to rest
	outcome     outcome

	workflows       workflowLog
	brokenInvariant error
	askedForHeld    bool // the scenario has looked at what is quarantined
}

type timeSpan struct{ from, to time.Duration }

// stop is the panic that ends a scenario whose checks do not count.
type stop struct{}

func play(t *testing.T, v *version, scenario Scenario, p plan, earlier hindsight) (played transcript) {
	t.Helper()
	progress, release := watch(t.Name())
	defer release()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(p.shift)
		w := &World{
			t: t, version: v, plan: p, earlier: earlier, began: time.Now(), rows: memory.New(), blobs: blobmemory.New(),
			poison: map[string][]string{}, arrived: make(chan struct{}, 1), progress: progress,
			breaks: map[*string]bool{}, fakes: map[string]http.Handler{}, wakeups: map[string]int{}, ledger: newLedger(),
		}
		w.seen = map[stepID]int{}
		w.clues = clues{partitions: map[string]store.Partition{}, snoozed: map[string]bool{}}
		w.workflows.counts = map[stepID]int{}
		if p.shift != 0 {
			w.skipETags()
		}
		defer w.shutDown()
		defer w.explainFailure()
		defer func() { w.locked(func() { played = w.transcript }) }() // a failed check ends this goroutine
		w.process = w.start()
		if !p.checked {
			w.t = muted{t, w}
		}
		if !w.attempt(func() { scenario(w.t, w) }) {
			w.stopAt = len(w.spans) + 1
		}
		w.plan.stopAt = 0
		if p.settles && w.stuck == "" && !w.converged {
			w.attempt(w.finish)
		}
		if p.checked || p.interruption.cancels {
			w.brokenInvariant = w.checkInvariants()
		}
		if p.checked && w.brokenInvariant != nil {
			t.Errorf("oncetest: the invariant fails: %v", w.brokenInvariant)
		}
	})
	return played
}

// attempt runs part of a scenario, and reports whether it ran to its end. After a fault,
// a scenario may fail a check, or panic on a list that a lost tail step left empty. That only stops it.
func (w *World) attempt(part func()) (ended bool) {
	if !w.plan.checked {
		defer func() {
			p := recover()
			if p != nil && p != (stop{}) {
				if w.acting {
					panic(p) // it came from the app or the kit, not from the scenario's checks
				}
				w.t.Error(p)
			}
			w.acting = false
		}()
	}
	part()
	return true
}

func (w *World) finish() {
	w.act(func() {
		if w.plan.lasts > 0 {
			clear(w.breaks) // the scenario may have stopped before it mended them
			w.advance(w.plan.lasts - time.Since(w.began))
		}
		w.settle()
		if w.late != nil {
			w.tell("the scenario ended")
			w.retryAfter(firstRetry, "redelivered")
			w.push(w.late)
			w.settle()
		}
	})
	w.outcome = w.takeStock()
	if w.plan.describes {
		w.description = w.describe()
	}
}

// shutDown ends every goroutine of the run, as synctest requires.
func (w *World) shutDown() {
	for _, p := range w.processes {
		p.kill()
	}
	time.Sleep(24 * time.Hour)
	for _, p := range w.processes {
		if p.pool != nil {
			_ = p.pool.Close() // its connections hold nothing
		}
	}
	if w.db != nil {
		err := w.db.close()
		if err != nil {
			w.t.Errorf("oncetest: %v", err)
		}
	}
}

// act does one of the scenario's actions, and then all the work that is due.
func (w *World) act(action func()) {
	w.t.Helper()
	n := len(w.spans) + 1
	if n == w.plan.stopAt {
		panic(stop{})
	}
	w.spans = append(w.spans, timeSpan{from: time.Since(w.began)})
	w.acting = true
	if n == w.plan.slowed {
		w.advance(w.plan.before)
	}
	action()
	w.advance(0)
	if n == w.plan.slowed {
		w.advance(w.plan.until - time.Since(w.began))
	}
	w.spans[n-1].to = time.Since(w.began)
	w.acting = false
	if n == w.struckIn && w.earlier.passed != nil {
		w.stopIfConverged()
	}
}

// operate is an action that changes the world from outside the app, and must succeed.
func (w *World) operate(change func(context.Context) error) {
	w.t.Helper()
	w.act(func() {
		w.t.Helper()
		w.must(change(context.Background()))
	})
}

func errorOf[T any](_ T, err error) error { return err }

// must fails the test on an error that only a mistake in the test can cause.
func (w *World) must(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatalf("oncetest: %v", err)
	}
}

// muted is the testing.TB of a run whose checks do not count.
type muted struct {
	testing.TB
	world *World
}

func (muted) Helper()             {}
func (muted) Log(...any)          {}
func (muted) Logf(string, ...any) {}
func (m muted) Fail()             { m.world.failedIn = len(m.world.spans) }

func (m muted) Errorf(format string, args ...any) { m.Error(fmt.Sprintf(format, args...)) }
func (m muted) Fatalf(format string, args ...any) { m.Fatal(fmt.Sprintf(format, args...)) }

func (m muted) Error(args ...any) {
	m.world.lastFailure = fmt.Sprint(args...)
	m.Fail()
}

func (m muted) Fatal(args ...any) {
	m.Error(args...)
	m.FailNow()
}

func (m muted) FailNow() {
	m.Fail()
	panic(stop{})
}
